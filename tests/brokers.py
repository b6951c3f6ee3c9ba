"""Apache Kafka in a container, for machines with a Docker engine."""

import contextlib
import shutil
import subprocess

from perceptide.broker.java import KAFKA_VERSION
from perceptide.broker.server import HOST, ONE_NODE, free_port

TEST_PROPERTIES = {"auto.create.topics.enable": "false"}


def docker_runs():
    return (
        shutil.which("docker") is not None
        and subprocess.run(["docker", "info"], capture_output=True, timeout=60).returncode == 0
    )


@contextlib.contextmanager
def container_broker():
    # The Kafka module of testcontainers starts Confluent's build, so this uses the generic container.
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    port = free_port()
    properties = {
        **ONE_NODE,
        **TEST_PROPERTIES,
        "controller.quorum.voters": "1@localhost:9093",
        "listeners": f"PLAINTEXT://:{port},CONTROLLER://localhost:9093",
        "advertised.listeners": f"PLAINTEXT://{HOST}:{port}",
    }
    container = DockerContainer(
        f"apache/kafka:{KAFKA_VERSION}",
        env={"KAFKA_" + name.upper().replace(".", "_"): value for name, value in properties.items()},
    )
    container.with_bind_ports(port, port)
    container.waiting_for(LogMessageWaitStrategy("Kafka Server started").with_startup_timeout(180))
    with container:
        yield f"{HOST}:{port}"
