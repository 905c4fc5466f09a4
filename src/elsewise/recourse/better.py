"""Asks more of a solver's plans: that they survive a refit, that they stay where the data is, or both."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from elsewise.recourse.cases import Cases
from elsewise.recourse.plausible import Plausible
from elsewise.recourse.robust import Robust
from elsewise.recourse.search.asking import Aim
from elsewise.recourse.solution import Solution, Solver
from elsewise.tables.goals import Goal


@dataclass(eq=False)
class Better:
    """`about` has the keys `robust` and `plausible`, each with plain data if it was asked for and otherwise None."""

    name: str
    about: dict[str, Any]
    solver: Solver

    def solve(self, cases: Cases, seconds: float) -> Solution:
        return self.solver.solve(cases, seconds)


def better_solver(
    inner: Solver, goal: Goal, data: pd.DataFrame, data_cases: Cases, robust: Any, plausible: bool, seed: int = 0
) -> Better:
    """`robust` is None, or what `Robust` takes as labels. All refitting happens here, once."""
    aim: Aim = goal
    solver, about = inner, dict.fromkeys(("robust", "plausible"))
    if robust is not None and robust is not False:
        solver = lasting = Robust(goal, data, robust, solver, data_cases, seed)
        aim, about["robust"] = lasting.aim, lasting.about
    if plausible:
        solver = crowded = Plausible(aim, data, solver, data_cases, seed)
        about["plausible"] = crowded.about
    return Better(inner.name, about, solver)
