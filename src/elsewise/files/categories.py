"""Matching the cells of a column to the categories that the data and the model know."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd

from elsewise.core.spelling import spelling_key

TRUTHS = {"true": True, "false": False}
_ANSWERS = {"true": 1, "yes": 1, "y": 1, "t": 1, "false": 0, "no": 0, "n": 0, "f": 0}


class Categories:
    """A cell means the category that is spelt like it; else the only one that nearly is; else it may be missing."""

    def __init__(self, levels: Iterable[Any]) -> None:
        self.levels = [level for level in dict.fromkeys(levels) if not pd.isna(level)]
        self._exact = {str(level): level for level in self.levels}
        self._loose: dict[Any, list[Any]] = defaultdict(list)
        for level in self.levels:
            self._loose[_key(level)].append(level)
        # In a column of truths, yes, 1 and TRUE are one.
        truths = {_ANSWERS.get(key, key): found for key, found in self._loose.items()}
        if set(truths) <= {0, 1} and len(truths) == len(self._loose):
            for word, truth in [*_ANSWERS.items(), (0, 0), (1, 1)]:
                self._loose[word] = truths.get(truth, [])

    def meaning(self, cell: str, missing: Collection[str]) -> Any:
        """Return the category, NaN, or the cell's own text for a category that is not known."""
        if cell in self._exact:
            return self._exact[cell]
        if self.levels and len(near := self._loose.get(_key(cell), [])) == 1:
            return near[0]
        return np.nan if cell.strip() in missing else cell.strip()


def _key(value: Any) -> Any:
    key = spelling_key(value)
    try:
        number = Decimal(key)  # A spreadsheet turns 007 into 7, and pandas 7 into 7.0.
    except InvalidOperation:
        return key
    return number if number.is_finite() else key
