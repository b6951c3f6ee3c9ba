import pytest

from perceptide.broker.java import BrokerError, find_java
from perceptide.broker.server import free_port


def install_java(home, script):
    java = home / "bin" / "java"
    java.parent.mkdir(parents=True)
    java.write_text(f"#!/bin/sh\n{script}\n")
    java.chmod(0o755)
    return java


@pytest.fixture
def no_java(monkeypatch, tmp_path):
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


def test_missing_java_is_named(no_java):
    with pytest.raises(BrokerError, match="Java 17 or later, but there is no `java`"):
        find_java()


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("""echo 'java version "1.8.0_292"' >&2""", "is Java 8"),
        ("""echo 'openjdk version "11.0.2" 2019-01-15' >&2""", "is Java 11"),
        ("echo Unable to locate a Java Runtime >&2; exit 1", "does not run"),
    ],
)
def test_old_or_broken_java_is_named(no_java, tmp_path, script, complaint):
    install_java(tmp_path, script)
    with pytest.raises(BrokerError, match=complaint):
        find_java()


def test_an_old_java_home_gives_way_to_a_new_java_on_the_path(no_java, tmp_path, monkeypatch):
    new = install_java(tmp_path, """echo 'openjdk version "25-ea"' >&2""")
    install_java(tmp_path / "old", """echo 'openjdk version "11"' >&2""")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "old"))
    assert find_java() == str(new)


def test_a_failed_download_is_explained_and_leaves_no_jars(perceptide, tmp_path, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    closed_proxy = f"http://127.0.0.1:{free_port()}"
    environment = {"PERCEPTIDE_CACHE_DIR": tmp_path, "https_proxy": closed_proxy}
    result = perceptide("broker", "--port", free_port(), env=environment, status=1)
    assert "Could not fetch Kafka" in result.stderr
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]
