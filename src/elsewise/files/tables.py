"""Small text tables as people save them: any usual separator, empty rows, a title above the header."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from elsewise.core.errors import InputError, explained

SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"[-+][\d.,]+([eE][-+]?\d+)?")


def read_table(path: Path, needed: str) -> list[tuple[int, dict[str, str]]]:
    """Return each row's line number and cells. The header is the first row with the column `needed`.

    Column names come in lower case, and no cell has spaces around it.
    """
    with explained(f"{path} cannot be read as a table", "Save it as CSV in UTF-8."):
        text = path.read_text("utf-8-sig")
        readings = [_rows(text, separator) for separator in SEPARATORS]
    headed = [(rows, place) for rows in readings if (place := _header_place(rows, needed)) is not None]
    if not headed:
        raise InputError(f"{path} has no column called {needed!r}. Add a header row that names it.")
    rows, place = max(headed, key=lambda found: len(found[0][found[1]][1]))
    header = [cell.casefold() for cell in rows[place][1]]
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


def as_text(cell: str) -> str:
    """Keep a spreadsheet from taking a cell for a formula, with a space that our own reader drops."""
    return f" {cell}" if cell.startswith(tuple("=+-@\t\r")) and not _NUMBER.fullmatch(cell) else cell


def _rows(text: str, separator: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [(line, cells) for line, cells in rows if any(cells)]


def _header_place(rows: list[tuple[int, list[str]]], needed: str) -> int | None:
    return next((place for place, (_, cells) in enumerate(rows) if needed in map(str.casefold, cells)), None)
