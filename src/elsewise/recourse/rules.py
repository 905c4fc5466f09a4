"""From a rule's syntax tree to clauses of terms. Negations are pushed down to the comparisons on the way."""

import ast
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from elsewise.recourse.expressions import Expression, call_of, literal
from elsewise.recourse.levers import Kind, Lever
from elsewise.recourse.names import categories_of
from elsewise.recourse.terms import MOST_CLAUSES, Member, Positive, Rule, Sum, change_of, counts_by_value, worths

Clauses = list[list[Positive | Member]]
Sign = Callable[[Any, Any], Any]
Cell = tuple[int, bool]  # A lever's place, and whether the row's old value is meant.

lt, le, gt, ge, eq, ne = operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne
_SIGNS: dict[type, Sign] = {ast.Lt: lt, ast.LtE: le, ast.Gt: gt, ast.GtE: ge, ast.Eq: eq, ast.NotEq: ne}
_NEGATED: dict[Sign, Sign] = {lt: ge, le: gt, gt: le, ge: lt, eq: ne, ne: eq}
_MIRRORED: dict[Sign, Sign] = {lt: gt, le: ge, gt: lt, ge: le, eq: eq, ne: ne}


def read_rule(text: str, expression: Expression, levers: Sequence[Lever], places: Mapping[Hashable, int]) -> Rule:
    if not expression.columns:
        raise expression.error("it names no column. Put a column's name in `backticks`, not in quotes.")
    reads = tuple(dict.fromkeys(places[name] for name in expression.columns.values()))
    for lever in (levers[place] for place in reads):
        if lever.is_category and not lever.levels:
            raise expression.error(f"{lever.name!r} holds neither numbers nor categories. Convert it to numbers.")
    return Rule(text, _Reader(expression, levers, places).condition(expression.tree, True), reads)


