"""The features that XGBoost and LightGBM take for categories, and the order of their levels in the fit."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from elsewise.core.errors import InputError
from elsewise.tables.boosters import booster_of, library_of, lightgbm_header
from elsewise.tables.ubjson import value_of

_CURE = "Give `data` with the category dtypes that the model was fitted on, or as a Parquet file that holds them."


def booster_categories(head: Any, columns: Sequence[pd.Series | None]) -> dict[int, pd.Index | None]:
    """Return, by place, the levels of each pandas category; None stands for categories given as whole numbers.

    `columns` holds the values of each feature, where they are known.
    """
    return (_of_xgboost if library_of(head) == "xgboost" else _of_lightgbm)(booster_of(head), columns)


def codes_of(values: Any, levels: pd.Index) -> np.ndarray:
    """Return each value's place in `levels`, or −1."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return np.append(levels.get_indexer(values.array.categories), -1)[values.array.codes]
    return levels.get_indexer(values)


def _of_xgboost(booster: Any, columns: Sequence[pd.Series | None]) -> dict[int, pd.Index | None]:
    places = [place for place, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    stored = value_of(bytes(booster.save_raw("ubj")), "enc") if places else None
    return {place: _xgboost_levels(stored[place] if stored else None, columns[place]) for place in places}


def _xgboost_levels(stored: dict[str, Any] | None, column: pd.Series | None) -> pd.Index | None:
    if stored is None or not len(stored["values"]):  # Before 3.1, XGBoost kept only the codes.
        if column is None or pd.api.types.is_numeric_dtype(column):
            return None
        if isinstance(column.dtype, pd.CategoricalDtype):
            return column.cat.categories
        raise InputError(f"The model does not record the order of the categories of {column.name!r}. {_CURE}")
    if "offsets" not in stored:
        return pd.Index(stored["values"])
    text = stored["values"].tobytes()
    # XGBoost counts characters where it means bytes, so it keeps only the beginning of a list that is not ASCII.
    if not text.isascii() and column is not None:
        levels = column.astype("category").cat.categories
        if len(levels) == len(stored["offsets"]) - 1 and "".join(map(str, levels)).encode().startswith(text):
            return levels
    try:
        return pd.Index([text[start:stop].decode() for start, stop in pairwise(stored["offsets"])])
    except UnicodeDecodeError:
        raise InputError(f"XGBoost has not kept the names of categories that are not ASCII. {_CURE}") from None


def _of_lightgbm(booster: Any, columns: Sequence[pd.Series | None]) -> dict[int, pd.Index | None]:
    spans = lightgbm_header(booster)["feature_infos"].split()
    coded: dict[int, pd.Index | None] = {place: None for place, span in enumerate(spans) if span[0] not in "[n"}
    lists = [pd.Index(levels) for levels in booster.pandas_categorical or ()]
    if not lists or any(column is None for column in columns):
        return coded

    # LightGBM keeps the lists of levels in order, but not the columns that they belong to.
    @cache
    def best(place: int, taken: int) -> tuple[float, tuple[int, ...]]:
        if place == len(candidates):
            return (0.0 if taken == len(lists) else -np.inf), ()
        at, column = candidates[place]
        options = [best(place + 1, taken) if pd.api.types.is_numeric_dtype(column) else (-np.inf, ())]
        if taken < len(lists):
            score, later = best(place + 1, taken + 1)
            options.append((score + _likeness(column, lists[taken], spans[at]), (at, *later)))
        return max(options, key=lambda option: option[0])

    longest = max(map(len, lists))
    candidates = [
        (place, pd.Series(column.dropna().unique()))
        for place, column in enumerate(columns)
        if column is not None and (not pd.api.types.is_numeric_dtype(column) or _may_hold_codes(spans[place], longest))
    ]
    score, places = best(0, 0)
    if score == -np.inf:
        raise InputError(f"The model was fitted on {len(lists)} category columns, which we cannot find. {_CURE}")
    return coded | dict(zip(places, lists))


def _may_hold_codes(span: str, count: int) -> bool:
    """An ordered category is a number to LightGBM, and its span is then that of the codes."""
    if not span.startswith("["):
        return True
    low, high = map(float, span[1:-1].split(":"))
    return low >= 0 and high < count and high.is_integer()


def _likeness(distinct: pd.Series, levels: pd.Index, span: str) -> float:
    shared = int((codes_of(distinct, levels) >= 0).sum())
    if (len(distinct) and not shared) or not _may_hold_codes(span, len(levels)):
        return -np.inf
    declared = isinstance(distinct.dtype, pd.CategoricalDtype)
    return shared / max(1, len(distinct) + len(levels) - shared) + (span[0] not in "[n") + declared
