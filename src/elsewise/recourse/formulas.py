"""Two ways to work out a derived column from codes: a written formula, and the user's own function."""

import ast
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from elsewise.core.errors import InputError, explained
from elsewise.recourse.clauses import Operation
from elsewise.recourse.coding import cells, codes_of
from elsewise.recourse.expressions import Expression, call_of, literal
from elsewise.recourse.levers import Kind, Lever
from elsewise.recourse.terms import counts_by_value, line_of

Program = tuple[tuple[Operation, float], ...]

_SIGNS = {ast.Add: Operation.ADD, ast.Sub: Operation.SUBTRACT, ast.Mult: Operation.MULTIPLY, ast.Div: Operation.DIVIDE}
_OF_TWO: dict[Operation, Any] = {
    Operation.ADD: np.add,
    Operation.SUBTRACT: np.subtract,
    Operation.MULTIPLY: np.multiply,
    Operation.DIVIDE: np.divide,
    Operation.MIN: np.minimum,
    Operation.MAX: np.maximum,
}


def run(program: Program, codes: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    """Return a program's result. It may carry on from a value, `start`."""
    stack: list[Any] = [start]
    with np.errstate(all="ignore"):
        for operation, number in program:
            if operation is Operation.COLUMN:
                stack.append(codes[:, int(number)])
            elif operation is Operation.CONSTANT:
                stack.append(number)
            elif operation is Operation.ROUND:
                stack.append(np.rint(stack.pop() * number) / number)
            else:
                stack[-2:] = [_OF_TWO[operation](*stack[-2:])]
    return stack[-1]


def program_of(expression: Expression, levers: Sequence[Lever], places: Mapping[Hashable, int]) -> Program:
    def steps(node: ast.expr) -> Program:
        name, arguments = call_of(node)
        if isinstance(value := literal(node), int | float):
            return ((Operation.CONSTANT, float(value)),)
        if isinstance(node, ast.Name) and node.id in expression.columns:
            return column(places[expression.columns[node.id]])
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return (*steps(node.operand), *applying(Operation.MULTIPLY, -1))
        if isinstance(node, ast.BinOp) and type(node.op) in _SIGNS:
            return (*steps(node.left), *steps(node.right), (_SIGNS[type(node.op)], 0.0))
        if name in ("min", "max") and len(arguments) > 1:
            rest = (step for each in arguments[1:] for step in (*steps(each), (Operation[name.upper()], 0.0)))
            return (*steps(arguments[0]), *rest)
        decimals = literal(arguments[1]) if len(arguments) == 2 else 0
        if name == "round" and len(arguments) in (1, 2) and isinstance(decimals, int) and abs(decimals) <= 15:
            return (*steps(arguments[0]), (Operation.ROUND, 10.0**decimals))
        raise expression.error("use numbers, columns, + - * /, min, max and round, or else give a Python function.")

    def column(place: int) -> Program:
        lever, code = levers[place], ((Operation.COLUMN, float(place)),)
        if not lever.is_category:
            return code
        if not (lever.levels and (lever.kind is Kind.ORDERED or counts_by_value(lever)) and (line := line_of(lever))):
            raise expression.error(f"{lever.name!r} is a category, and no evenly spaced one. Give a Python function.")
        return (*code, *applying(Operation.MULTIPLY, line[0]), *applying(Operation.ADD, line[1]))

    if not expression.columns:
        raise expression.error("it names no column. For a column that never changes, use `frozen`.")
    return steps(expression.tree)


def applying(operation: Operation, constant: float) -> Program:
    return (Operation.CONSTANT, float(constant)), (operation, 0.0)


@dataclass(frozen=True, eq=False)
class OwnFormula:
    """The user's function of a frame, on codes. Its result goes through `rounding`."""

    function: Callable[[pd.DataFrame], Any]
    lever: Lever
    sources: Mapping[int, Lever]
    rounding: Program = ()

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        # The cell behind an unknown category is not to be had from its code.
        known = np.ones(len(codes), bool)
        for place, source in self.sources.items():
            if source.is_category:
                known &= codes[:, place] != len(source.levels)
        result = np.full(len(codes), np.nan)
        if known.any():
            frame = pd.concat([cells(source, codes[known, place]) for place, source in self.sources.items()], axis=1)
            result[known] = codes_of(self.lever, _called(self.function, frame, self.lever.name))
        if self.lever.is_category:
            result[np.isin(result, [*self.lever.barred, len(self.lever.levels)])] = np.nan
        return run(self.rounding, codes, result)


def sources_of(function: Callable[[pd.DataFrame], Any], name: Hashable, sample: pd.DataFrame) -> list[Hashable]:
    """Return the columns without which a function fails or gives something else."""
    needed = sample.loc[:, [column != name for column in sample.columns]].reset_index(drop=True)
    due = _called(function, needed, name)
    for column in list(needed.columns):
        fewer = needed.loc[:, [other != column for other in needed.columns]]
        try:
            if _called(function, fewer, name).equals(due):
                needed = fewer
        except InputError:
            continue
    if needed.columns.empty:
        raise InputError(f"The function for {name!r} reads no column. For a column that never changes, use `frozen`.")
    return list(needed.columns)


def _called(function: Callable[[pd.DataFrame], Any], frame: pd.DataFrame, name: Hashable) -> pd.Series:
    cure = "It must take a DataFrame of the other columns and return one value for each row."
    with explained(f"The function for {name!r} failed", cure), np.errstate(all="ignore"):
        return pd.Series(function(frame.copy()), index=frame.index)
