"""From a table's cells to codes, and back."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from elsewise.recourse.levers import Kind, Lever


def codes_of(lever: Lever, column: pd.Series) -> np.ndarray:
    if not lever.is_category:
        values = snapped(numbers(column), narrow_float(column.dtype) or narrow_float(lever.dtype), lever)
        return np.where(np.isinf(values), np.nan, values)
    if not lever.levels:
        return np.where(column.isna(), np.nan, 0.0)
    found, distinct = pd.factorize(column)
    places = {level: place for place, level in enumerate(lever.levels)}
    return np.array([*(places.get(cell, len(places)) for cell in distinct.tolist()), np.nan])[found]


def cells(lever: Lever, codes: np.ndarray) -> pd.Series:
    """Return codes as cells of the lever's dtype, or of a wider one where that cannot hold them."""
    codes = np.asarray(codes, float)
    values = _spelled(lever, codes, lever.dtype)
    return pd.Series(values, dtype=values.dtype, name=lever.name, copy=False)


def array_of(column: pd.Series) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def overwritten(values: Any, where: np.ndarray, lever: Lever, codes: np.ndarray) -> Any:
    """Write codes into an array of cells that is ours to change. It keeps its dtype if that can hold them."""
    if isinstance(values.dtype, pd.SparseDtype):
        return pd.arrays.SparseArray(overwritten(values.to_dense(), where, lever, codes), fill_value=values.fill_value)
    new = _spelled(lever, codes, values.dtype)
    if isinstance(new, pd.Categorical):
        # Two unordered dtypes count as equal even if their categories come in another order.
        values = values.set_categories(new.categories).copy()
    elif new.dtype != values.dtype:
        values = array_of(pd.Series(values, dtype=values.dtype, copy=False).astype(new.dtype)).copy()
    values[where] = new
    return values


def numbers(column: pd.Series) -> np.ndarray:
    """Return a column in float64, with NaN for all that is no number."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy(float)
    if column.dtype.kind not in "biuf":
        column = pd.to_numeric(column.astype(object), errors="coerce")
    return column.to_numpy(float, na_value=np.nan)


def plain_dtype(dtype: Any) -> np.dtype:
    """Return the NumPy dtype behind a nullable, Arrow or sparse one."""
    plain = getattr(dtype, "numpy_dtype", dtype.subtype if isinstance(dtype, pd.SparseDtype) else dtype)
    return plain if isinstance(plain, np.dtype) else np.dtype(object)


def narrow_float(dtype: Any) -> Any:
    plain = plain_dtype(dtype)
    return plain.type if plain.kind == "f" and plain.itemsize < 8 else None


def snapped(values: np.ndarray, narrow: Any, lever: Lever | None = None) -> np.ndarray:
    """Return the decimals that float32 cells stand for: 0.3, and not 0.30000001192. One of the lever's steps wins."""
    if narrow is None:
        return values
    with np.errstate(all="ignore"):
        power = 10.0 ** (np.finfo(narrow).precision - np.floor(np.log10(np.abs(values))))
        guesses = [np.where(power > 1, np.rint(values * power) / power, values)]
        if lever is not None:
            guesses.append(lever.at(lever.multiples(values)))
        result = values
        for guess in guesses:
            result = np.where(guess.astype(narrow) == values, guess, result)
    return result


def _spelled(lever: Lever, codes: np.ndarray, dtype: Any) -> Any:
    if not lever.is_category:
        return _amounts(lever, codes, dtype)
    known = (codes >= 0) & (codes < len(lever.levels))
    places = np.where(known, codes, len(lever.levels)).astype(np.intp)
    present = np.bincount(places, minlength=1) > 0
    levels = [lever.levels[place] for place in np.flatnonzero(present[: len(lever.levels)])]
    pool, picks = _labels(lever, levels, dtype), (np.cumsum(present) - 1)[places]
    if known.all():
        return pool.take(picks)
    return pd.api.extensions.take(pool, np.where(known, picks, -1), allow_fill=True)


def _labels(lever: Lever, levels: Sequence[Any], dtype: Any) -> Any:
    if isinstance(dtype, pd.CategoricalDtype):
        if lacking := [level for level in levels if level not in dtype.categories]:
            places = {level: place for place, level in enumerate(lever.levels)}
            wider = sorted([*dtype.categories, *lacking], key=lambda level: places.get(level, len(places)))
            dtype = pd.CategoricalDtype(wider, dtype.ordered)
        return pd.Categorical.from_codes(dtype.categories.get_indexer(levels), dtype=dtype)
    with suppress(TypeError, ValueError, OverflowError):
        pool = pd.Series(levels, dtype=dtype)
        if pool.tolist() == levels:
            return array_of(pool)
    numeric = plain_dtype(dtype).kind in "iuf" and all(isinstance(level, int | float) for level in levels)
    return array_of(pd.Series(levels, dtype=float if numeric else object))


def _amounts(lever: Lever, codes: np.ndarray, dtype: Any) -> Any:
    plain, whole = plain_dtype(dtype), bool((codes == np.rint(codes)).all())
    if plain.kind not in "biuf":
        if not isinstance(dtype, pd.CategoricalDtype):
            return (codes.astype(np.int64) if whole and np.isfinite(codes).all() else codes).astype(object)
        lacking = np.setdiff1d(codes[~np.isnan(codes)], numbers(dtype.categories.to_series()))
        wider = dtype.categories.union(lacking.astype(np.int64) if whole else lacking)
        return pd.Categorical.from_codes(wider.get_indexer(codes), wider, dtype.ordered)
    nullable = not isinstance(dtype, np.dtype)
    for holder in (plain, *([np.dtype(np.int64)] if plain.kind != "f" else []), np.dtype(float)):
        with np.errstate(all="ignore"):
            values = codes.astype(holder)
        if _holds(lever, values, codes, nullable):
            break
    if not nullable:
        return values
    wider_dtype = "Float64" if holder.kind == "f" else "Int64"
    masked = pd.array(values)
    masked[np.isnan(codes)] = pd.NA
    return masked.astype(dtype if holder == plain else wider_dtype)


def _holds(lever: Lever, values: np.ndarray, codes: np.ndarray, nullable: bool) -> bool:
    if values.dtype.kind != "f":
        return bool(((values == codes) | (nullable & np.isnan(codes))).all())
    if values.dtype == plain_dtype(lever.dtype) or lever.kind is Kind.DERIVED or values.dtype.itemsize >= 8:
        return True
    return np.array_equal(snapped(values.astype(float), values.dtype.type, lever), codes, equal_nan=True)
