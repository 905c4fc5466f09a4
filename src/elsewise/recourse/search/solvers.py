"""The solvers for models that no exact one fits."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from elsewise.core.status import Status
from elsewise.recourse.cases import Cases
from elsewise.recourse.search.asking import Aim, Asking, answered
from elsewise.recourse.search.clock import Clock, Pace
from elsewise.recourse.search.hunting import Effort, Hunt
from elsewise.recourse.search.listing import count_plans, listed
from elsewise.recourse.search.menus import Grid, Menu, landmarks_of
from elsewise.recourse.search.wachter import descended
from elsewise.recourse.solution import Solution

if TYPE_CHECKING:
    from elsewise.tables.goals import Goal

LISTED_AT_ONCE = 5_000  # A case with no more plans than these is not searched, but listed.
LISTED_AT_LAST = 60_000  # And one with no more than these, if the search finds nothing.
CELLS_PER_ROUND, MOST_CASES_PER_ROUND = 2**20, 64


class Search:
    """Local additive models, iterated and checked, for any `aim`. `data_cases` holds a sample of real rows."""

    name = "search"

    def __init__(self, aim: Aim, data_cases: Cases, seed: int = 0, effort: Effort | None = None) -> None:
        self.aim, self.data_cases, self.seed, self.effort = aim, data_cases, seed, effort or Effort()
        self.pace = Pace()

    def solve(self, cases: Cases, seconds: float, starts: np.ndarray | None = None) -> Solution:
        """`starts` (N, S, J) holds plans to begin from. They need be neither valid nor within the actions."""
        count, columns = cases.own.shape
        codes, status = cases.own.copy(), np.full(count, Status.NOT_FOUND, object)
        size = min(max(CELLS_PER_ROUND // (columns * (1000 + 12 * columns) + 1), 1), MOST_CASES_PER_ROUND)
        for first in range(0, count, size):
            places = np.arange(first, min(first + size, count))
            group, clock = cases.take(places), Clock(seconds * len(places))
            given = np.empty((len(places), 0, columns)) if starts is None else starts[places]
            given = np.concatenate([given, self._own_starts(group, clock)], axis=1)
            askers = [self._solved(group, owner, given[owner], clock) for owner in range(len(places))]
            for place, result in zip(places, answered(askers, group, self.aim, clock, self.pace)):
                codes[place], status[place] = result
        return Solution(codes, status)

    def _own_starts(self, cases: Cases, clock: Clock) -> np.ndarray:
        return cases.own[:, None][:, :0]

    @cached_property
    def _landmarks(self) -> list[np.ndarray]:
        return landmarks_of(self.data_cases)

    def _solved(self, cases: Cases, owner: int, starts: np.ndarray, clock: Clock) -> Asking[tuple[np.ndarray, Status]]:
        plans = count_plans(Grid(cases, owner))
        if plans > LISTED_AT_ONCE:
            hunt = Hunt(Menu(cases, owner, self._landmarks), self.data_cases.own, self.effort, clock, self.seed)
            if (plan := (yield from hunt.run(starts))) is not None:
                return plan, Status.FOUND
            if plans > LISTED_AT_LAST or clock.under(0.05):
                return cases.own[owner], Status.TIMEOUT if clock.cut_short else Status.NOT_FOUND
        return (yield from listed(cases, owner, clock))


class Gradient(Search):
    """Wachter's method for a smooth model. The search repairs and shrinks its plans, and adds the categories."""

    name = "gradient"

    def __init__(self, goal: "Goal", data_cases: Cases, seed: int = 0) -> None:
        super().__init__(goal, data_cases, seed)
        self.goal = goal

    def _own_starts(self, cases: Cases, clock: Clock) -> np.ndarray:
        return descended(self.goal, cases, self.data_cases.own, clock, self.seed)
