"""What every solver takes and gives."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from elsewise.core.status import Status

if TYPE_CHECKING:
    from elsewise.recourse.cases import Cases


@dataclass(frozen=True, eq=False)
class Solution:
    """A plan's codes (N, J) and a `Status` (N,) for each case. A case with no plan has its own codes."""

    codes: np.ndarray
    status: np.ndarray


class Solver(Protocol):
    """It is given only cases that miss the goal, and returns only plans that it has confirmed on the user's model."""

    name: str

    def solve(self, cases: "Cases", seconds: float) -> Solution:
        """Spend at most `seconds` for each case."""
        ...


def has_plan(status: np.ndarray) -> np.ndarray:
    return (status == Status.OPTIMAL) | (status == Status.FOUND)
