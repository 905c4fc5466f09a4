"""What it costs to move one column."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Scale:
    """A move costs the distance that it covers on a scale, which is linear between `knots` and flat beyond them.

    If `logarithmic`, the scale is a percentile Q: a rise costs ln[(1 − Q) / (1 − Q')], and a fall ln[Q / Q'].
    """

    knots: np.ndarray
    heights: np.ndarray
    logarithmic: bool = False
    weight: float = 1.0

    def __call__(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        before, after = np.interp(old, self.knots, self.heights), np.interp(new, self.knots, self.heights)
        if not self.logarithmic:
            return self.weight * np.abs(after - before)
        return self.weight * np.log(np.where(new > old, (1 - before) / (1 - after), before / after))


@dataclass(frozen=True, eq=False)
class Rate:
    """A move costs so much for each unit."""

    per_unit: float

    def __call__(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return self.per_unit * np.abs(new - old)


@dataclass(frozen=True, eq=False)
class Entry:
    """A move costs a fee that depends on the new category alone."""

    fees: np.ndarray

    def __call__(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return self.fees[new.astype(np.intp)]


# Each takes the old and the new codes of cells that changed. Any other function stands for the user's own cost.
Tariff = Scale | Rate | Entry | Callable[[np.ndarray, np.ndarray], np.ndarray]
