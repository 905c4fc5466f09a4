"""A table file as a DataFrame, typed as pandas would, or like the data and the model that it is meant for."""

import warnings
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from elsewise.core.errors import InputError, suggestion
from elsewise.core.limits import MOST_CELLS_PER_TABLE
from elsewise.files.categories import TRUTHS, Categories
from elsewise.files.numerals import decimal_mark, read_numbers
from elsewise.files.sheets import Sheet, open_sheet
from elsewise.files.tables import MISSING

Levels = Mapping[Hashable, Collection[Any] | None]
Faults = dict[Hashable, dict[int, str]]  # By column and by row, why a cell cannot be read.
_CELLS_PER_CHUNK = 500_000
_ROWS_THAT_SHOW_THE_STYLE = 2000
_MOST_CODES = 20
_MOST_GROUPS = 1000  # A column with more values holds ids or free text.
_NO_NUMBER = "is not a number. Mend it, or leave the cell empty"
_AMBIGUOUS = (
    "may have a decimal mark or a mark between thousands. Save the numbers without the latter, or with 4 decimals"
)
_NO_TRUTH = "is neither true nor false. Mend it, or leave the cell empty"
_NO_DATE = "is not a date as in 2024-01-31. Write it so"


def read_frame(path: str | Path, like: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return the table in a CSV, Parquet or xlsx file. Columns that `like` has too get its spelling and types."""
    sheet = open_sheet(path, () if like is None else list(like.columns))
    return Typist(sheet, like).whole(all_cells(sheet))


def all_cells(sheet: Sheet) -> pd.DataFrame:
    """Return every row as it is written."""
    chunks, count = [], 0
    for cells, share in sheet.chunks(_CELLS_PER_CHUNK // len(sheet.names) + 1):
        chunks.append(cells)
        count += cells.size
        if count > MOST_CELLS_PER_TABLE * min(1.0, 1.5 * share):
            raise InputError(f"{sheet.path} has over {MOST_CELLS_PER_TABLE:,} cells. Give a random sample of its rows.")
    if not chunks:
        raise no_rows(sheet)
    return pd.concat(chunks)


def cell_texts(cells: pd.Series) -> pd.Series:
    """Return a column of a sheet's cells as text."""
    return pd.Series(_text(cells)[0], cells.index, dtype="string[pyarrow]")


def refuse(faults: Faults, columns: Collection[Hashable]) -> None:
    """Raise the first fault in any of `columns`."""
    if found := [min(faults[name].items()) for name in columns if name in faults]:
        raise InputError(min(found)[1])


def no_rows(sheet: Sheet) -> InputError:
    return InputError(f"{sheet.path} has no rows below its header. Give a table with at least one.")


@dataclass(frozen=True, eq=False)
class _Column:
    values: pd.Series
    faults: tuple[tuple[np.ndarray, str], ...] = ()  # Which cells cannot be read, and why.


class Typist:
    """Gives the cells of one file their types.

    `levels` holds the columns that the model treats as categories, and `numeric` those that it treats as numbers.
    Only a cell of a `needed` column can be at fault; None stands for all of them.
    """

    def __init__(
        self,
        sheet: Sheet,
        like: pd.DataFrame | None = None,
        needed: Collection[Hashable] | None = None,
        levels: Levels | None = None,
        numeric: Collection[Hashable] = (),
    ) -> None:
        self.sheet, self._like, self._levels, self._numeric = sheet, like, levels or {}, numeric
        self.needed = list(sheet.names if needed is None else needed)
        self._categories: dict[Hashable, Categories] = {}
        self._warned: set[Hashable] = set()
        self._sample, self._mark, self._looked = pd.DataFrame(), "", False

    def whole(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Return the typed rows, or refuse the first cell that cannot be read."""
        frame, faults = self.typed(cells)
        refuse(faults, list(faults))
        return frame

    def typed(self, cells: pd.DataFrame) -> tuple[pd.DataFrame, Faults]:
        """Return the rows, numbered from 0, and what is wrong with some. A cell that cannot be read is missing."""
        self._sample, self._looked = cells.iloc[:_ROWS_THAT_SHOW_THE_STYLE], False
        columns: dict[Hashable, pd.Series] = {}
        faults: Faults = {}
        for name in cells:
            column = self._column(name, cells[name])
            columns[name] = column.values
            for wrong, why in column.faults:
                if name not in self.needed and wrong.any():
                    columns[name] = self._category(name, cells[name])
                    continue
                for place in np.flatnonzero(wrong).tolist():
                    where, cell = self.sheet.where(cells.index[place]), str(cells[name].iloc[place])[:60]
                    faults.setdefault(name, {})[place] = f"{where} has {cell!r} for {name!r}, which {why}."
        return pd.DataFrame(columns), faults

    def usual_mark(self) -> str:
        """Return the file's decimal mark, if its numbers have shown one."""
        if not (self._mark or self._looked or self.sheet.ending == ".parquet"):
            columns = (_text(self._sample[name]) for name in self._sample if name in self.needed)
            self._mark = decimal_mark([text if exact is None else text.filter(~exact) for text, exact in columns])
            self._looked = True
        return self._mark

    def _column(self, name: Hashable, cells: pd.Series) -> _Column:
        like = self._like[name] if self._like is not None and name in self._like else None
        levels = [level for level in self._levels.get(name) or () if not pd.isna(level)]
        if like is None:
            if levels and not _are_numbers(levels) and _stored(cells) is None:
                return _Column(self._category(name, cells))
            return self._inferred(name, cells, numeric=bool(levels) or name in self._numeric)
        if types.is_datetime64_any_dtype(like):
            return _dates(cells, like)
        if isinstance(like.dtype, pd.CategoricalDtype):
            coded = _are_numbers(like.cat.categories[:_MOST_CODES])
            column = self._numbers(cells, None) if coded else _Column(self._category(name, cells))
            return _Column(_cast(column.values, like.dtype), column.faults)
        if types.is_numeric_dtype(like) and not types.is_bool_dtype(like):
            column = self._numbers(cells, like)
            if column.faults and column.faults[0][0].any() and like.dropna().isin([0, 1]).all():
                column = _truths(cells)
            return _Column(_cast(column.values, like.dtype), column.faults)
        if types.is_bool_dtype(like) or types.infer_dtype(like) == "boolean":
            return _truths(cells)
        return _Column(_cast(self._category(name, cells), like.dtype))

    def _inferred(self, name: Hashable, cells: pd.Series, numeric: bool) -> _Column:
        if (stored := _stored(cells)) is not None:
            return _Column(stored)
        if self.sheet.ending == ".parquet" and not numeric:
            return _Column(pa.chunked_array(pa.array(cells)).to_pandas())
        start = _text(cells.iloc[:_ROWS_THAT_SHOW_THE_STYLE])[0]
        words = {cell.strip() for cell in start.unique().to_pylist()} - MISSING
        if words and {word.lower() for word in words} <= set(TRUTHS):
            return _truths(cells)
        if words and cells.dtype == object and all(isinstance(cell, datetime) or cell == "" for cell in cells):
            return _dates(cells, None)
        if numeric or not words or any(character.isdigit() for word in words for character in word):
            column = self._numbers(cells, None)
            if numeric or _mostly_numbers(cells, column):
                return column
        if words and all(cell.startswith(" ") for cell in start.unique().to_pylist() if cell):
            # Where every cell has a space before it, as in some copies of Adult, a function may well expect it.
            self._categories[name] = Categories(filter(str.strip, _text(cells)[0].unique().to_pylist()))
        return _Column(self._category(name, cells))

    def _numbers(self, cells: pd.Series, like: pd.Series | None) -> _Column:
        if (stored := _stored(cells)) is not None and types.is_numeric_dtype(stored):
            return _Column(stored)
        read = read_numbers(*_text(cells), self.usual_mark, self.sheet.separator, like)
        return _Column(pd.Series(read.values), ((read.words, _NO_NUMBER), (read.ambiguous, _AMBIGUOUS)))

    def _category(self, name: Hashable, cells: pd.Series) -> pd.Series:
        if name not in self._categories:
            seen = self._like[name].unique() if self._like is not None and name in self._like else ()
            matched = name in self.needed or len(seen) <= _MOST_GROUPS
            known = [*(self._levels.get(name) or ()), *seen] if matched else []
            self._categories[name] = Categories(known)
        categories = self._categories[name]
        # Parquet tells a missing value from any word.
        values = _meanings(cells, categories, ("",) if self.sheet.ending == ".parquet" else MISSING)
        if categories.levels and name in self._levels and name not in self._warned:
            self._warn_of_unknown(name, values, cells.index)
        return values

    def _warn_of_unknown(self, name: Hashable, values: pd.Series, lines: pd.Index) -> None:
        levels = self._categories[name].levels
        if len(unknown := np.flatnonzero(values.notna() & ~values.isin(levels))):
            self._warned.add(name)
            cell = values.iloc[unknown[0]]
            where, hint = self.sheet.where(lines[unknown[0]]), suggestion(cell, levels)
            warnings.warn(f"{where} has {cell!r} for {name!r}, which the model does not know.{hint}", stacklevel=1)


def _text(cells: pd.Series) -> tuple[pa.Array, np.ndarray | None]:
    """Return the cells as text, and for a workbook which of them were stored as numbers."""
    if cells.dtype == object:
        values = cells.tolist()
        return pa.array(map(str, values), pa.string()), np.array([type(value) in (int, float) for value in values])
    column = pa.chunked_array(pa.array(cells))
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        return pa.array(["" if cell is None else str(cell) for cell in column.to_pylist()], pa.string()), None
    return pc.fill_null(column.cast(pa.string()), "").combine_chunks(), None


def _stored(cells: pd.Series) -> pd.Series | None:
    """Return a Parquet column that is not text, as pandas reads it."""
    if cells.dtype == object or (kind := cells.dtype.pyarrow_dtype) in (pa.string(), pa.large_string()):
        return None
    column = pa.chunked_array(pa.array(cells))
    return (column.cast(pa.string()).cast(pa.float64()) if pa.types.is_decimal(kind) else column).to_pandas()


def _meanings(cells: pd.Series, categories: Categories, missing: Collection[str]) -> pd.Series:
    coded = _text(cells)[0].dictionary_encode()
    meanings = pd.Series([categories.meaning(cell, missing) for cell in coded.dictionary.to_pylist()])
    return meanings.take(coded.indices.to_numpy()).reset_index(drop=True)


def _truths(cells: pd.Series) -> _Column:
    values = _meanings(cells, Categories(TRUTHS.values()), MISSING).astype(object)
    wrong = (values.notna() & ~values.isin([True, False])).to_numpy()
    return _Column(values.mask(wrong).infer_objects(), ((wrong, _NO_TRUTH),))


def _dates(cells: pd.Series, like: pd.Series | None) -> _Column:
    text = _meanings(cells, Categories(()), MISSING)
    zone = None if like is None else like.dt.tz
    dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True).dt.tz_convert(zone)
    return _Column(dates, (((dates.isna() & text.notna()).to_numpy(), _NO_DATE),))


def _are_numbers(levels: Collection[Any]) -> bool:
    return all(types.is_number(level) and not types.is_bool(level) for level in levels)


def _mostly_numbers(cells: pd.Series, column: _Column) -> bool:
    """Tell numbers with a stray word from categories such as 0, 1, 2 and 3+, and from codes such as 17 and A17."""
    wrong = column.faults[0][0]
    if not wrong.any():
        return True
    words, numbers = cells[wrong].value_counts(), column.values.dropna()
    if wrong.sum() >= len(numbers) or (numbers.nunique() <= _MOST_CODES and words.min() > 1):
        return False
    return len(words) <= 3 or wrong.mean() <= 0.02


def _cast(values: pd.Series, dtype: Any) -> pd.Series:
    """Return the values in the data's type, unless that would lose any of them."""
    if isinstance(dtype, pd.CategoricalDtype):
        unknown = values[values.notna() & ~values.isin(dtype.categories)].unique()
        wider = pd.CategoricalDtype([*dtype.categories, *unknown], dtype.ordered) if len(unknown) else dtype
        return values.astype(object).astype(wider)
    if types.is_integer_dtype(dtype):
        numbers, ends = values.astype(float), np.iinfo(getattr(dtype, "numpy_dtype", dtype))
        if not (numbers.between(ends.min, ends.max) & (numbers == numbers.round())).all():
            return numbers
    return values.astype(dtype)