class _Reader:
    def __init__(self, expression: Expression, levers: Sequence[Lever], places: Mapping[Hashable, int]) -> None:
        self.levers, self.title, self.error = levers, expression.title, expression.error
        self.places = {stand_in: places[name] for stand_in, name in expression.columns.items()}

    def condition(self, node: ast.expr, truth: bool) -> Clauses:
        """Return clauses that hold exactly where the node has this truth value."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return self.condition(node.operand, not truth)
        if isinstance(node, ast.BoolOp):
            parts = [self.condition(value, truth) for value in node.values]
            return self.joined(parts, isinstance(node.op, ast.And) == truth)
        if isinstance(node, ast.Compare):
            pairs = zip([node.left, *node.comparators], node.ops, node.comparators)
            return self.joined([self.comparison(*pair, truth) for pair in pairs], truth)
        if (cell := self.cell(node)) and counts_by_value(self.levers[cell[0]]):
            return _signed(self.sum(node), ne if truth else eq)
        raise self.error("a part of it is no comparison. Use <, <=, ==, !=, >=, > or in.")

    def joined(self, parts: list[Clauses], every: bool) -> Clauses:
        if (sum if every else math.prod)(map(len, parts)) > MOST_CLAUSES:
            raise self.error("it has too many alternatives. Split it into several rules of the form if A then B.")
        if every:
            return [clause for part in parts for clause in part]
        return [[term for clause in choice for term in clause] for choice in itertools.product(*parts)]

    def comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr, truth: bool) -> Clauses:
        if isinstance(op, ast.In | ast.NotIn):
            return self.membership(left, right, isinstance(op, ast.In) == truth)
        if type(op) not in _SIGNS:
            raise self.error("compare with <, <=, ==, !=, >=, > or in.")
        sign = _SIGNS[type(op)] if truth else _NEGATED[_SIGNS[type(op)]]
        if literal(left) is not None:
            left, sign, right = right, _MIRRORED[sign], left
        first, second, value = self.category(left), self.category(right), literal(right)
        if first and value is not None:
            return [[self.against_level(first, sign, value)]]
        if first and second:
            return self.between_categories(first, sign, second)
        if (place := self.argument(left, "change")) is not None and value == 0 and sign in (eq, ne):
            return _signed(change_of(place), sign)  # This much can be said of a category with no order too.
        return _signed(self.sum(left) - self.sum(right), sign)

    def membership(self, left: ast.expr, right: ast.expr, inside: bool) -> Clauses:
        items = right.elts if isinstance(right, ast.List | ast.Tuple | ast.Set) else [right]
        if not items or None in (values := [literal(item) for item in items]):
            raise self.error("`in` needs a list of numbers or of quoted categories, such as ['own', 'rent'].")
        if cell := self.category(left):
            return [[self.member(cell, [self.level(cell, value) for value in values], inside)]]
        total = self.sum(left)
        gaps = [total - Sum(constant=value) for value in sorted({self.sum(item).constant for item in items})]
        if not inside:
            return [clause for gap in gaps for clause in _signed(gap, ne)]
        between: Clauses = [[Positive(below * -1), Positive(above)] for below, above in itertools.pairwise(gaps)]
        return [[Positive(gaps[0])], *between, [Positive(gaps[-1] * -1)]]

    def against_level(self, cell: Cell, sign: Sign, value: Any) -> Member:
        if sign in (eq, ne):
            return self.member(cell, [self.level(cell, value)], sign is eq)
        lever = self.ranked(cell[0])
        table = worths(lever)
        limit = value if counts_by_value(lever) and not isinstance(value, str) else table[self.level(cell, value)]
        return self.member(cell, [code for code in range(len(lever.levels)) if sign(table[code], limit)], True)

    def between_categories(self, first: Cell, sign: Sign, second: Cell) -> Clauses:
        one, other = self.levers[first[0]], self.levers[second[0]]
        if sign not in (eq, ne):
            one, other = self.ranked(first[0]), self.ranked(second[0])
        alike = one.levels == other.levels and counts_by_value(one) == counts_by_value(other)
        if alike or (counts_by_value(one) and counts_by_value(other)):
            return _signed(_worth(first) - _worth(second), sign)
        if sign not in (eq, ne):
            raise self.error(f"{one.name!r} and {other.name!r} have different orders. Give them the same one.")
        twins = [[code for code, twin in enumerate(other.levels) if twin == level] for level in (*one.levels, None)]
        return [
            [self.member(first, [code], False), self.member(second, same, sign is eq)]
            for code, same in enumerate(twins)
        ]

    def sum(self, node: ast.expr) -> Sum:
        if (value := literal(node)) is not None:
            if isinstance(value, str):
                raise self.error(f"{value!r} stands where a number must. Quotes are for categories alone.")
            return Sum(constant=float(value))
        if cell := self.cell(node):
            self.ranked(cell[0])
            return _worth(cell)
        if (place := self.argument(node, "change")) is not None:
            self.ranked(place)
            return change_of(place)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
            return self.sum(node.operand) * (-1 if isinstance(node.op, ast.USub) else 1)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.Div):
            return self.combined(self.sum(node.left), node.op, self.sum(node.right))
        raise self.error("a sum may hold only numbers, columns, old(column), change(column) and + - * /.")

    def combined(self, left: Sum, op: ast.operator, right: Sum) -> Sum:
        if isinstance(op, ast.Add | ast.Sub):
            return left + right if isinstance(op, ast.Add) else left - right
        if isinstance(op, ast.Mult) and (left.is_constant or right.is_constant):
            return right * left.constant if left.is_constant else left * right.constant
        if right.is_constant and not right.constant:
            raise self.error("it divides by zero. Mend the divisor.")
        if right.is_constant:
            return left * (1 / right.constant)
        raise self.error(
            'it multiplies or divides by a column. Write "debt <= 0.4 * income" for "debt / income <= 0.4", '
            "or name a column that is `derived`."
        )

    def argument(self, node: ast.expr, function: str) -> int | None:
        name, arguments = call_of(node)
        lone = name == function and len(arguments) == 1 and isinstance(arguments[0], ast.Name)
        return self.places.get(getattr(arguments[0], "id", "")) if lone else None

    def cell(self, node: ast.expr) -> Cell | None:
        if isinstance(node, ast.Name) and node.id in self.places:
            return self.places[node.id], False
        return None if (place := self.argument(node, "old")) is None else (place, True)

    def category(self, node: ast.expr) -> Cell | None:
        cell = self.cell(node)
        return cell if cell and self.levers[cell[0]].is_category else None

    def ranked(self, place: int) -> Lever:
        lever = self.levers[place]
        if lever.kind is not Kind.ORDERED and not counts_by_value(lever):
            raise self.error(f"{lever.name!r} has no order. Use ==, != or in, or give its order in `ordered`.")
        return lever

    def level(self, cell: Cell, value: Any) -> int:
        lever = self.levers[cell[0]]
        return categories_of(lever.name, lever.levels).place(value, self.title)

    def member(self, cell: Cell, codes: Iterable[int], inside: bool) -> Member:
        everything = frozenset(range(len(self.levers[cell[0]].levels) + 2))
        return Member(cell[0], frozenset(codes) if inside else everything.difference(codes), cell[1])


def _worth(cell: Cell) -> Sum:
    return Sum(old={cell[0]: 1.0}) if cell[1] else Sum(new={cell[0]: 1.0})


def _signed(total: Sum, sign: Sign) -> Clauses:
    """Return clauses for `sign(total, 0)`."""
    if sign is eq:
        return [[Positive(total)], [Positive(total * -1)]]
    if sign is ne:
        return [[Positive(total, strict=True), Positive(total * -1, strict=True)]]
    return [[Positive(total if sign in (gt, ge) else total * -1, strict=sign in (gt, lt))]]
