"""Text tables as people save them: any usual separator, empty rows, a title above the header."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar
from unicodedata import normalize

from elsewise.core.errors import InputError, explained
from elsewise.core.limits import MOST_TEXT_BYTES
from elsewise.core.spelling import spelling_key

SEPARATORS = ",;\t|"
# The header is looked for among so many rows that are not empty.
HEAD_ROWS = 200
# A spreadsheet takes a cell that begins so for a formula, unless it is a number, a telephone number or a lone sign.
FORMULA = r"[-+=@\t\r]"
HARMLESS = r"[-+](?:[\d ().,-]*(?:[eE][-+]?\d+)?|inf)"
# What pandas reads as missing, and so what a model was most likely fitted on.
MISSING = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "NULL", "null", "None", "NaN", "nan", "-NaN", "-nan"}
    | {"1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
)
_MISSING_IN_ANY_CASE = {word.casefold() for word in MISSING} - {"none"}
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")

Line = tuple[int, list[Any]]  # Its number in the file, and its cells.
Way = TypeVar("Way")


def read_text(path: Path) -> str:
    """Return a manifest or a list of names."""
    if path.stat().st_size > MOST_TEXT_BYTES:
        raise InputError(f"{path} is past the limit of {MOST_TEXT_BYTES // 2**20} MB. Split it, or give a sample.")
    return path.read_text("utf-8-sig")


def read_table(path: Path, needed: str, known: Iterable[str] = ()) -> list[tuple[int, dict[str, str]]]:
    """Return each row's line number and cells. The header is the first row with the column `needed`.

    Column names come in lower case, or as `needed` and `known` spell them, and no cell has spaces around it.
    """
    with explained(f"{path} cannot be read as a table", "Save it as CSV in UTF-8."):
        text = read_text(path)
        separator, place = find_header(heads_of(text), [needed])[0]
        # Strictly, or a quotation that is never closed would swallow the rows below it.
        lines = text_lines(io.StringIO(text), separator, strict=True)
        rows = [(line, [cell.strip() for cell in cells]) for line, cells in lines]
    spelled = {spelling_key(name): name for name in (*known, needed)}
    written = rows[place][1] if rows else []
    header = [spelled.get(spelling_key(cell), normalize("NFC", cell).casefold()) for cell in written]
    if needed not in header:
        raise InputError(f"{path} has no column called {needed!r}. Add a header row that names it.")
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path} has two columns called {twice[0]!r}. Rename or remove one.")
    for line, cells in rows[place + 1 :]:
        if any(cells[len(header) :]):
            raise InputError(
                f"Line {line} of {path} has more cells than the header. Quote cells that hold a separator."
            )
    return [(line, dict(zip(header, cells))) for line, cells in rows[place + 1 :]]


def table_bytes(lines: Iterable[Iterable[str]]) -> bytes:
    """Return a CSV file that `read_table` reads back to the same cells."""
    text = io.StringIO()
    csv.writer(text).writerows(map(as_text, line) for line in lines)
    return text.getvalue().encode("utf-8", errors="replace")


def csv_bytes(table: Any, header: bool = True) -> bytes:
    """Return a DataFrame as CSV, in which no text passes for a formula."""
    safe = table.assign(**{column: table[column].map(as_text) for column in table if table[column].dtype.kind == "O"})
    return safe.to_csv(index=False, header=header, float_format="%.6g").encode(errors="replace")


def as_text(cell: str) -> str:
    """Keep a spreadsheet from taking a cell for a formula, with a space that our own reader drops."""
    return f" {cell}" if re.match(FORMULA, cell) and not re.fullmatch(HARMLESS, cell) else cell


def is_missing(cell: str) -> bool:
    """Say whether a manifest's cell is left blank in any usual way. `None` may be a grade of a disease."""
    return cell.strip().casefold() in _MISSING_IN_ANY_CASE


def is_number(cell: object) -> bool:
    return bool(_NUMBER.fullmatch(str(cell).strip()))


def filled(cells: Iterable[Any]) -> list[str]:
    """Return the cells that are not empty, as text."""
    return [text for cell in cells if (text := str(cell).strip())]


def text_lines(file: Iterable[str], separator: str, padded: bool = True, strict: bool = False) -> Iterator[Line]:
    """Yield the rows that are not empty. In a `padded` file, the spaces after a separator belong to it."""
    reader = csv.reader(file, delimiter=separator, skipinitialspace=padded, strict=strict)
    ended = 0
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield ended + 1, cells
            ended = reader.line_num
    except csv.Error as error:
        raise csv.Error(f"a quotation mark is out of place in or after line {ended + 1}: {error}") from None


def heads_of(text: str) -> dict[str, list[Line]]:
    """Return the first rows under each separator."""
    heads: dict[str, list[Line]] = {separator: [] for separator in SEPARATORS}
    for separator, head in heads.items():
        with suppress(csv.Error):  # Under the wrong separator, a quotation may never end.
            head.extend(islice(text_lines(io.StringIO(text, newline=""), separator), HEAD_ROWS))
    return heads


def find_header(heads: dict[Way, list[Line]], wanted: Collection[Any] = ()) -> list[tuple[Way, int]]:
    """Of several ways to read a file, return those that fit best, each with the place of its header among its rows.

    The header is the row that names most of the `wanted` columns, or else the first that spans the table.
    """
    keys = {spelling_key(name) for name in wanted}
    marks = {}
    for way, head in heads.items():
        rows = [cells for _, cells in head] or [[]]
        named = [len(keys.intersection(map(spelling_key, cells))) if keys else 0 for cells in rows]
        place = named.index(max(named)) if any(named) else _spanning_place(rows)
        width = len(rows[place])
        # Under the wrong separator the true header falls out, and so fewer rows fit.
        fitting = 0 if any(named) else sum(1 < len(cells) <= width for cells in rows[place:])
        marks[way, place] = (max(named), fitting, len(filled(rows[place])))
    return [found for found, mark in marks.items() if mark == max(marks.values())]


def _spanning_place(rows: Sequence[list[Any]]) -> int:
    # pandas leaves the first column, its index, without a name.
    spans = [len(set(filled(cells[1:]))) + 1 for cells in rows]
    place = next(place for place, span in enumerate(spans) if span >= max(min(2, max(spans)), 0.6 * max(spans)))
    # Names of groups of columns may stand above the columns' own.
    below = rows[place + 1] if place + 1 < len(rows) else []
    grouped = below and spans[place + 1] > spans[place] and len(below) <= len(rows[place])
    return place + 1 if grouped and not any(map(is_number, below)) else place
