"""Which checkpoints are worth their room."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from perceptide.settings import MEGABYTE

DISK_BUDGET = 10 * 1024 * MEGABYTE
RECENT = 5
ALWAYS = 2
"""The newest, and one to fall back on, are kept whatever the budget."""


class Checkpoint(NamedTuple):
    path: Path
    time: datetime
    size: int


def worth_keeping(checkpoints: Sequence[Checkpoint], now: datetime, budget: int) -> set[Checkpoint]:
    """Of checkpoints given newest first: the last few, and the one that was the newest at each midnight (UTC)
    of the past week and at each hour of the past day. They claim the budget in that order.
    """
    hour = now.replace(minute=0, second=0, microsecond=0)
    moments = [hour.replace(hour=0) - timedelta(days=days) for days in range(8)]
    moments += [hour - timedelta(hours=hours) for hours in range(25)]
    # For a moment before the first checkpoint, the first is as far back as a rollback can go.
    earlier = [next((old for old in checkpoints if old.time <= at), checkpoints[-1]) for at in moments]
    kept = set(checkpoints[:ALWAYS])
    for candidate in [*checkpoints[:RECENT], *earlier]:
        if sum(one.size for one in kept | {candidate}) <= budget:
            kept.add(candidate)
    return kept
