"""A progress bar on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(name: str, total: int, wanted: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the amount done. Anywhere but on a terminal it shows nothing."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda done: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("".join(filter(str.isprintable, name)), total=total)
        yield lambda done: bar.update(task, completed=done)
