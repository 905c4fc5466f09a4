"""Clauses and formulas as the kernels take them."""

import numpy as np

from elsewise.recourse.cases import Cases
from elsewise.recourse.clauses import Among, AtLeast, Operation
from elsewise.recourse.exact.kernels.layout import OPTION, STEP
from elsewise.recourse.exact.probing import Unfit
from elsewise.recourse.space import Space


class Rules:
    """A comparison's row in the kernels' `slopes` comes after those of the model's conditions."""

    def __init__(self, space: Space, conditions: int) -> None:
        self.comparisons: list[AtLeast] = []
        self.memberships: list[Among] = []
        listed = [(number, option) for number, clause in enumerate(space.clauses) for option in clause.options]
        self.options, self.members = np.zeros(len(listed), OPTION), 0
        for place, (number, option) in enumerate(listed):
            if isinstance(option, AtLeast):
                self.options[place] = number, conditions + len(self.comparisons), 0, 0
                self.comparisons.append(option)
            else:
                self.options[place] = number, -1, option.column, self.members
                self.memberships.append(option)
                self.members += len(space.levers[option.column].levels) + 2
        self.slopes = np.zeros((len(self.comparisons), len(space.levers)))
        for slopes, comparison in zip(self.slopes, self.comparisons):
            np.add.at(slopes, list(comparison.columns), comparison.weights)

    def needs(self, own: np.ndarray) -> np.ndarray:
        floors = np.array([comparison.floor(own) for comparison in self.comparisons]).reshape(-1, len(own)).T
        return floors - np.nan_to_num(own) @ self.slopes.T

    def marks(self, own: np.ndarray) -> np.ndarray:
        return np.hstack([np.zeros((len(own), 0), bool), *(option.members(own) for option in self.memberships)])


def lay_out_formulas(space: Space, varies: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the derived columns that may change and the steps of their formulas, which are noted in `columns`."""
    steps: list[tuple[float, float, float, float, int, int, int]] = []
    formulas = [formula for formula in space.formulas if varies[formula.column]]
    for formula in formulas:
        if formula.program is None:
            raise Unfit(f"The derived column {space.levers[formula.column].name!r} is computed by a function.")
        columns["source"][list(formula.sources)] = True
        columns["first_step"][formula.column] = len(steps)
        waiting: list[int] = []
        for operation, number in formula.program:
            count = (
                0 if operation in (Operation.COLUMN, Operation.CONSTANT) else 1 if operation is Operation.ROUND else 2
            )
            operands = [waiting.pop() for _ in range(count)] or [0]
            waiting.append(len(steps))
            steps.append((number, 0.0, 0.0, 0.0, operation, operands[-1], operands[0]))
        columns["end_step"][formula.column] = len(steps)
    return np.array([formula.column for formula in formulas], np.int64), np.array(steps, STEP)


def following(cases: Cases) -> np.ndarray:
    """Say for each case and formula whether the derived column may change."""
    moves, formulas = cases.low <= cases.high, cases.space.formulas
    for formula in formulas:
        moves[:, formula.column] = moves[:, formula.sources].any(axis=1) & ~cases.lacking(formula)
    return moves[:, [formula.column for formula in formulas]]
