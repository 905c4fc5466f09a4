"""Where the table lies in a CSV, xlsx or Parquet file, and its cells as they are written, in chunks."""

import gzip
import io
import re
import warnings
from collections import deque
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import dropwhile, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from elsewise.core.errors import InputError, explained, listing
from elsewise.core.spelling import spelling_key
from elsewise.files.packing import check_gzipped_table, check_workbook
from elsewise.files.tables import Line, filled, find_header, heads_of, is_number, text_lines

_ENDINGS = {".xlsx": ".xlsx", ".xlsm": ".xlsx", ".parquet": ".parquet", ".pq": ".parquet", ".tsv": ".tsv"}
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_HEAD_CHARACTERS = 2**21
_MOST_FOOTER_LINES = 20
_TOTAL = re.compile(r"(grand )?totals?|sum|summe|gesamt|somme|totale|totaal|suma|合計|合计|итого")


@dataclass(frozen=True, eq=False)
class Sheet:
    """One table in a file. `header` is as written, and `names` is that in the spelling of the wanted columns."""

    path: Path
    ending: str  # Of a table that is written in the same format.
    header: tuple[Any, ...] = ()
    names: tuple[Hashable, ...] = ()
    places: tuple[int, ...] = ()  # Of the columns that are not empty.
    header_line: int = 0
    separator: str = ","
    padded: bool = False
    title: str = ""  # The sheet's name in its workbook.
    formats: dict[Hashable, str] = field(default_factory=dict)
    claimed_lines: int = 0
    schema: Any = None

    def where(self, line: int) -> str:
        return f"{'Line' if self.ending in ('.csv', '.tsv') else 'Row'} {line:,} of {self.path}"

    def chunks(self, size: int) -> Iterator[tuple[pd.DataFrame, float]]:
        """Yield cells, indexed by their line in the file, and about what share of the file has been read."""
        with _reading(self.path):
            if self.ending == ".parquet":
                yield from self._parquet_chunks(size)
            elif self.ending == ".xlsx":
                from elsewise.files.workbooks import sheet_lines

                for cells in self._framed(sheet_lines(self.path, self.title), size):
                    yield cells, min(1.0, cells.index[-1] / max(self.claimed_lines, 1))
            else:
                with _text_of(self.path) as (text, stored):
                    for cells in self._framed(text_lines(text, self.separator, self.padded, strict=True), size):
                        yield cells, stored.tell() / self.path.stat().st_size

    def _parquet_chunks(self, size: int) -> Iterator[tuple[pd.DataFrame, float]]:
        from pyarrow.parquet import ParquetFile

        done = 0
        with ParquetFile(self.path) as file:
            for batch in file.iter_batches(size):
                columns = dict(zip(self.names, map(pd.arrays.ArrowExtensionArray, batch.columns)))
                lines, done = pd.RangeIndex(done + 1, done + len(batch) + 1), done + len(batch)
                yield pd.DataFrame(columns, index=lines), done / file.metadata.num_rows

    def _framed(self, lines: Iterator[Line], size: int) -> Iterator[pd.DataFrame]:
        body = self._without_footer(dropwhile(lambda line: line[0] <= self.header_line, lines))
        width = self.places[-1] + 1
        unnamed = sorted(set(range(width)) - set(self.places))
        while some := list(islice(body, size)):
            flat: list[Any] = []
            for line, cells in some:
                if unnamed or len(cells) != width:
                    cells = cells + [""] * (width - len(cells))
                    if stray := filled([*cells[width:], *(cells[column] for column in unnamed)]):
                        raise InputError(
                            f"{self.where(line)} has a cell under no column name: {stray[0]!r}. "
                            "Name its column, or quote cells that hold a separator."
                        )
                    del cells[width:]
                flat += cells
            index = pd.Index([line for line, _ in some])
            if self.ending == ".xlsx":
                columns = [pd.Series(flat[at::width], index, dtype=object) for at in self.places]
            else:
                text, starts = pa.array(flat, pa.string()), np.arange(0, len(flat), width)
                columns = [pd.arrays.ArrowExtensionArray(text.take(starts + at)) for at in self.places]
            yield pd.DataFrame(dict(zip(self.names, columns)), index)

    def _without_footer(self, lines: Iterator[Line]) -> Iterator[Line]:
        yield from islice(lines, 1)
        last = deque(islice(lines, _MOST_FOOTER_LINES))
        for line in lines:
            last.append(line)
            yield last.popleft()
        footer: list[Line] = []
        while last and _is_footer(last[-1][1], len(self.places)):
            footer.insert(0, last.pop())
        yield from last
        for number, cells in footer:
            start = filled(cells)[0][:40]
            warnings.warn(f"{self.where(number)} ({start!r}) is left out, as a total or a footnote.", stacklevel=1)


def open_sheet(source: str | Path, wanted: Collection[Hashable] = ()) -> Sheet:
    """Find the table in a file. The `wanted` columns help to find it, and `book.xlsx:NAME` names its sheet."""
    path, title = file_and_title(source)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give a CSV, Parquet or xlsx file.")
    if path.suffix.lower() in _OTHER_SPREADSHEETS:
        raise InputError(f"{path} is in a format that cannot be read. Save it as xlsx, or as CSV in UTF-8.")
    sheet = Sheet(path, _ENDINGS.get(Path(path.name.lower().removesuffix(".gz")).suffix, ".csv"))
    with _reading(path):
        if sheet.ending == ".parquet":
            from pyarrow.parquet import read_schema

            schema = read_schema(path)
            sheet = replace(sheet, header=tuple(schema.names), schema=schema)
        else:
            sheet = _in_workbook(sheet, title, wanted) if sheet.ending == ".xlsx" else _in_text(sheet, wanted)
    names = _names(sheet, wanted)
    formats = {name: sheet.formats[at] for name, at in zip(names, sheet.places) if at in sheet.formats}
    return replace(sheet, names=names, formats=formats)


