"""Watching the processes that a command starts."""

import contextlib
import time

import psutil


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.05)
    return result


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def survivors(processes):
    """Those that still run. An orphan may stay a zombie for ever where nothing reaps it."""
    running = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running
