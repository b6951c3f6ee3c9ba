"""Ending a foreground command in good order."""

import signal


def interrupt_on_termination() -> None:
    """Treat SIGTERM and a closed terminal like Ctrl-C, so that `with` blocks clean up."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, signal.default_int_handler)