def file_and_title(source: str | Path) -> tuple[Path, str]:
    named = re.fullmatch(r"(.*\.xls[xm]):(.+)", str(source), re.IGNORECASE)
    return Path(named[1] if named else source).expanduser(), named[2] if named else ""


def _in_text(sheet: Sheet, wanted: Collection[Hashable]) -> Sheet:
    if sheet.path.suffix.lower() == ".gz":
        check_gzipped_table(sheet.path)
    with _text_of(sheet.path) as (text, _):
        start = text.read(_HEAD_CHARACTERS)
    heads = heads_of(start)
    separator, place = find_header(heads, wanted)[0]
    sheet = _headed(replace(sheet, separator=separator), heads[separator][place:], wanted)
    bare = dict(islice(text_lines(io.StringIO(start, newline=""), separator, padded=False), place + 1))
    return replace(sheet, padded=any(cell.startswith(" ") for cell in bare.get(sheet.header_line, ())))


def _in_workbook(sheet: Sheet, title: str, wanted: Collection[Hashable]) -> Sheet:
    from elsewise.files.workbooks import sheet_heads, sheet_looks

    check_workbook(sheet.path)
    heads = sheet_heads(sheet.path)
    if title and title not in heads:
        raise InputError(f"{sheet.path} has no sheet {title!r}. Its sheets are {listing(map(repr, heads))}.")
    # Rows lack their empty ends here, and a sheet's length says nothing: only the headers are compared.
    bodies = {}
    for name in [title] if title else heads:
        width = max((len(cells) for _, cells in heads[name]), default=0)
        whole = [(line, cells + [""] * (width - len(cells))) for line, cells in heads[name]]
        bodies[name] = whole[find_header({name: whole}, wanted)[0][1] :]
    found = [name for name, _ in find_header({name: body[:1] for name, body in bodies.items()}, wanted)]
    if len(found := [name for name in found if len(bodies[name]) > 1] or found[:1]) > 1:
        raise InputError(
            f"{sheet.path} has such a table on several sheets: {listing(map(repr, found))}. "
            f"Name one, as in {sheet.path}:{found[0]}."
        )
    body = bodies[found[0]]
    formats, claimed = sheet_looks(sheet.path, found[0], body[1][0]) if len(body) > 1 else ([], 0)
    looks: dict[Hashable, str] = {place: form for place, form in enumerate(formats) if form != "General"}
    return _headed(replace(sheet, title=found[0], formats=looks, claimed_lines=claimed), body, wanted)


def _headed(sheet: Sheet, body: list[Line], wanted: Collection[Hashable]) -> Sheet:
    """Return the sheet with the header that `body` begins with, less the columns that are empty."""
    if not body:
        raise InputError(f"{sheet.path} is empty. Give a table with a header row.")
    line, header = body[0]
    numbers = [str(cell).strip() for cell in header if is_number(cell)]
    counting = all(map(str.isdecimal, numbers)) and list(map(int, numbers)) == sorted(set(map(int, numbers)))
    if 3 * len(numbers) > len(header) and not counting and not set(numbers) & set(map(str, wanted)):
        raise InputError(f"{sheet.where(line)} holds numbers where the columns' names should be. Add a header row.")
    # In a text file, a cell beyond the last name comes from a separator that is not quoted.
    width = len(header) if sheet.title else max(at for at, cell in enumerate(header) if filled([cell])) + 1
    places = tuple(at for at in range(width) if any(filled(cells[at : at + 1]) for _, cells in body))
    return replace(sheet, header=tuple(header[at] for at in places), places=places, header_line=line)


def _names(sheet: Sheet, wanted: Collection[Hashable]) -> tuple[Hashable, ...]:
    exact = {str(name): name for name in wanted}
    loose = {spelling_key(text): name for text, name in exact.items() if text not in sheet.header}
    names: dict[Hashable, None] = {}
    for place, text in enumerate(map(str, sheet.header)):
        own = text.strip() or f"Unnamed: {place}"  # As pandas calls it.
        name = base = exact.get(text, loose.get(spelling_key(own), own))
        if name in names and str(name) in exact:
            raise InputError(f"{sheet.path} has two columns called {name!r}. Rename or remove one.")
        for copy in range(1, len(names) + 1):
            if name not in names:
                break
            name = f"{base}.{copy}"
        names[name] = None
    return tuple(names)


def _is_footer(cells: list[Any], width: int) -> bool:
    first, *rest = filled(cells)
    if _TOTAL.fullmatch(spelling_key(first).rstrip(":")):
        return all(is_number(re.sub(r"[\s$€£¥%-]", "", cell) or "0") or cell.startswith("=") for cell in rest)
    # One word alone may be the id of a row whose other cells are missing.
    prose = not is_number(first) and not re.fullmatch(r"\w[\w./-]*", first)
    return prose and 2 * (1 + len(rest)) < width and (not rest or 2 * len(cells) < width)


@contextmanager
def _text_of(path: Path) -> Iterator[tuple[IO[str], IO[bytes]]]:
    """Yield the file's text, and the file as stored."""
    with path.open("rb") as stored:
        plain: Any = gzip.open(stored) if path.suffix.lower() == ".gz" else stored  # noqa: SIM115
        yield io.TextIOWrapper(plain, "utf-8-sig", newline=""), stored


def _reading(path: Path) -> Any:
    return explained(f"{path} cannot be read as a table", "Save it as CSV in UTF-8, as xlsx or as Parquet.")
