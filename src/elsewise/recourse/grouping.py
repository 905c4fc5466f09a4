"""The groups of people that one column defines."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

MISSING, OTHERS = "(missing)", "(all others)"
MOST_NUMBERS_UNBANDED = 12
BANDS = 5
MOST_GROUPS = 200


def groups_of(cells: pd.Series) -> tuple[np.ndarray, list[str], bool]:
    """Return each row's group, the groups' names in order, and whether they are bands of numbers."""
    codes, values = pd.factorize(cells)
    try:
        order = values.argsort()
    except TypeError:  # Numbers among text.
        order = np.argsort(list(map(str, values)))
    counts, values = np.bincount(codes[codes >= 0], minlength=len(values))[order], values[order]
    is_amount = types.is_numeric_dtype(cells) or types.is_datetime64_any_dtype(cells)
    banded = is_amount and len(values) > MOST_NUMBERS_UNBANDED
    groups, names = _bands(values, counts) if banded else _largest(values, counts)
    lookup = np.full(len(values) + 1, len(names), np.int16)
    lookup[order] = groups
    return lookup[codes], names + [MISSING] * bool((codes < 0).any()), banded


def _bands(values: pd.Index, counts: np.ndarray) -> tuple[np.ndarray, list[str]]:
    # By each value's middle rank, so that a value which most people share is not merged with all the rest.
    shares = (np.cumsum(counts) - counts / 2) / counts.sum()
    _, firsts, groups = np.unique((BANDS * shares).astype(int), return_index=True, return_inverse=True)
    ends = zip(values[firsts], values[np.append(firsts[1:], len(values)) - 1])
    return groups, [_spelled(low) if low == high else f"{_spelled(low)} to {_spelled(high)}" for low, high in ends]


def _largest(values: pd.Index, counts: np.ndarray) -> tuple[np.ndarray, list[str]]:
    named = np.sort(np.argsort(-counts, kind="stable")[:MOST_GROUPS])
    groups = np.full(len(values), len(named))
    groups[named] = np.arange(len(named))
    return groups, [*map(_spelled, values[named])] + [OTHERS] * (len(values) > MOST_GROUPS)


def _spelled(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e6 <= abs(float(value)) < 1e16 and value.is_integer() else f"{value:.7g}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)
