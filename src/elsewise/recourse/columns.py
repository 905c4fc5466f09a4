"""What the data says of one column: whether it is a number or a category, and how its values are spread."""

import math
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from elsewise.core.errors import InputError
from elsewise.recourse.actions import Actions, is_amount
from elsewise.recourse.coding import narrow_float, numbers, plain_dtype, snapped
from elsewise.recourse.levers import Kind
from elsewise.recourse.names import categories_of, nearest

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_CATEGORIES = ("string", "boolean", "categorical", "mixed", "mixed-integer", "bytes")
_MOST_DECIMALS = 15


@dataclass(frozen=True, eq=False)
class Column:
    """`seen` holds the distinct codes in rising order, without missing and special ones, and `counts` their rows.

    A column of dates or of other odd things is an unordered category with no levels.
    """

    name: Hashable
    dtype: Any
    kind: Kind
    seen: np.ndarray
    counts: np.ndarray
    special: np.ndarray
    levels: tuple[Any, ...] = ()
    unlearnt: tuple[int, ...] = ()  # Levels that the model does not know.

    @property
    def whole(self) -> bool:
        return bool((self.seen == np.rint(self.seen)).all())

    @property
    def is_label(self) -> bool:
        """Whether it is text that names each row, as an id does, and so no category to move to."""
        return self.kind is Kind.UNORDERED and len(self.seen) > 100 and self.counts.max() == 1

    @property
    def values(self) -> list[Any]:
        """What `seen` stands for."""
        return self.seen.tolist() if self.kind is Kind.NUMBER else [self.levels[int(code)] for code in self.seen]

    def grain(self) -> Fraction:
        """Return the largest power of ten, up to 1, that all values are multiples of."""
        left = self.seen
        for decimals in range(_MOST_DECIMALS):
            left = left[np.abs(left - left.round(decimals)) > 1e-14 * np.abs(left)]
            if not left.size:
                return Fraction(1, 10**decimals)
        return Fraction(1, 10 ** (_MOST_DECIMALS + max(0, -math.floor(math.log10(np.abs(left).max())))))


def holds_numbers(cells: pd.Series) -> bool:
    kind = plain_dtype(cells.dtype).kind
    return kind in "iuf" or (kind == "O" and pd.api.types.infer_dtype(cells) in _NUMBERS)


def are_numbers(levels: Sequence[Any]) -> bool:
    return all(isinstance(level, Real) for level in levels)


def read_column(cells: pd.Series, actions: Actions, categorical: Mapping[Any, Any]) -> Column:
    """Infer a column's type. `actions` must name columns exactly as the data does."""
    name, numeric = cells.name, holds_numbers(cells)
    if numeric and not (name in categorical or name in actions.ordered or name in actions.unordered):
        return _number(cells, actions)
    if numeric or plain_dtype(cells.dtype).kind in "bU" or pd.api.types.infer_dtype(cells) in _CATEGORIES:
        with suppress(TypeError):  # Cells that hold lists, say.
            return _category(cells, actions, categorical.get(name))
    return Column(name, cells.dtype, Kind.UNORDERED, np.empty(0), np.empty(0), np.empty(0))


def _number(cells: pd.Series, actions: Actions) -> Column:
    if isinstance(actions.special, dict):
        codes = actions.special.get(cells.name, ())
        if strange := [code for code in codes if not isinstance(code, Real)]:
            raise InputError(f"{cells.name!r} holds numbers, but its special code is {strange[0]!r}. Give a number.")
    else:
        codes = actions.special
    special = np.unique([float(code) for code in codes if is_amount(code)])
    values = numbers(cells)
    seen, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    seen = snapped(seen, narrow_float(cells.dtype))
    kept = ~np.isin(seen, special)
    return Column(cells.name, cells.dtype, Kind.NUMBER, seen[kept], counts[kept], special)


def _category(cells: pd.Series, actions: Actions, learnt: Sequence[Any] | None) -> Column:
    name = cells.name
    found, distinct = pd.factorize(cells)
    rows = dict(zip(map(_plain, distinct.tolist()), np.bincount(found[found >= 0]).tolist()))
    learnt = None if learnt is None else [_plain(level) for level in learnt if not pd.isna(level)]
    levels, ordered = _levels(cells, list(rows), learnt or [])
    names = categories_of(name, levels)
    if not isinstance(actions.special, dict):
        special = [code for code in actions.special if code in rows]
    else:
        given = actions.special.get(name, ())
        special = [code if is_amount(code) and are_numbers(levels) else names.find(code, "`special`") for code in given]
    special = list(dict.fromkeys(special))
    levels = [level for level in levels if level not in special]

    if order := actions.ordered.get(name):
        order = [level if names.get(level) is None else names.find(level, "") for level in order]
        levels, ordered = [level for level in order if level not in special], True
        _check_order(name, levels, [level for level in rows if level not in special])
    elif name in actions.unordered:
        ordered = False
    elif not ordered and (asking := _asks_for_order(name, actions)):
        if not are_numbers(levels):
            raise InputError(
                f"`{asking}` names {name!r}, whose categories have no order. List them from the lowest up, as in "
                f"ordered={{{name!r}: {levels[:3]!r}}}, or under [ordered] in TOML."
            )
        levels, ordered = sorted(levels), True

    counts = np.array([rows.get(level, 0) for level in levels], int)
    knows = categories_of(name, learnt or [])
    return Column(
        name,
        cells.dtype,
        Kind.ORDERED if ordered and levels else Kind.UNORDERED,
        np.flatnonzero(counts).astype(float),
        counts[counts > 0],
        np.arange(len(special), dtype=float) + len(levels),
        (*levels, *special),
        () if learnt is None else tuple(place for place, level in enumerate(levels) if knows.get(level) is None),
    )


def _levels(cells: pd.Series, seen: list[Any], learnt: list[Any]) -> tuple[list[Any], bool]:
    """Return the categories that a row may well hold, and whether they have an order."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return [_plain(level) for level in cells.dtype.categories.tolist()], bool(cells.dtype.ordered)
    if seen and all(isinstance(level, bool) for level in seen):
        return [False, True], False
    names, numeric = categories_of(cells.name, seen), are_numbers(seen)
    others = [level for level in learnt if names.get(level) is None and isinstance(level, Real) == numeric]
    return sorted([*seen, *others], key=None if numeric else str), False


def _asks_for_order(name: Hashable, actions: Actions) -> str | None:
    asking = ("ordered", "increase_only", "decrease_only", "bounds")
    return next((key for key in asking if name in getattr(actions, key)), None)


def _check_order(name: Hashable, order: list[Any], seen: list[Any]) -> None:
    if left_out := [level for level in seen if level not in order]:
        unseen = [level for level in order if level not in seen]
        hint = f" It lists {unseen[0]!r}, which the data lacks. {nearest(unseen[0], left_out)}" if unseen else ""
        raise InputError(
            f"The order of {name!r} leaves out {left_out[0]!r}. Give it a place, or list it in `special`.{hint}"
        )
    if len(set(order)) < len(order):
        raise InputError(f"The order of {name!r} has a category twice. List each once.")


def _plain(level: Any) -> Any:
    return level.item() if isinstance(level, np.generic) else level
