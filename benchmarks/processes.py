"""The processes that are measured. This one only waits for them, and stays small: a child's peak memory
is reported as at least its parent's."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, Self

from perceptide.broker.child import Child
from perceptide.errors import PerceptideError
from perceptide.settings import MEGABYTE

PERCEPTIDE = (sys.executable, "-m", "perceptide")
PATIENCE_SECONDS = 300


class Process:
    """Runs with default settings, whatever the environment says. It is killed when the block ends."""

    def __init__(self, *command: object) -> None:
        self._command = [str(word) for word in command]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("PERCEPTIDE_")
        }
        self._child = Child(self._command, env=environment, stdout=subprocess.DEVNULL, stderr=self._log)
        self.started = time.perf_counter()
        self.pid = self._child.process.pid
        self.seconds = self.peak_megabytes = float("nan")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.process.kill()
        self._reap(0)
        self._child.kill()
        self._log.close()

    def ended(self, *, wait: bool = False) -> bool:
        """Raises if it has failed."""
        if status := self._reap(0 if wait else os.WNOHANG):
            raise self._failure(f"ended with status {status}")
        return status is not None

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if self.ended() or time.monotonic() > deadline:
                raise self._failure(f"never got to {what}")
            time.sleep(0.02)

    def _reap(self, options: int) -> int | None:
        process = self._child.process
        if process.returncode is None:
            pid, status, usage = os.wait4(self.pid, options)
            if pid:
                self.seconds = time.perf_counter() - self.started
                self.peak_megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MEGABYTE
                process.returncode = os.waitstatus_to_exitcode(status)
        return process.returncode

    def log(self) -> str:
        """The end of what it has written to standard error."""
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), 2000, max(size - 2000, 0)).decode(errors="replace")

    def _failure(self, what: str) -> PerceptideError:
        return PerceptideError(f"`{' '.join(self._command)[:300]}` {what}:\n{self.log()}")


def timed(*command: object) -> float:
    """Seconds from the start of the process to its successful end."""
    with Process(*command) as process:
        process.ended(wait=True)
    return process.seconds


def in_fresh_process[T](function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
