"""What the `_many` methods take and give: pandas in, pandas out; any other sequence in, a list out."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np


def is_pandas(value: object, *kinds: str) -> bool:
    """Whoever holds a pandas object has imported pandas, so this never has to."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, tuple(getattr(pandas, kind) for kind in kinds))


def as_list(values: Any, what: str) -> list[Any]:
    """In a Series, each kind of missing value becomes None."""
    if is_pandas(values, "Series"):
        return values.to_numpy(object, na_value=None).tolist()
    is_single = isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable)
    if is_single or is_pandas(values, "DataFrame"):
        raise ValueError(f"{what} must be a list or a pandas Series, not {type(values).__name__}")
    return list(values)


def labels_for(rows: list[Any], labels: Any) -> list[Any]:
    listed = as_list(labels, "the labels")
    if len(listed) != len(rows):
        raise ValueError(f"there are {len(rows)} rows but {len(listed)} labels")
    return listed


def attribute_rows(batch: Any) -> list[Any]:
    """A dict for each row. Missing cells are left out, and so are the zeros of a sparse column."""
    if not is_pandas(batch, "DataFrame"):
        return as_list(batch, "the rows, unless they are a DataFrame,")
    rows: list[dict[Any, Any]] = [{} for _ in range(len(batch))]
    for name, column in batch.items():
        cells = column.array
        filled = (
            cells.nonzero()[0] if is_pandas(cells.dtype, "SparseDtype") else np.flatnonzero(~cells.isna())
        )
        for row, weight in zip(filled.tolist(), np.asarray(cells[filled]).tolist(), strict=True):
            rows[row][name] = weight
    return rows


def answers_like(batch: Any, answers: list[Any]) -> Any:
    if not is_pandas(batch, "Series", "DataFrame"):
        return answers
    return sys.modules["pandas"].Series(answers, index=batch.index)


def probabilities_like(batch: Any, probabilities: np.ndarray, labels: list[Any]) -> Any:
    if not is_pandas(batch, "Series", "DataFrame"):
        return [dict(zip(labels, row, strict=True)) for row in probabilities.tolist()]
    return sys.modules["pandas"].DataFrame(probabilities, index=batch.index, columns=labels, dtype=float)
