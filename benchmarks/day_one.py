"""How good the model is with no labels and with few: `python -m benchmarks.day_one DATA_DIR`.

A stream's first 14,000 events are shuffled, the first few are learned and the next 2,000 are scored. Figures
are means over three shuffles, and the model is given `--labels`. Nothing here is timed.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import numpy as np

from benchmarks.accuracy import SET_ASIDE, TUNED_ON, calibration_error, examples_of, read, run, table
from benchmarks.peers import Event
from benchmarks.vectors import encoder_options, with_vectors
from perceptide.compiled import Array
from perceptide.model.model import Model
from perceptide.settings import ModelSettings

TUNED = ["semeval", "sentiment140", "agnews", "sms-spam", "banking77"]
"""The streams on which the lexicon's and the encoder's constants were chosen."""
OTHERS = [name for name in TUNED_ON | SET_ASIDE if name not in TUNED]
SEEDS, SCORED = range(3), 2000
PENALTIES = 1, 10, 100

Split = tuple[list[Event], list[Event]]


def new_model(events: Sequence[Event], encoder: str, *, balance: bool = False) -> Model:
    labels = tuple(sorted({str(event["label"]) for event in events}))
    return Model(ModelSettings(labels, balance=balance, encoder=encoder))


def splits(events: Sequence[Event], learned: int, first: int) -> Iterator[Split]:
    """The events to learn and to score, for each seed. A short stream keeps a fifth to be scored."""
    count = min(len(events), first)
    learned = min(learned, count * 4 // 5)
    for seed in SEEDS:
        shuffled = [events[at] for at in np.random.default_rng(seed).permutation(count)]
        yield shuffled[:learned], shuffled[learned : learned + SCORED]


def held_out(events: Sequence[Event], learned: int, first: int, encoder: str) -> tuple[float, float]:
    """The blend's accuracy, which is NaN if it gives no answer, and its calibration error."""
    figures = []
    for train, test in splits(events, learned, first):
        model = new_model(events, encoder)
        model.learn(examples_of(train))
        if not model.labels:
            return np.nan, np.nan
        right, confidence = run(model, test, learn=False)
        figures.append((100 * right[:, 0].mean(), calibration_error(right[:, 0], confidence)))
    accuracy, error = np.mean(figures, axis=0)
    return accuracy, error


def regression(events: Sequence[Event], learned: int, first: int) -> float:
    """The accuracy of a batch logistic regression on the same vectors, with its best penalty in hindsight."""
    from sklearn.linear_model import LogisticRegression

    def columns(some: Sequence[Event]) -> tuple[Array, list[str]]:
        vectors = np.array([event["vector"] for event in some], float)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True).clip(1)
        return vectors / lengths, [str(event["label"]) for event in some]

    scores = [
        [LogisticRegression(C=c, max_iter=1000).fit(*columns(train)).score(*columns(test)) for c in PENALTIES]
        for train, test in splits(events, learned, first)
    ]
    return float(100 * np.mean(scores, axis=0).max())


def figures(events: Sequence[Event], peer: float, first: int, encoder: str) -> dict[str, float]:
    row = {"No label": held_out(events, 0, first, encoder)[0]}
    for learned in 200, 2000:
        row[f"{learned:,} labels"], row[f"{learned:,}: calibration"] = held_out(
            events, learned, first, encoder
        )
        if encoder:
            row[f"{learned:,}: regression"] = regression(events, learned, first)
    right, confidence = run(new_model(events, encoder), events)
    whole, error = 100 * right[:, 0].mean(), calibration_error(right[:, 0], confidence)
    return row | {"Whole stream": whole, "Whole: calibration": error, "Lead over peer": whole - peer}


def tweeteval(train: Sequence[Event], test: Sequence[Event], encoder: str) -> float:
    model = new_model(train, encoder, balance=True)
    model.learn(examples_of(train))
    right, truths = run(model, test, learn=False)[0][:, 0], np.array([event["label"] for event in test])
    return float(100 * np.mean([right[truths == label].mean() for label in model.labels]))


def _cell(head: str, value: float) -> str:
    return "-" if np.isnan(value) else f"{value:.3f}" if "calibration" in head else f"{value:.1f}"


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--first", default=14_000, help="How many of a stream's first events are shuffled.")
@encoder_options
def main(data: Path, first: int, encoder: str, vectors: Path | None) -> None:
    def load(path: Path) -> list[Event]:
        return with_vectors(read(path), encoder, vectors)

    peers, leads = TUNED_ON | SET_ASIDE, []
    for title, names in ("Streams that were tuned on", TUNED), ("Streams that were set aside", OTHERS):
        rows = {name: figures(load(data / "streams" / name), peers[name], first, encoder) for name in names}
        leads += [row["Lead over peer"] for row in rows.values()]
        cells = ([name, *map(_cell, row, row.values(), strict=True)] for name, row in rows.items())
        click.echo(f"{title}:\n\n{table(['Stream', *rows[names[0]]], cells)}")
    click.echo(f"Mean lead over the peer: {np.mean(leads):.2f} points.")
    train, test = (load(data / "splits" / f"tweeteval-sentiment.{part}") for part in ("train", "test"))
    click.echo(f"tweeteval-sentiment, macro recall with `--balance`: {tweeteval(train, test, encoder):.2f}")


if __name__ == "__main__":
    main()
