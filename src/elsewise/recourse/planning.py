"""All that is done for a batch of rows that miss the goal. A planner can be sent to another process."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from elsewise.core.status import Status
from elsewise.recourse.alternatives import further_plans
from elsewise.recourse.better import better_solver
from elsewise.recourse.blockers import Blockers
from elsewise.recourse.cases import Cases
from elsewise.recourse.choosing import choose_solver
from elsewise.recourse.solution import Solver, has_plan
from elsewise.tables.goals import Goal


@dataclass(frozen=True)
class Wishes:
    plans: int
    blockers: bool
    seconds: float


@dataclass(frozen=True, eq=False)
class Planned:
    codes: np.ndarray
    status: np.ndarray
    blockers: list[tuple[str, ...]]
    further_owners: np.ndarray
    further_codes: np.ndarray


class Planner:
    def __init__(
        self, goal: Goal, data: pd.DataFrame, sample: Cases, solver: str, robust: Any, plausible: bool, seed: int
    ) -> None:
        self.goal, self.data, self.sample, self.seed = goal, data, sample, seed
        self.plain, self.why = choose_solver(solver, goal, sample, seed)
        self.solver = better_solver(self.plain, goal, data, sample, robust, plausible, seed)

    def plan(self, cases: Cases, wishes: Wishes) -> Planned:
        solution = self.solver.solve(cases, wishes.seconds)
        lucky = np.flatnonzero(has_plan(solution.status))
        owners, further = further_plans(
            self.solver, cases.take(lucky), solution.codes[lucky], wishes.plans - 1, wishes.seconds
        )
        blockers: list[tuple[str, ...]] = [()] * len(cases)
        stuck = np.flatnonzero((solution.status == Status.INFEASIBLE) | (solution.status == Status.NOT_FOUND))
        if wishes.blockers and len(stuck):
            for place, named in zip(stuck, self._blocking(cases.take(stuck), wishes.seconds)):
                blockers[place] = named
        return Planned(solution.codes, solution.status, blockers, lucky[owners], further)

    def _blocking(self, cases: Cases, seconds: float) -> list[tuple[str, ...]]:
        demands = " and ".join(name for name, about in self.solver.about.items() if about)
        plain = has_plan(self.plain.solve(cases, seconds).status) if demands else np.zeros(len(cases), bool)
        named = iter(self._blockers.of(cases.rows[~plain], seconds) if not plain.all() else ())
        return [(f"the plan must be {demands}",) if has_one else next(named) for has_one in plain]

    @cached_property
    def _blockers(self) -> Blockers:
        return Blockers(self.sample.space, self.data, self.sample.rows, self._quick_solver)

    def _quick_solver(self, sample: Cases) -> Solver:
        return choose_solver("auto" if self.plain.name == "exact" else "search", self.goal, sample, self.seed, True)[0]
