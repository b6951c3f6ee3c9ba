import signal
import subprocess
import sys

from perceptide.broker.child import Child
from tests.processes import descendants, survivors, wait_until

PARENT = """
import subprocess, time
from perceptide.broker.child import Child
child = Child(["sh", "-c", "sleep 600 & echo started; wait"])
time.sleep(600)
"""


def test_killing_the_parent_takes_down_the_child_and_its_children():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"started\n"
        family = descendants(parent)
        parent.kill()
    assert len(family) == 3
    wait_until(lambda: not survivors(family), 10)


def test_stop_asks_first():
    child = Child(["sleep", "600"])
    assert child.running
    child.stop()
    assert child.process.returncode == -signal.SIGTERM


def test_a_child_that_ignores_the_request_is_killed():
    child = Child(["sh", "-c", "trap '' TERM; echo; sleep 600"], stdout=subprocess.PIPE)
    with child.process.stdout as output:
        output.readline()
        child.stop(patience=0.1)
        assert output.read() == b""
    assert child.process.returncode == -signal.SIGKILL
    child.kill()
