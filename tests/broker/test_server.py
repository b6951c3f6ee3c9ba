import signal
import socket
import subprocess
import sys

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from perceptide.broker.java import BrokerError
from perceptide.broker.server import Broker, free_port
from tests.processes import descendants, survivors


def test_records_survive_a_kill_and_a_restart(tmp_path):
    with Broker(tmp_path / "a folder, naïvely named") as broker:
        producer = KafkaProducer(bootstrap_servers=broker.address)
        producer.send("kept", b"still here").get(60)
        producer.close()

        with pytest.raises(BrokerError, match="Another broker is using"):
            Broker(broker.folder).start()

        broker.kill()
        assert not broker.running
        broker.start()

        consumer = KafkaConsumer(
            bootstrap_servers=broker.address, auto_offset_reset="earliest", consumer_timeout_ms=60_000
        )
        consumer.assign([TopicPartition("kept", 0)])
        assert next(consumer).value == b"still here"
        consumer.close()
    assert not broker.running


def test_a_wrong_property_is_quoted_from_the_log(tmp_path):
    with pytest.raises(BrokerError, match=r"num\.partitions"):
        Broker(tmp_path, properties={"num.partitions": "many"}).start()


def test_a_port_in_use_is_named(perceptide):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in perceptide("broker", "--port", port, status=1).stderr


def test_the_command_prints_its_address_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    port = free_port()
    command = [sys.executable, "-m", "perceptide", "broker", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == f"127.0.0.1:{port}\n"
            socket.create_connection(("127.0.0.1", port)).close()
            family = descendants(process)
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    assert family
    assert not survivors(family)
    assert not list(tmp_path.iterdir())
