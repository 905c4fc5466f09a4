"""Choosing a solver from the model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elsewise.core.errors import InputError
from elsewise.core.status import Status
from elsewise.recourse.cases import Cases
from elsewise.recourse.exact.probing import Unfit
from elsewise.recourse.search.solvers import Gradient, Search
from elsewise.recourse.solution import Solution, Solver
from elsewise.tables.goals import Goal

SOLVERS = ("auto", "exact", "gradient", "search")
# The rest of a row's time is kept for the search, in case the exact solver has no plan by then.
EXACT_SHARE = 0.85


@dataclass(eq=False)
class Backed:
    """The exact solver, and the search for the rows that it leaves open."""

    exact: Solver
    goal: Goal
    data_cases: Cases
    seed: int
    name = "exact"

    @cached_property
    def _search(self) -> Search:
        return Search(self.goal, self.data_cases, self.seed)

    def solve(self, cases: Cases, seconds: float) -> Solution:
        solution = self.exact.solve(cases, EXACT_SHARE * seconds)
        for status, share in ((Status.NOT_FOUND, 1.0), (Status.TIMEOUT, 1 - EXACT_SHARE)):
            if len(left := np.flatnonzero(solution.status == status)):
                found = self._search.solve(cases.take(left), share * seconds)
                solution.codes[left] = found.codes
                solution.status[left] = np.where(found.status == Status.NOT_FOUND, solution.status[left], found.status)
        return solution


def choose_solver(wanted: str, goal: Goal, data_cases: Cases, seed: int, any_plan: bool = False) -> tuple[Solver, str]:
    """Return a solver for the space of `data_cases`, and why. With `any_plan` it need not look for a cheap one."""
    why = f"The solver {wanted!r} was asked for."
    if wanted in ("auto", "exact"):
        try:
            return Backed(_exact(goal, data_cases, any_plan), goal, data_cases, seed), goal.why
        except Unfit as reason:
            why = str(reason)
        if wanted == "exact":
            raise InputError(f"The exact solver does not fit. {why} Leave the choice of solver to us.")
    if wanted == "gradient" and not goal.model.differentiable:
        raise InputError(f"The gradient solver needs a smooth model, not {goal.model.description}. Use search.")
    # A gradient from finite differences doubles the search's time, and makes its plans no cheaper.
    if wanted == "gradient" or (wanted == "auto" and goal.model.differentiable and goal.model.has_autograd):
        return Gradient(goal, data_cases, seed), f"{why} The model is smooth, so its gradient leads the search."
    return Search(goal, data_cases, seed), why


def _exact(goal: Goal, data_cases: Cases, any_plan: bool) -> Solver:
    if goal.model.structure is None or goal.conditions is None:
        raise Unfit(goal.why)
    # Only now, because numba takes a third of a second to import.
    from elsewise.recourse.exact.solver import Exact

    return Exact(goal, data_cases.space, any_plan)
