"""Rules across columns and derived columns, as the solvers see them. Columns are places in `Space.levers`."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np


@dataclass(frozen=True, eq=False)
class AtLeast:
    """Holds where `weights @ new codes >= floor`.

    `floor` takes the rows' own codes (N, J) and gives one number each. It allows for rounding and for strict signs, and
    is −inf where the comparison counts as true whatever the plan, and +inf where it counts as false.
    A missing code counts as 0 in the sum.
    """

    columns: tuple[int, ...]
    weights: tuple[float, ...]
    floor: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Among:
    """Holds where a category's new code is one that `members` marks.

    `members` takes the rows' own codes (N, J) and gives (N, levels + 2): then come an unknown and a missing category.
    """

    column: int
    members: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Clause:
    """A plan must make at least one of `options` true. One of the user's rules, `rule`, may give several clauses."""

    rule: str
    options: tuple[AtLeast | Among, ...]


class Operation(IntEnum):
    COLUMN = 0
    CONSTANT = 1
    ADD = 2
    SUBTRACT = 3
    MULTIPLY = 4
    DIVIDE = 5
    MIN = 6
    MAX = 7
    ROUND = 8


@dataclass(frozen=True, eq=False)
class Formula:
    """A derived column. It is recomputed where one of its `sources` has changed, and must then be finite.

    `program` is in postfix order. The number beside an operation is the column, the constant, or for ROUND the power of
    ten p in rint(x · p) / p. A formula that is the user's own function has no program.
    """

    column: int
    sources: tuple[int, ...]
    compute: Callable[[np.ndarray], np.ndarray]  # From codes (N, J).
    program: tuple[tuple[Operation, float], ...] | None
    rule: str = ""


@dataclass(frozen=True, eq=False)
class Link:
    """A column that follows others. Clauses with the same `rule` say the same, for the solvers that read those."""

    column: int
    drivers: tuple[int, ...]
    follow: Callable[[np.ndarray, np.ndarray], np.ndarray]  # Its new codes, from the own and the new ones (N, J).
    rule: str
