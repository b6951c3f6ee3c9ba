"""Where in the lessons log certain things last happened, and so which chores are open."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

_MOST_BASES = 100


@dataclass(frozen=True)
class Marks:
    """Each mark only grows, so those of any two places in a log can be merged. Times are milliseconds."""

    asked: int = 0
    """The offset after the last record of waiting labels."""
    resolved: int = 0
    """No label before this offset still waits."""
    tried: int = 0
    """The sum of the group's offsets when it last found that all waiting labels lack their texts."""
    deleted_time: int = 0
    """When a text was last deleted."""
    noticed: int = 0
    """The offset after a platform's last delete notice."""
    cleared: int = 0
    """The posts in all notices before this offset have been erased."""
    notice_time: int = 0
    """When the oldest notice after `cleared` came, if there is one."""
    publication: int = 0
    """The offset after the last publication that counted."""
    erasure: int = 0
    """The offset after the last publication that erased texts. Checkpoints from before it must go."""
    rewrite: tuple[int, str] = (0, "")
    """The `at` and `chunk_key` of the last rewrite."""
    start: int = 0
    """The log is known to be trimmed up to this offset."""
    bases: list[tuple[int, int]] = field(default_factory=list)
    """The offsets at which the log can be trimmed, each with the time of its model."""

    @property
    def has_waiting(self) -> bool:
        return self.asked > self.resolved

    @property
    def has_notices(self) -> bool:
        return self.noticed > self.cleared

    def raised(self, **marks: Any) -> Self:
        """These marks with at least the given values."""
        bases, start = self.bases, max(self.start, marks.get("start", 0))
        if "bases" in marks:
            bases = _thinned(sorted(base for base in {*bases, *marks.pop("bases")} if base[0] >= start))
        return replace(self, bases=bases, **{name: max(getattr(self, name), marks[name]) for name in marks})


def _thinned(bases: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Drop the bases whose neighbours are closest in time, so that all ages stay covered."""
    while len(bases) > _MOST_BASES:
        del bases[min(range(1, len(bases) - 1), key=lambda at: abs(bases[at + 1][1] - bases[at - 1][1]))]
    return bases
