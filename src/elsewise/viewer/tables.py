"""Tables that are read in the background, so that the first rows of a large workbook show at once."""

import threading
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from elsewise.core.errors import InputError
from elsewise.core.limits import MOST_CELLS_PER_TABLE
from elsewise.files.frames import cell_texts
from elsewise.files.sheets import open_sheet

_CELLS_PER_CHUNK = 50_000
_SECONDS_FOR_FIRST_ROWS = 2


class GrowingTable:
    """`wanted` names some of its columns. Cells stay as they are written."""

    def __init__(self, path: Path, wanted: Collection[str]) -> None:
        self._path, self._wanted = path, wanted
        self._chunks: list[pd.DataFrame] = []
        self._fault: InputError | None = None
        self._begun = threading.Event()
        self.is_whole = False

    def read(self) -> None:
        try:
            sheet, count = open_sheet(self._path, self._wanted), 0
            for cells, _ in sheet.chunks(_CELLS_PER_CHUNK // len(sheet.names) + 1):
                if (count := count + cells.size) > MOST_CELLS_PER_TABLE:
                    raise InputError(f"{self._path} has over {MOST_CELLS_PER_TABLE:,} cells. View fewer rows.")
                self._chunks.append(cells)
                self._begun.set()
        except InputError as error:
            self._fault = error
        finally:
            self.is_whole = True
            self._begun.set()

    def chunks(self, wait: bool = False) -> list[pd.DataFrame]:
        """Return what has been read so far."""
        self._begun.wait(_SECONDS_FOR_FIRST_ROWS if wait else 0)
        if self._fault:
            raise InputError(str(self._fault))
        return self._chunks[:]


def as_words(cells: pd.Series) -> pd.Series:
    """Return cells as text, without the space that keeps a spreadsheet from taking one for a formula."""
    return cell_texts(cells).str.strip()


def as_numbers(words: pd.Series) -> pd.Series:
    """Read numbers as we write them: with either decimal mark, and none between the thousands."""
    return words.str.replace(",", ".").replace("", None).astype("float64[pyarrow]").astype(float)
