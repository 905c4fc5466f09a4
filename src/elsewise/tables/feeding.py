"""Turning a frame into what the model takes, and finding rows of the data that it accepts."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from elsewise.core.errors import InputError, listing, suggestion
from elsewise.tables.booster_categories import codes_of

_SINGLE_TRIALS = 16


@dataclass(frozen=True, eq=False)
class Feed:
    columns: tuple[Hashable, ...]
    as_array: bool = False
    boosted: dict[Hashable, pd.Index | None] = field(default_factory=dict)  # As in `Lineage`.
    closed: frozenset[Hashable] = frozenset()

    def __call__(self, frame: pd.DataFrame) -> Any:
        # A copy, since a step may work in place.
        chosen = frame[list(self.columns)].copy()
        if self.as_array:
            plain = all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in chosen.dtypes)
            numeric = all(map(pd.api.types.is_numeric_dtype, chosen.dtypes))
            return np.array(chosen.to_numpy(float, na_value=np.nan) if numeric and not plain else chosen)
        if self.boosted:
            for name, dtype in zip(self.columns, chosen.dtypes):
                if self.boosted.get(name) is not None or isinstance(dtype, pd.CategoricalDtype):
                    chosen[name] = self.cast(name, chosen[name]).array
        return chosen

    def cast(self, name: Hashable, values: pd.Series) -> pd.Series:
        """Return a column that reaches a booster as it did in the fit: a category in the fit's order, or not one."""
        if name not in self.boosted:
            return values
        if (levels := self.boosted[name]) is None:
            return pd.Series(np.asarray(values)) if isinstance(values.dtype, pd.CategoricalDtype) else values
        codes = codes_of(values, levels)
        if name in self.closed and (codes < 0).any() and len(unknown := values[codes < 0].dropna()):
            raise ValueError(f"The model was not fitted on the category {unknown.tolist()[0]!r} of {name!r}")
        return pd.Series(pd.Categorical.from_codes(codes, levels))


@contextmanager
def hushed() -> Iterator[None]:
    """Silence the warnings that our own probing causes."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def spread(data: pd.DataFrame, count: int) -> pd.DataFrame:
    """Return at most `count` rows from all over `data`."""
    return data if len(data) <= count else data.take(np.linspace(0, len(data) - 1, count).astype(int))


def tried(call: Callable[[pd.DataFrame], Any], rows: pd.DataFrame) -> tuple[pd.DataFrame, Any]:
    """Return those of `rows` that `call` accepts, and its answer; or raise what it raised for all of them."""
    with hushed():
        try:
            return rows, call(rows)
        except Exception:
            # The data may hold gaps, or a few new categories, that the model refuses.
            if 0 < len(complete := rows.dropna()) < len(rows):
                with suppress(Exception):
                    return complete, call(complete)
            accepted = []
            for place in np.argsort(rows.isna().sum(axis=1).to_numpy(), kind="stable")[:_SINGLE_TRIALS]:
                with suppress(Exception):
                    call(rows.take([place]))
                    accepted.append(place)
            if not accepted:
                raise
            return rows.take(accepted), call(rows.take(accepted))


def check_frame(frame: Any, name: str, columns: Sequence[Hashable] = ()) -> None:
    """Refuse anything but a DataFrame with each of `columns`, and no column twice."""
    if not isinstance(frame, pd.DataFrame):
        cure = "Select one row as rows.iloc[[0]]." if isinstance(frame, pd.Series) else "Name its columns in one."
        raise InputError(f"`{name}` is a {type(frame).__name__}, not a pandas DataFrame. {cure}")
    if not frame.columns.is_unique:
        twice = listing(map(repr, frame.columns[frame.columns.duplicated()].unique()))
        raise InputError(f"`{name}` has several columns called {twice}. Give each a name of its own.")
    if missing := [column for column in columns if column not in frame.columns]:
        hint = suggestion(missing[0], (other for other in frame.columns if other not in columns), "Is it {}?")
        raise InputError(
            f"The model needs the column{'s' * (len(missing) > 1)} {listing(map(repr, missing))}, not found in "
            f"`{name}`.{hint} Give the columns that it was fitted on, under the same names."
        )
