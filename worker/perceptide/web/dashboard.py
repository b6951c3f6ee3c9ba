"""The figures that the dashboard's page asks for."""

import threading
import time
from collections import Counter, defaultdict
from typing import Any

from perceptide.counts.history import SPANS, History, Period
from perceptide.counts.splits import MOST_VALUES
from perceptide.scoring.scorer import MODELS
from perceptide.web.monitor import Monitor

LABELS_CHARTED = 7
VALUES_CHARTED = MOST_VALUES + 2  # One line more for "(other)", and one for events with no value.
CONFUSIONS_SENT = 49
FEATURES_A_LABEL = 8
SCAN_PAUSE_SECONDS = 2
SCAN_TIME_SHARE = 0.005
"""A scan for top features holds up the stream, so scans may fill only this share of the time."""


class Dashboard:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._scanning = threading.Lock()
        self._next_scan = 0.0
        self._scanned: tuple[int, int] | None = None
        self._features: list[dict[str, Any]] = []

    def state(self, span: str, label: str | None = None) -> dict[str, Any]:
        """The figures that the page polls for. The `--split-by` chart shows the share of `label`."""
        monitor, now = self._monitor, self._monitor.now()
        monitor.looked_at.set()
        with monitor.current():
            state = {
                "now": now,
                "status": "stuck" if monitor.stuck else "live" if monitor.ready else "recovering",
                "own_share_only": monitor.own_share_only,
                "review": bool(monitor.desk),
                "lag": monitor.lag,
                "waiting": monitor.waiting[0],
                "checkpoint_age": monitor.checkpoint_age if monitor.totals["checkpoints"] else None,
                "drifts": list(monitor.recent_drifts),
                "dead_letters": list(monitor.recent_dead)
                if monitor.group_dead is None
                else monitor.group_dead,
                "own_dead_letters_only": monitor.group_dead is None,
            }
        if history := monitor.own if monitor.own_share_only else monitor.group:
            with history.lock:
                state["counts"] = _counts(history, span, label, now)
        if model := monitor.model:
            state["model"] = {
                "learned": model.learned,
                "labels": len(model.label_counts),
                "features": model.features,
                "bytes": model.bytes_used,
                "limit": model.settings.memory,
            }
        return state

    def features(self) -> list[dict[str, Any]]:
        """The strongest features of each label, commonest label first, as of the last scan."""
        if (model := self._monitor.model) is None:
            return []
        with self._scanning:
            started, version = self._monitor.now(), (id(model), model.learned)
            if started >= self._next_scan and version != self._scanned:
                cpu_before = time.thread_time()
                top = model.top_features(FEATURES_A_LABEL)
                counts = sorted(model.label_counts.items(), key=lambda pair: -pair[1])
                self._features = [
                    {"label": label, "count": count, "features": top.get(label, [])}
                    for label, count in counts
                ]
                took = time.thread_time() - cpu_before
                self._next_scan = started + max(SCAN_PAUSE_SECONDS, took / SCAN_TIME_SHARE)
                self._scanned = version
            return self._features


def _counts(history: History, span: str, label: str | None, now: float) -> dict[str, Any]:
    """The totals, and a span as lists with an entry for each period."""
    starts, periods = zip(*history.within(span, now), strict=True)
    step, (labels, values) = SPANS[span].step, _margins(periods)
    commonest = sorted(filter(None, labels), key=lambda name: (-sum(labels[name]), name))
    if label not in commonest:
        label = next((name for name in commonest if name.casefold() in ("negative", "neg")), None)
        label = label or next(iter(commonest), None)
    confusions: Counter[tuple[str | None, str | None]] = Counter()
    for period in periods:
        confusions.update(period.confusions)
    return {
        "totals": dict(history.totals),
        "dead": dict(history.dead),
        "latest": history.rolling(),
        "spans": [name for name in SPANS if any(one.predictions for _, one in history.within(name, now))],
        "step": step,
        "times": starts,
        "predictions": [period.predictions.total() for period in periods],
        "labels": [[name, labels[name]] for name in commonest[:LABELS_CHARTED]],
        "label_names": commonest,
        "unanswered": labels.get(None),
        "split_label": label,
        "splits": [
            [value, values[value], [period.predictions[label, value] for period in periods]]
            for value in sorted(values, key=lambda value: (-sum(values[value]), value or ""))
            if values.keys() != {None}
        ][:VALUES_CHARTED],
        "events": [period.totals["events"] for period in periods],
        "lag": [period.lag for period in periods],
        "scores": {name: [period.totals[name] for period in periods] for name in ("scored", *MODELS)},
        "confusions": _commonest_confusions(confusions),
    }


def _margins(periods: tuple[Period, ...]) -> tuple[dict[str | None, list[int]], dict[str | None, list[int]]]:
    """Each period's predictions by label, and by value of `--split-by`."""
    labels: dict[str | None, list[int]] = defaultdict(lambda: [0] * len(periods))
    values: dict[str | None, list[int]] = defaultdict(lambda: [0] * len(periods))
    for at, period in enumerate(periods):
        for (label, value), count in period.predictions.items():
            labels[label][at] += count
            values[value][at] += count
    return labels, values


def _commonest_confusions(pairs: Counter[tuple[str | None, str | None]]) -> dict[str, Any]:
    """Pairs of a truth and an answer, the mistakes first, and how often each truth came."""
    support: Counter[str | None] = Counter()
    for (truth, _), count in pairs.items():
        support[truth] += count
    ranked = sorted(pairs, key=lambda pair: (pair[0] == pair[1], -pairs[pair], pair))
    return {
        "pairs": [[*pair, pairs[pair], support[pair[0]]] for pair in ranked[:CONFUSIONS_SENT]],
        "labels": len({label for pair in pairs for label in pair}),
    }
