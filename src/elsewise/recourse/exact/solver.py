"""The exact solver: it runs the kernels against the clock, and has the user's model confirm what they find."""

import time
from dataclasses import dataclass, replace

import numpy as np

from elsewise.core.status import Status
from elsewise.recourse.cases import Cases
from elsewise.recourse.exact.compiled import advance, announced
from elsewise.recourse.exact.kernels.layout import Outcome
from elsewise.recourse.exact.problem import Problem
from elsewise.recourse.exact.rules import following
from elsewise.recourse.solution import Solution
from elsewise.recourse.space import Space
from elsewise.tables.goals import Goal

# About two milliseconds between looks at the clock.
EFFORT = 200_000
MOST_VALUES_AT_ONCE = 2**21
MOST_RETRIES = 4
# Just past a tie, and beyond the rounding of the kernels' bounds.
NUDGE = 1e-11
FAR = 1e100


@dataclass(eq=False)
class _Results:
    codes: np.ndarray
    slack: np.ndarray
    outcomes: np.ndarray

    @property
    def found(self) -> np.ndarray:
        return ~np.isnan(self.slack[:, 0])

    def put(self, places: np.ndarray, other: "_Results", chosen: np.ndarray | slice = slice(None)) -> None:
        self.codes[places], self.slack[places] = other.codes[chosen], other.slack[chosen]
        self.outcomes[places] = other.outcomes[chosen]


class Exact:
    """Raises `Unfit` for a model or actions that it cannot see through. A row that it cannot read is `not_found`."""

    name = "exact"

    def __init__(self, goal: Goal, space: Space, any_plan: bool = False) -> None:
        assert goal.model.structure is not None and goal.conditions is not None
        self.goal, self.any_plan = goal, any_plan
        conditions = goal.conditions
        # A goal that is out of reach has an infinite floor, with which the kernels cannot reckon.
        finite = np.clip(conditions.floors, -FAR, FAR)
        self.problem = Problem(goal.model.structure, replace(conditions, floors=finite), space)

    def solve(self, cases: Cases, seconds: float) -> Solution:
        """The model's arithmetic decides ties. They first count as met, and are ruled out once it has refused one."""
        tolerance = self.problem.tolerance + NUDGE / 10
        codes, status = cases.own.copy(), np.full(len(cases), Status.NOT_FOUND, object)
        margins, left = np.tile(-tolerance, (len(cases), 1)), np.full(len(cases), float(seconds))
        waiting = np.flatnonzero(~self._unreadable(cases))
        for attempt in range(MOST_RETRIES + 1):
            if not len(waiting):
                break
            asked, clock = cases.take(waiting), left[waiting]
            results = self._cheapest(asked, margins[waiting], clock)
            left[waiting], closed = clock, results.outcomes == Outcome.CLOSED
            status[waiting[~results.found & closed]] = Status.INFEASIBLE
            status[waiting[~results.found & (results.outcomes == Outcome.STOPPED)]] = Status.TIMEOUT
            found = np.flatnonzero(results.found)
            plans = asked.completed(found, results.codes[found])
            allowed = asked.allows(found, plans)
            good = allowed.copy()
            if good.any():
                good[good] = self.goal.met(asked.frame(found[good], plans[good]))
            codes[waiting[found[good]]] = plans[good]
            status[waiting[found[good]]] = Status.FOUND
            status[waiting[found[good & closed[found]]]] = Status.OPTIMAL

            # A plan that is refused though it is no tie shows that we misread this row, which is left to the search.
            refused = found[allowed & ~good]
            waiting = waiting[refused]
            reached = margins[waiting] + results.slack[refused]
            tied = (reached <= tolerance) | self.problem.conditions.joint
            # Of several ties at once, blame those that the model decides against the goal.
            lost = tied & self.problem.conditions.strict
            tied = np.where(lost.any(axis=1, keepdims=True) & (not self.problem.conditions.joint), lost, tied)
            beyond = np.where(attempt + 1 < MOST_RETRIES, reached + NUDGE, tolerance + NUDGE)
            beyond = margins[waiting] + tolerance if self.problem.conditions.joint else beyond
            margins[waiting] = np.where(tied, beyond, margins[waiting])
            waiting = waiting[tied.any(axis=1)]
        return Solution(codes, status)

    def _unreadable(self, cases: Cases) -> np.ndarray:
        """Say which rows have a derived cell that is no number, as after a division by zero, but could become one."""
        derived = [formula.column for formula in cases.space.formulas]
        return (following(cases) & np.isnan(cases.own[:, derived])).any(axis=1)

    def _cheapest(self, cases: Cases, margins: np.ndarray, left: np.ndarray) -> _Results:
        """Where a plan costs its dearest change, find the least cap on that, and then the cheapest plan in all."""
        count = len(cases)
        best = self._run(
            cases, np.arange(count), margins, np.full(count, np.inf), left, cases.space.largest or self.any_plan
        )
        if not cases.space.largest:
            return best
        low, high, found = np.zeros(count), np.zeros(count), np.flatnonzero(best.found)
        high[found], proved = cases.cost(found, best.codes[found]), best.found
        waiting, turn = found, 0
        while len(waiting := waiting[low[waiting] < high[waiting] * (1 - 1e-8)]):
            # Every third try is just under the best so far, which ends the halving early where values are few.
            turn, caps = turn + 1, (low + high) / 2 if (turn + 1) % 3 else high * (1 - 1e-8)
            tried = self._run(cases, waiting, margins, caps, left, True)
            better, closed = waiting[tried.found], tried.outcomes == Outcome.CLOSED
            best.put(better, tried, tried.found)
            high[better] = np.minimum(cases.cost(better, tried.codes[tried.found]), caps[better])
            low[waiting[~tried.found]] = caps[waiting[~tried.found]]
            proved[waiting[~tried.found & ~closed]] = False
            waiting = waiting[tried.found | closed]
        tidied = self._run(cases, found, margins, high * (1 + 1e-10), left, False)
        best.put(found[tidied.found], tidied, tidied.found)
        best.outcomes[found] = np.where(proved[found], Outcome.CLOSED, Outcome.STOPPED)
        return best

    def _run(
        self,
        cases: Cases,
        chosen: np.ndarray,
        margins: np.ndarray,
        caps: np.ndarray,
        left: np.ndarray,
        first_only: bool,
    ) -> _Results:
        """Search for the chosen cases, and take the time that each has used from `left`."""
        problem = self.problem
        results = _Results(cases.own[chosen], margins[chosen], np.zeros(len(chosen), np.int64))
        each = len(problem.forest.tests) + sum(len(lever.levels) + 4 for lever in cases.space.levers)
        at_once = 1 if problem.row_by_row else max(MOST_VALUES_AT_ONCE // each, 1)
        for start in range(0, len(chosen), at_once):
            places = chosen[start : start + at_once]
            work, rows = problem.translated(cases.take(places), margins[places], caps[places])
            state = work.state[0]
            state["first_only"] = first_only
            # With no effort this only loads or compiles the kernels, which is no row's time.
            with announced():
                advance(work, rows, 0)
            while (row := state["row"]) < len(places):
                began = time.monotonic()
                advance(work, rows, EFFORT)
                if state["row"] == row:
                    left[places[row]] -= time.monotonic() - began
                    state["give_up"] |= left[places[row]] <= 0
            codes = np.where(rows.plans == rows.own, cases.own[places], rows.plans)
            results.put(np.arange(start, start + len(places)), _Results(codes, rows.slack, rows.outcomes))
        return results
