"""The `perceptide` command: finds sub-commands, and turns failures into messages and exit codes."""

import atexit
import ctypes
import functools
import gc
import io
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from perceptide.cli.config import config_option, environment_name
from perceptide.cli.terminal import configure_logs, printable_lines
from perceptide.cli.values import NAMES
from perceptide.errors import PerceptideError

COMMANDS = (
    "demo",
    "run",
    "pipe",
    "train",
    "evaluate",
    "predict",
    "inspect",
    "publish",
    "forget",
    "export",
    "feed",
    "tail",
    "broker",
)
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # From malloc.h.


def _log_options() -> list[click.Option]:
    return [
        click.Option(
            ["--log-format"],
            type=click.Choice(["text", "json"]),
            default="text",
            show_default=True,
            help="How logs are written to standard error.",
        ),
        click.Option(
            ["--log-level"],
            type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
            default="info",
            show_default=True,
            help="The least serious log line to show.",
        ),
    ]


@contextmanager
def _failures_explained(as_log: bool) -> Iterator[None]:
    """Whatever a user can mend ends as a message and status 1. Any other failure keeps its traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
        return
    except BrokenPipeError:
        raise  # Click ends quietly when the reader has gone.
    except PerceptideError as error:
        message = str(error)
    except MemoryError:
        message = "Out of memory. A smaller --memory or --window-size needs less."
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)

    # What could not be written would fail again as Python exits, with a traceback and another status.
    try:
        click.echo(nl=False)
    except OSError:
        sys.stdout = None
    if as_log:
        import structlog

        structlog.get_logger().error(message)
        sys.exit(1)
    raise click.ClickException(printable_lines(message))


def _tune_interpreter() -> None:
    """Switch threads often, as they hand batches on, and collect seldom, as batches make no cycles."""
    # Nothing here needs OpenBLAS's threads, which spin when idle.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.setswitchinterval(0.001)
    gc.set_threshold(100_000, 10, 10)
    atexit.register(gc.freeze)  # Spares a last collection, which takes a tenth of a short run.


def _tune_allocator() -> None:
    """Have glibc reuse the large buffers of batches, which it would keep apart by thread or hand back."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for parameter, value in (_ARENA_MAX, 1), (_MMAP_THRESHOLD, 32 << 20), (_TRIM_THRESHOLD, 32 << 20):
            mallopt(parameter, value)


@functools.cache
def load_command(name: str) -> click.Command:
    """The command in `cli/<name>.py`, with the options and sources of settings that all commands share."""
    command: click.Command = import_module(f"perceptide.cli.{name}").command
    work = command.callback
    assert work is not None

    def run(log_format: str, log_level: str, **arguments: Any) -> None:
        _tune_interpreter()
        _tune_allocator()
        configure_logs(log_format, log_level)
        with _failures_explained(as_log=log_format == "json"):
            work(**arguments)

    command.name = name
    command.callback = run
    command.params += [config_option(), *_log_options()]
    for option in command.params:
        if isinstance(option, click.Option):
            option.envvar = environment_name(option)
    return command


def _refuse_repeats(command: click.Command, args: list[str], parent: click.Context | None) -> None:
    """Refuse a second value for an option that takes one. Click would drop all but the last, unseen."""
    ctx = click.Context(command, parent, command.name, resilient_parsing=True)
    _, _, given = command.make_parser(ctx).parse_args(list(args))
    for option, count in Counter(given).items():
        if count > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            advice = (
                "Give it once, with commas between the names." if option.type is NAMES else "Give it once."
            )
            raise click.UsageError(
                f"{option.opts[-1]} takes one value, but was given {count} times. {advice}", ctx
            )


class Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            _refuse_repeats(self, args, None)
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return load_command(cmd_name) if cmd_name in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Shared options given before the command's name count as given right after it."""
        name, command, rest = super().resolve_command(ctx, args)
        shared = [
            f"{option.opts[0]}={ctx.params[option.name]}"
            for option in self.params
            if option.name and ctx.get_parameter_source(option.name) is click.core.ParameterSource.COMMANDLINE
        ]
        if command and not ctx.resilient_parsing:
            _refuse_repeats(command, shared + rest, ctx)
        return name, command, shared + rest


@click.group(
    cls=Commands,
    params=[click.Option(["--config"], metavar="FILE", help="A TOML file of options."), *_log_options()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="A flag such as --text-field beats PERCEPTIDE_TEXT_FIELD in the environment, "
    "which beats text-field in the --config file.",
)
@click.version_option(package_name="perceptide", message="perceptide %(version)s")
def main(**shared: str) -> None:
    """Classify a stream of text, and learn from every label as it arrives."""
