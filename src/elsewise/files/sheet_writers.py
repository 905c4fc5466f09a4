"""Writing a table chunk by chunk as CSV, xlsx or Parquet, with text that stays text."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from elsewise.files.sheets import Sheet
from elsewise.files.tables import FORMULA, HARMLESS

ROWS_PER_WORKSHEET = 2**20
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Writer(Protocol):
    """`mark` is the decimal mark, for a format that spells numbers out."""

    def add(self, frame: pd.DataFrame, mark: str) -> None: ...

    def close(self) -> None: ...


def writer_for(path: Path, header: Sequence[Any], like: Sheet | None = None) -> Writer:
    """Return a writer by the path's ending. The separator, and the looks of columns of the same name, are `like`'s."""
    if path.suffix == ".parquet":
        return _Parquet(
            path, header, like.schema.metadata if like and like.header == header[: len(like.header)] else None
        )
    if path.suffix == ".xlsx":
        return _Workbook(path, header, like.formats if like else {})
    return _Text(path, header, like.separator if like else ",")


def with_changes(cells: pd.Series, typed: pd.Series, new: pd.Series, ending: str, mark: str) -> pd.Series:
    """Return a column as it was written, but for the `new` values, whose index holds their places, rising."""
    changed, values = np.isin(np.arange(len(cells)), new.index), new
    if types.is_bool_dtype(new):
        # A truth keeps the file's own spelling, such as yes for True.
        own = dict(zip(typed, cells))
        values = pd.Series([own.get(value, value) for value in new])
    if ending == ".xlsx":
        written = cells.to_numpy(copy=True)
        written[changed] = values.tolist()
        return pd.Series(written, cells.index, dtype=object)
    column = pa.chunked_array(pa.array(cells)).combine_chunks()
    if ending == ".parquet":
        column = _replaced(column, changed, values)
    else:
        column = pc.replace_with_mask(column, changed, _as_text(values, mark))
    return pd.Series(pd.arrays.ArrowExtensionArray(column), cells.index)


def _replaced(column: pa.Array, changed: np.ndarray, values: pd.Series) -> pa.Array:
    """Return the column in its own type, or in a wider one if it cannot hold a new value exactly."""
    if pa.types.is_dictionary(column.type):
        plain = _replaced(column.dictionary_decode(), changed, values)
        levels = pa.concat_arrays([column.dictionary.cast(plain.type), plain.drop_null()]).unique()
        indices = pc.index_in(plain, levels)
        indices = indices.cast(column.type.index_type) if len(levels) == len(column.dictionary) else indices
        return pa.DictionaryArray.from_arrays(indices, levels, ordered=column.type.ordered)
    new = pa.array(values.to_numpy())
    try:
        fitted = (new.cast(pa.string()) if pa.types.is_decimal(column.type) else new).cast(column.type)
        if not pa.types.is_floating(column.type) or fitted.cast(new.type).equals(new):
            return pc.replace_with_mask(column, changed, fitted)
    except pa.ArrowInvalid:
        pass
    return pc.replace_with_mask(column.cast(new.type), changed, new)


def _as_text(values: pd.Series, mark: str) -> pa.Array:
    if types.is_float_dtype(values) or types.is_integer_dtype(values):
        text = pc.replace_substring(pa.array(values, from_pandas=True).cast(pa.string()), ".", mark)
    else:
        text = pa.array(values.astype("string[pyarrow]")).cast(pa.string())
    return pa.chunked_array(pc.fill_null(text, "")).combine_chunks()


class _Text:
    def __init__(self, path: Path, header: Sequence[Any], separator: str) -> None:
        self._file, self._separator = path.open("wb"), separator
        self.add(pd.DataFrame([list(map(str, header))]), ".")

    def add(self, frame: pd.DataFrame, mark: str) -> None:
        if len(frame):
            columns = [self._safe(_as_text(values, mark)) for _, values in frame.items()]
            lines = pc.binary_join_element_wise(*columns, self._separator)
            self._file.write("\n".join([*lines.to_pylist(), ""]).encode())

    def close(self) -> None:
        self._file.close()

    def _safe(self, text: pa.Array) -> pa.Array:
        special = f'["\r\n{self._separator}]'
        if not pc.any(pc.match_substring_regex(text, f"^{FORMULA}|{special}")).as_py():
            return text
        formula = pc.and_not(
            pc.match_substring_regex(text, f"^{FORMULA}"), pc.match_substring_regex(text, f"^{HARMLESS}$")
        )
        text = pc.if_else(formula, pc.binary_join_element_wise(" ", text, ""), text)
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        return pc.if_else(pc.match_substring_regex(text, special), quoted, text)


class _Workbook:
    def __init__(self, path: Path, header: Sequence[Any], formats: dict[Any, str]) -> None:
        import openpyxl

        self._path, self._header, self._formats = path, header, formats
        self._book, self._new_cell = openpyxl.Workbook(write_only=True), openpyxl.cell.WriteOnlyCell
        self._start_sheet()

    def add(self, frame: pd.DataFrame, mark: str) -> None:
        formats = [self._formats.get(name) for name in frame.columns]
        for values in zip(*(column.tolist() for _, column in frame.items())):
            if self._rows == ROWS_PER_WORKSHEET:
                self._start_sheet()
            self._sheet.append(list(map(self._cell, values, formats)))
            self._rows += 1

    def close(self) -> None:
        self._book.save(self._path)

    def _start_sheet(self) -> None:
        count = len(self._book.worksheets)
        self._sheet = self._book.create_sheet(self._path.stem + (f" {count + 1}" if count else ""))
        self._sheet.freeze_panes = "A2"
        self._sheet.append([self._cell(name, None) for name in self._header])
        self._rows = 1

    def _cell(self, value: Any, number_format: str | None) -> Any:
        if pd.isna(value) or value == "":
            return None
        if isinstance(value, str) or (isinstance(value, float) and math.isinf(value)):
            value, kind = _NOT_IN_XML.sub("", str(value)), "s"
        elif type(value) in (int, float):
            value, kind = repr(value).removesuffix(".0"), "n"  # openpyxl would round it to 16 digits.
        else:
            kind = None
        cell = self._new_cell(self._sheet, value)
        cell.data_type = kind or cell.data_type
        if number_format:
            cell.number_format = number_format
        return cell


class _Parquet:
    """Keeps the chunks apart until all are known, since a late one may need a wider type."""

    def __init__(self, path: Path, header: Sequence[Any], metadata: dict[bytes, bytes] | None) -> None:
        self._path, self._header, self._metadata = path, list(map(str, header)), metadata
        self._parts: dict[Path, pa.Schema] = {}

    def add(self, frame: pd.DataFrame, mark: str) -> None:
        table = pa.table([pa.array(values, from_pandas=True) for _, values in frame.items()], self._header)
        part = self._path.with_suffix(f".{len(self._parts)}")
        with pa.ipc.new_stream(str(part), table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as stream:
            stream.write(table)
        self._parts[part] = table.schema

    def close(self) -> None:
        from pyarrow.parquet import ParquetWriter

        schemas = list(self._parts.values())
        schema = pa.schema(
            [(name, _widest([one.types[at] for one in schemas])) for at, name in enumerate(self._header)]
        )
        with ParquetWriter(self._path, schema.with_metadata(self._metadata or {})) as file:
            for part in self._parts:
                with pa.OSFile(str(part)) as stored:
                    file.write_table(pa.ipc.open_stream(stored).read_all().cast(schema))
                part.unlink()


def _widest(kinds: list[pa.DataType]) -> pa.DataType:
    if any(map(pa.types.is_decimal, kinds)) and any(map(pa.types.is_floating, kinds)):
        return pa.float64()
    return pa.unify_schemas([pa.schema([("", kind)]) for kind in set(kinds)], promote_options="permissive").types[0]
