"""The rows of an xlsx file's sheets."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from elsewise.files.tables import HEAD_ROWS, Line, filled


def sheet_heads(path: Path) -> dict[str, list[Line]]:
    """Return the first rows of each sheet that is not hidden."""
    with _opened(path, computed=False) as book:
        shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        return {sheet.title: list(islice(_filled_lines(_results(path, sheet)), HEAD_ROWS)) for sheet in shown}


def sheet_looks(path: Path, title: str, line: int) -> tuple[list[str], int]:
    """Return the number formats in one line, such as that of a date, and how many rows the sheet claims to have."""
    with _opened(path, computed=True) as book:
        claimed = book[title].max_row or 0
        cells = next(islice(_rows(book[title]), line - 1, None), ())
        return [cell.number_format or "General" for cell in cells], claimed


def sheet_lines(path: Path, title: str) -> Iterator[Line]:
    """Yield the rows that are not empty. A formula gives its result, or its text if none was stored."""
    with _opened(path, computed=False) as book:
        yield from _filled_lines(_results(path, book[title]))


def _results(path: Path, sheet: Any) -> Iterator[list[Any]]:
    # openpyxl reads either formulas or results, and a formula without a result would pass for an empty cell.
    with ExitStack() as books:
        results = None
        for place, cells in enumerate(_rows(sheet)):
            values = [cell.value for cell in cells]
            if formulas := [column for column, cell in enumerate(cells) if cell.data_type == "f"]:
                results = results or enumerate(_rows(books.enter_context(_opened(path, computed=True))[sheet.title]))
                stored = next(row for number, row in results if number == place)
                for column in formulas:
                    if stored[column].value is not None or stored[column].data_type == "str":
                        values[column] = stored[column].value
                    else:
                        values[column] = getattr(values[column], "text", values[column])
            yield values


def _filled_lines(rows: Iterator[list[Any]]) -> Iterator[Line]:
    for line, values in enumerate(rows, 1):
        cells = ["" if value is None else value for value in values]
        while cells and not filled(cells[-1:]):
            cells.pop()
        if cells:
            yield line, cells


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some programs state a wrong size, at which openpyxl would cut the table off.
    return sheet.iter_rows()


@contextmanager
def _opened(path: Path, computed: bool) -> Iterator[Any]:
    with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which do not concern us.
        book = openpyxl.load_workbook(path, read_only=True, data_only=computed, keep_links=False)
    with closing(book):
        yield book
