"""What a local broker needs before it can start: a Java runtime, and Apache Kafka's jars."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import filelock
import structlog

from perceptide.errors import PerceptideError
from perceptide.settings import cache_root

# Killed and restarted, one-node brokers of 4.3 and 4.4 skip commit markers, which breaks exactly-once.
KAFKA_VERSION = "4.2.2"
MIN_JAVA = 17

_COORDINATES = "org.apache.kafka:{artifact}:{version}+org.slf4j:slf4j-simple:1.7.36"


class BrokerError(PerceptideError):
    """The local broker cannot be started."""


def find_java() -> str:
    """The path of a `java` that can run Kafka: JAVA_HOME's if it is new enough, or else the one on PATH."""
    home = os.environ.get("JAVA_HOME")
    candidates = [shutil.which("java", path=Path(home, "bin")) if home else None, shutil.which("java")]
    found = "there is no `java` on PATH or in JAVA_HOME"
    for java in filter(None, candidates):
        version = _version_of(java)
        if version and version >= MIN_JAVA:
            return os.path.abspath(java)
        found = f"{java} is Java {version}" if version else f"{java} does not run"
    raise BrokerError(
        f"Kafka needs Java {MIN_JAVA} or later, but {found}. Install one (default-jre-headless on Debian, "
        "openjdk with Homebrew), or set JAVA_HOME."
    )


def _version_of(java: str) -> int | None:
    try:
        answer = subprocess.run([java, "-version"], capture_output=True, timeout=60, check=True)
    except OSError, subprocess.SubprocessError:
        return None
    match = re.search(rb'version "(?:1\.)?(\d+)', answer.stderr + answer.stdout)  # Java 8 calls itself 1.8.
    return int(match[1]) if match else None


def kafka_classpath(version: str = KAFKA_VERSION, artifact: str = "kafka_2.13") -> str:
    """Java's class path for Kafka's broker, or another of its artifacts. The first call downloads it."""
    cache = cache_root()
    jars = cache.absolute() / f"{artifact.partition('_')[0]}-{version}"
    if not jars.is_dir():
        try:
            _download(artifact, version, jars)
        except Exception as error:  # jgo has no error type of its own, and passes on those of its libraries.
            raise BrokerError(
                f"Could not fetch Kafka from Maven Central into {cache} ({str(error)[:300]}). The first "
                "start needs the network, and a cache folder that it can write (PERCEPTIDE_CACHE_DIR)."
            ) from error
    return str(jars / "*")


def _download(artifact: str, version: str, jars: Path) -> None:
    """Fill the folder `jars` with Kafka and its dependencies, whole or not at all.

    jgo, which resolves them, would later trust a file that was cut short, so it works in a scratch folder.
    """
    from jgo.env import EnvironmentBuilder
    from jgo.maven import MavenContext

    jars.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{jars}.lock"), tempfile.TemporaryDirectory(dir=jars.parent) as folder:
        if jars.is_dir():
            return
        structlog.get_logger().info("downloading Kafka, once", version=version, size="45MB", to=str(jars))
        scratch = Path(folder)
        builder = EnvironmentBuilder(MavenContext(repo_cache=scratch / "maven"), cache_dir=scratch / "jgo")
        gathered = scratch / "jars"
        gathered.mkdir()
        for jar in builder.from_endpoint(_COORDINATES.format(artifact=artifact, version=version)).all_jars:
            shutil.copy(jar, gathered)
        gathered.rename(jars)
