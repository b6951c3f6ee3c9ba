"""The command behind `make bench`."""

import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks import calls, encoding, files, formats, labelling, operating, sharing, streaming
from benchmarks.bench import Bench
from benchmarks.inputs import CACHE, Stream
from benchmarks.page import write_page
from benchmarks.processes import PERCEPTIDE, timed
from benchmarks.sheet import Sheet, conditions
from perceptide.cli.signals import interrupt_on_termination
from perceptide.errors import PerceptideError

ROOT = Path(__file__).parent.parent
SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        streaming.kafka,
        streaming.latency,
        streaming.feeds,
        files.pipe,
        files.payloads,
        files.shapes,
        calls.library,
        files.scaling,
        operating.recovery,
        operating.saving,
        files.growth,
        files.commands,
        calls.checkpoint,
        operating.dashboard,
        operating.workers,
        sharing.sharing,
        labelling.lookup,
        labelling.forgetting,
        encoding.encoder,
        formats.registry,
    )
}
DATA_SETS = {
    "tweets": "streams/sentiment140.jsonl.gz",
    "reviews": "streams/review-polarity.jsonl.gz",
    "many-labels": "streams/banking77.jsonl.gz",
    "unspaced": "streams/waimai.jsonl.gz",
    "twitter": "formats/twitter-v1.1.jsonl",
    "mastodon": "formats/mastodon-statuses.jsonl",
    "bluesky": "formats/bluesky-jetstream.jsonl",
}
FILE = click.Path(exists=True, path_type=Path, resolve_path=True)


@click.command(epilog=f"Scenarios: {', '.join(SCENARIOS)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)), metavar="[SCENARIO]...")
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
@click.option("--scale", type=click.FloatRange(0.001), default=1, help="A factor on every size and duration.")
@click.option("--tweets", type=FILE, help="Any labelled file: the text of most scenarios.")
@click.option("--reviews", type=FILE, help="A labelled file of long texts.")
@click.option("--many-labels", type=FILE, help="A file with dozens of labels.")
@click.option("--unspaced", type=FILE, help="A labelled file in a script without spaces.")
@click.option("--twitter", type=FILE, help="JSON Lines of posts from Twitter's API v1.1.")
@click.option("--mastodon", type=FILE, help="JSON Lines of Mastodon's statuses.")
@click.option("--bluesky", type=FILE, help="JSON Lines from Bluesky's Jetstream.")
@click.option("--docs", type=click.Path(path_type=Path), default=ROOT / "docs", help="Where the results go.")
@click.option("--page-only", is_flag=True, help="Measure nothing; write the page from the saved results.")
def main(
    names: tuple[str, ...], rounds: int, scale: float, docs: Path, page_only: bool, **given: Path | None
) -> None:
    """Run the named scenarios, or all, and write the tables and the plot of benchmarks.md."""
    interrupt_on_termination()
    paths = {name: docs / "benchmarks" / f"{name}.json" for name in SCENARIOS}
    failed = (
        []
        if page_only
        else _measure({name: paths[name] for name in names or paths}, _sources(given), rounds, scale)
    )
    if sheets := {name: Sheet.load(path) for name, path in paths.items() if path.exists()}:
        write_page(docs, sheets)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


def _sources(given: dict[str, Path | None]) -> dict[str, Path]:
    data = Path(os.environ.get("PERCEPTIDE_DATA", ROOT.parent / "shared" / "data"))
    chosen = {kind: given[kind.replace("-", "_")] or data / name for kind, name in DATA_SETS.items()}
    if not chosen["tweets"].exists():
        raise click.UsageError('Give a labelled file, as in: make bench ARGS="--tweets posts.csv"')
    for kind in [kind for kind, path in chosen.items() if not path.exists()]:
        click.echo(f"No --{kind} file was given, so those cases are left out.", err=True)
        del chosen[kind]
    return chosen


def _measure(paths: dict[str, Path], sources: dict[str, Path], rounds: int, scale: float) -> list[str]:
    """Returns the scenarios that failed. One failure does not cost the others their turn."""
    failed = []
    common = conditions(f"--rounds {rounds}" + (f" --scale {scale:g}" if scale != 1 else ""), sources)
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, ExitStack() as cleanup:
        bench = Bench(sources, rounds, scale, Path(folder), cleanup)
        for name, path in paths.items():
            click.echo(name, err=True)
            start = time.monotonic()
            try:
                timed(*PERCEPTIDE, "pipe", Stream(sources["tweets"], 100).jsonl())  # Compiles, if need be.
                SCENARIOS[name](bench, Sheet(path, SCENARIOS[name].__doc__ or "", common))
            except PerceptideError as error:
                click.echo(error, err=True)
                failed.append(name)
            click.echo(f"  ({time.monotonic() - start:.0f} s)", err=True)
    return failed


if __name__ == "__main__":
    main()
