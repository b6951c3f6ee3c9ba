"""Keeping the values of `--split-by` few, whatever the field holds."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from perceptide.model.examples import CodedLabels

OTHER = "(other)"
MOST_VALUES = 50
_HALVED_AFTER = 10_000
_LEAST_LEAD = 10


class Splits:
    """Names the first `MOST_VALUES` values, until far commoner ones displace them. The rest are `OTHER`."""

    def __init__(self) -> None:
        self._named: set[str] = set()
        self._recent: Counter[str] = Counter()
        """How often each value was met. Halving it from time to time also forgets the rare ones."""
        self._since_halving = 0

    def bounded(
        self, values: Sequence[str | None], rows: NDArray[np.intp]
    ) -> tuple[list[str | None], NDArray[np.intp]]:
        """The names under which these rows are counted, and each row's index into them."""
        distinct, codes = CodedLabels.of(values)
        counts = np.bincount(codes[rows], minlength=len(distinct)).tolist()
        met = Counter(
            {value: n for value, n in zip(distinct, counts, strict=True) if n and type(value) is str}
        )
        self._note(met)
        names = (value if value is None or value in self._named else OTHER for value in distinct)
        few = CodedLabels.of(list(names))
        return few.distinct, few.codes[codes[rows]]  # type: ignore[return-value]

    def _note(self, met: Counter[str]) -> None:
        self._recent.update(met)
        for value in sorted(met.keys() - self._named, key=lambda value: (-self._recent[value], value)):
            if len(self._named) == MOST_VALUES:
                rarest = min(self._named, key=lambda value: (self._recent[value], value))
                if self._recent[value] < 2 * self._recent[rarest] + _LEAST_LEAD:
                    break
                self._named.remove(rarest)
            self._named.add(value)
        self._since_halving += met.total()
        if self._since_halving >= _HALVED_AFTER:
            self._recent = Counter({value: count // 2 for value, count in self._recent.items() if count > 1})
            self._since_halving = 0
