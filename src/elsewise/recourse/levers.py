"""One column as the solvers see it: a number, with the values that it may be moved to."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import StrEnum
from fractions import Fraction
from typing import Any

import numpy as np


class Kind(StrEnum):
    NUMBER = "number"
    ORDERED = "ordered"
    UNORDERED = "unordered"
    DERIVED = "derived"


@dataclass(frozen=True, eq=False)
class Lever:
    """A cell's code is its number, or its category's place in `levels`. A missing cell is NaN.

    A cell may always stay as it is. It may be moved to any multiple of `step` from `low` to `high` that is not
    `barred`. A missing cell and a `special` code stay. A category that the data lacks has the code `len(levels)`.
    """

    name: Hashable
    kind: Kind
    dtype: Any
    low: float
    high: float
    step: Fraction = Fraction(1)
    levels: tuple[Any, ...] = ()
    rises: bool = True
    falls: bool = True
    barred: np.ndarray = field(default_factory=lambda: np.empty(0))  # Sorted; includes `special`.
    special: np.ndarray = field(default_factory=lambda: np.empty(0))
    unknown_moves: bool = False  # Whether a category that the data lacks may be left for one that it has.

    @property
    def moves(self) -> bool:
        """Whether a solver may set it. A derived column only follows others."""
        return (self.rises or self.falls) and self.low <= self.high and self.kind is not Kind.DERIVED

    @property
    def is_category(self) -> bool:
        return bool(self.levels) or self.kind is Kind.UNORDERED

    def held(self, codes: np.ndarray) -> np.ndarray:
        """Return which cells say nothing that a plan could start from. They stay, and no rule binds them."""
        held = ~np.isfinite(codes)
        if self.special.size:
            held |= np.isin(codes, self.special)
        if self.is_category and not self.unknown_moves:
            held |= codes == len(self.levels)
        return held

    def at(self, multiples: Any) -> np.ndarray:
        """Return so many steps. The division comes last, so that three steps of 0.1 are exactly 0.3."""
        return np.asarray(multiples, float) * self.step.numerator / self.step.denominator

    def multiples(self, codes: Any) -> np.ndarray:
        """Return the nearest number of steps."""
        return np.rint(np.asarray(codes, float) * self.step.denominator / self.step.numerator)

    def rounded_up(self, codes: Any) -> np.ndarray:
        nearest = self.multiples(codes)
        return self.at(nearest + (self.at(nearest) < codes))

    def rounded_down(self, codes: Any) -> np.ndarray:
        nearest = self.multiples(codes)
        return self.at(nearest - (self.at(nearest) > codes))

    def values(self) -> np.ndarray:
        """Return every code that it may be moved to."""
        grid = self.at(np.arange(int(self.multiples(self.low)), int(self.multiples(self.high)) + 1))
        return grid[~np.isin(grid, self.barred)]
