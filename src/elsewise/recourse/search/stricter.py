"""A solver for an aim that asks more than the goal, which begins from the plans for the goal alone."""

import time

import numpy as np

from elsewise.core.status import Status
from elsewise.recourse.cases import Cases
from elsewise.recourse.search.menus import Grid
from elsewise.recourse.search.solvers import Search
from elsewise.recourse.solution import Solution, Solver, has_plan

FURTHER = np.array([1, 1.1, 1.25, 1.5, 2, 3])[:, None]


class Stricter:
    """A plan of `inner` that meets the search's aim stands. Only `inner` can call a case `infeasible`."""

    def __init__(self, inner: Solver, search: Search) -> None:
        self.inner, self.search, self.name = inner, search, inner.name

    def solve(self, cases: Cases, seconds: float) -> Solution:
        start = time.perf_counter()
        plain = self.inner.solve(cases, seconds / 2)
        codes, status = plain.codes.copy(), plain.status.astype(object)
        waiting = has_plan(status)
        if len(planned := np.flatnonzero(waiting)):
            waiting[planned] = ~self.search.aim.met(cases.frame(planned, codes[planned]))
        if len(places := np.flatnonzero(waiting)):
            left = max(seconds - (time.perf_counter() - start) / len(cases), 0)
            own, plans = cases.own[places, None], codes[places, None]
            # Going further the same way is often enough.
            starts = own + (plans - own) * np.where(Grid(cases, places).scaled, FURTHER, 1)
            better = self.search.solve(cases.take(places), left, starts)
            codes[places], status[places] = better.codes, better.status
            status[waiting & (status == Status.OPTIMAL)] = Status.FOUND
            status[waiting & (status == Status.INFEASIBLE)] = Status.NOT_FOUND
        return Solution(codes, status)
