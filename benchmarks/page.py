"""The tables and the plot of the manual's page, written from the saved sheets."""

import re
import textwrap
from collections import defaultdict
from pathlib import Path

from benchmarks.sheet import RATE, Sheet, rounded

BEGIN, END = "<!-- Written by `make bench` from here -->", "<!-- to here. -->"
PLOTTED = {
    "kafka": ("Kafka to Kafka, events a second", RATE),
    "pipe": ("File to file, events a second", RATE),
    "latency": ("Delay at 1,000 events a second, ms", "ms"),
}


def write_page(docs: Path, sheets: dict[str, Sheet]) -> None:
    """Replaces what stands between the two markers, and keeps the rest of the page."""
    page = docs / "benchmarks.md"
    text = page.read_text() if page.exists() else ""
    if BEGIN not in text:
        text += f"{BEGIN}\n{END}\n"
    parts = []
    if plotted := {name: sheets[name] for name in PLOTTED if name in sheets}:
        _plot(plotted, docs / "benchmarks.png")
        parts.append("![Perceptide beside its peers](benchmarks.png)")
    by_setting = defaultdict(list)
    for name, sheet in sheets.items():
        by_setting["{hardware}, with {software}, {inputs} and `{options}`".format(**sheet.conditions)].append(
            name
        )
        parts += [f"### {name}", _wrapped(sheet.method), _table(sheet)]
    parts.append("### Where they were measured")
    parts += [
        _wrapped(f"{', '.join(f'`{name}`' for name in names)}: {setting}.")
        for setting, names in by_setting.items()
    ]
    written = "\n\n".join([BEGIN, *parts, END])
    page.write_text(re.sub(f"{BEGIN}.*{END}", lambda _: written, text, flags=re.DOTALL))


def _wrapped(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 110, break_on_hyphens=False)


def _table(sheet: Sheet) -> str:
    rows = [("measure", "median", "range", "goal"), ("---", "---:", "---:", "---")]
    for name, values in sheet.values.items():
        spread = f"{rounded(min(values))} to {rounded(max(values))}" if len(values) > 1 else "one run"
        rows.append((name, f"{rounded(sheet.median(name))} {sheet.units[name]}", spread, sheet.verdict(name)))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _plot(sheets: dict[str, Sheet], path: Path) -> None:
    from matplotlib.figure import Figure

    bars = {
        name: [measure for measure, unit in sheet.units.items() if unit == PLOTTED[name][1]]
        for name, sheet in sheets.items()
    }
    heights = [len(measures) + 1 for measures in bars.values()]
    figure = Figure(figsize=(9, 0.34 * sum(heights) + 0.3), layout="constrained")
    panels = figure.subplots(len(sheets), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (name, measures) in zip(panels, bars.items(), strict=True):
        medians = [sheets[name].median(measure) for measure in measures]
        colours = ["#2f6fed" if "perceptide" in measure else "#aab4c3" for measure in measures]
        axes.bar_label(axes.barh(measures, medians, color=colours), list(map(rounded, medians)), padding=4)
        axes.set_title(PLOTTED[name][0], loc="left", fontweight="bold")
        axes.invert_yaxis()
        axes.margins(x=0.12)
        axes.set_xticks([])
        axes.tick_params(left=False)
        axes.spines[:].set_visible(False)
    figure.savefig(path, dpi=120)
