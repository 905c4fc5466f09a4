"""Finding out by trial whether a step that we do not know maps each column alone."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from elsewise.tables.feeding import spread
from elsewise.tables.kinds import Opaque, named
from elsewise.tables.lanes import Values, as_floats, as_series, columns_of, replaced, rows_of, width_of

_ROWS = 1024
_SHUFFLES = 2


def trial_rows(data: pd.DataFrame) -> pd.DataFrame:
    """Return rows of the data, and rows that join its columns' values anew, the rare and extreme ones often."""
    rng = np.random.default_rng(0)
    made = {}
    for name, column in data.items():
        distinct = column.drop_duplicates()
        picks = rng.integers(len(distinct), size=2 * _ROWS)
        if pd.api.types.is_numeric_dtype(distinct):
            distinct = distinct.sort_values(na_position="first")
            ends = np.array([int(distinct.isna().any() and len(distinct) > 1), len(distinct) - 1])
            picks = np.where(rng.random(len(picks)) < 0.2, rng.choice(ends, len(picks)), picks)
        made[name] = distinct.take(picks).reset_index(drop=True)
    return pd.concat([spread(data, _ROWS), pd.DataFrame(made)], ignore_index=True)


def probed_owners(step: Any, given: Any, groups: dict[Hashable, list[int]]) -> list[Hashable]:
    """Return the raw column that each of the step's outputs follows. `groups` has each column's inputs."""
    rng = np.random.default_rng(0)
    followed = _followed(step, given, groups, rng)
    gappy = given
    for places in groups.values():
        gaps = rng.random(given.shape[0]) < 0.2
        gappy = replaced(gappy, places, [as_series(values).mask(gaps).array for values in columns_of(gappy, places)])
    # Filling a gap from another column, or from other rows, shows only where there are gaps; if it takes any.
    with suppress(ValueError, TypeError, AttributeError, KeyError, IndexError):
        followed = [known | more for known, more in zip(followed, _followed(step, gappy, groups, rng))]
    if len(groups) == 1:
        return list(groups) * len(followed)
    inputs, outputs = columns_of(given, range(width_of(given))), _outputs(step, given)
    for columns, output in zip(followed, outputs):
        if not columns:  # It never varied, which is harmless only if it is a constant input handed on.
            copied = [name for name, places in groups.items() if any(_same(inputs[at], output) for at in places)]
            columns.update(copied)
        if len(columns) != 1:
            what = "combines " + " and ".join(sorted(map(repr, columns))[:2]) if columns else "may combine columns"
            raise Opaque(f"The step {named(step)} {what}.")
    return [columns.pop() for columns in followed]


def _followed(
    step: Any, given: Any, groups: dict[Hashable, list[int]], rng: np.random.Generator
) -> list[set[Hashable]]:
    count = given.shape[0]
    plain = _outputs(step, given)
    for rows in (rng.permutation(count), *(rng.integers(count, size=size) for size in (1, 1, 2, 7, count // 3))):
        again = _outputs(step, rows_of(given, rows))
        if len(again) != len(plain) or not all(_same(after, before[rows]) for after, before in zip(again, plain)):
            raise Opaque(f"What the step {named(step)} makes of a row depends on the other rows.")
    followed: list[set[Hashable]] = [set() for _ in plain]
    for name, places in groups.items() if len(groups) > 1 else ():
        for _ in range(_SHUFFLES):
            order = rng.permutation(count)
            shuffled = replaced(given, places, [values[order] for values in columns_of(given, places)])
            for columns, before, after in zip(followed, plain, _outputs(step, shuffled)):
                if not _same(before, after):
                    columns.add(name)
    return followed


def _outputs(step: Any, given: Any) -> list[Values]:
    made = step.transform(given.copy())
    return columns_of(made, range(width_of(made)))


def _same(one: Values, other: Values) -> bool:
    if pd.api.types.is_numeric_dtype(one.dtype) and pd.api.types.is_numeric_dtype(other.dtype):
        # Vector instructions may round the last bit otherwise at the end of a batch.
        return np.allclose(as_floats(one), as_floats(other), rtol=1e-14, atol=0, equal_nan=True)
    one, other = np.asarray(one, object), np.asarray(other, object)
    gaps = pd.isna(one)
    return np.array_equal(gaps, pd.isna(other)) and np.array_equal(one[~gaps], other[~gaps])
