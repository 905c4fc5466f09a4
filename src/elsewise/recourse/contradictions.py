"""Whether any row within the data's ranges could have a plan that satisfies all rules: a small integer program."""

import math
from collections.abc import Sequence

import numpy as np

from elsewise.core.errors import InputError, listing
from elsewise.recourse.columns import Column
from elsewise.recourse.levers import Kind
from elsewise.recourse.space import Space
from elsewise.recourse.terms import Member, Positive, Rule, worths

Line = dict[int, float]  # A weight for each of some variables.
_INFEASIBLE = 2  # A status of scipy's milp. Any doubt, such as a time-out, counts for the rules.
_SECONDS = 1.0


def check_together(rules: Sequence[Rule], space: Space, columns: Sequence[Column]) -> None:
    """Refuse rules that cannot hold together, and name a smallest set of them."""
    if _possible(rules, space, columns):
        return
    needed = list(rules)
    for rule in rules:
        if not _possible(others := [other for other in needed if other is not rule], space, columns):
            needed = others
    texts = [repr(rule.text) for rule in needed]
    named = dict.fromkeys(repr(space.levers[place].name) for rule in needed for place in rule.reads)
    cause = f"The rules {listing(texts)} contradict each other" if texts[1:] else f"No plan can satisfy {texts[0]}"
    raise InputError(
        f"{cause}, given the ranges and the other actions for {listing(named)}. "
        "Mend or remove a rule, or let those columns move further."
    )


def _possible(rules: Sequence[Rule], space: Space, columns: Sequence[Column]) -> bool:
    problem = _Problem(space, columns)
    for terms in (terms for rule in rules for terms in rule.clauses):
        if not any(isinstance(term, Positive) and term.most_slack == math.inf for term in terms):
            problem.add_clause([problem.inequality(term) for term in terms])
    if space.most_changes is not None:
        problem.rows.append((dict.fromkeys(problem.stays, 1.0), len(problem.stays) - space.most_changes))
    return not problem.ranges or problem.solvable()


class _Problem:
    """Variables for each column's old and new value, and rows of the form line ≥ floor."""

    def __init__(self, space: Space, columns: Sequence[Column]) -> None:
        self.space, self.columns = space, columns
        self.ranges: list[tuple[float, float, bool]] = []
        self.rows: list[tuple[Line, float]] = []
        self.stays: list[int] = []
        self.cells: dict[int, tuple[list[int], list[int]]] = {}

    def variable(self, low: float = 0, high: float = 1, whole: bool = True) -> int:
        self.ranges.append((low, high, whole))
        return len(self.ranges) - 1

    def add_clause(self, options: list[tuple[Line, float]]) -> None:
        if len(options) == 1:
            self.rows += options
            return
        switches = [self.variable() for _ in options]
        self.rows.append((dict.fromkeys(switches, 1.0), 1))
        for switch, (line, floor) in zip(switches, options):
            self.add_if(switch, line, floor)

    def add_if(self, switch: int, line: Line, floor: float) -> None:
        least = sum(min(weight * end for end in self.ranges[variable][:2]) for variable, weight in line.items())
        if least < floor:
            self.rows.append((line | {switch: least - floor}, least))

    def inequality(self, term: Positive | Member) -> tuple[Line, float]:
        if isinstance(term, Member):
            switches = self.cell(term.column)[not term.old]
            return {switch: 1.0 for code, switch in enumerate(switches) if code in term.codes}, 1
        line: Line = {}
        smallest = []
        for is_new, weights in enumerate((term.total.old, term.total.new)):
            for place, weight in weights.items():
                lever = self.space.levers[place]
                smallest.append(abs(weight) * float(lever.step) or math.inf)
                for variable, worth in zip(self.cell(place)[is_new], worths(lever) if lever.is_category else [1.0]):
                    line[variable] = line.get(variable, 0) + weight * worth
        margin = min(1.0, *smallest, math.inf) / 100 * term.strict
        return line, margin - term.total.constant - term.most_slack

    def cell(self, place: int) -> tuple[list[int], list[int]]:
        """Return the old and the new variables: one for a number, and a switch for each level of a category."""
        if place not in self.cells:
            lever, old = self.space.levers[place], self.value(place)
            self.cells[place] = old, self.value(place) if lever.moves or lever.kind is Kind.DERIVED else old
            if lever.moves:
                self.tie(place)
        return self.cells[place]

    def value(self, place: int) -> list[int]:
        lever, column = self.space.levers[place], self.columns[place]
        if lever.is_category:
            switches = [self.variable() for _ in range(max(1, len(lever.levels) - len(lever.special)))]
            self.rows += [(dict.fromkeys(switches, float(side)), side) for side in (1, -1)]
            return switches
        ends = [*column.seen[:1], *column.seen[-1:], *([lever.low, lever.high] if lever.low <= lever.high else [])]
        low, high = min(ends, default=0), max(ends, default=0)
        if lever.kind is Kind.DERIVED:  # Its formula is left out, so it may be nearly anything.
            return [self.variable(-1e3 * (1 + abs(low) + abs(high)), 1e3 * (1 + abs(low) + abs(high)), False)]
        return [self.variable(low, high, column.whole and lever.step.denominator == 1)]

    def tie(self, place: int) -> None:
        """Say that a cell stays, or moves within its range and direction."""
        lever, stay, move = self.space.levers[place], self.variable(), self.variable()
        old, new = (
            {variable: float(code) if lever.is_category else 1.0 for code, variable in enumerate(variables)}
            for variables in self.cells[place]
        )
        rise = new | _negated(old)
        self.rows.append(({stay: 1.0, move: 1.0}, 1))
        self.add_if(move, new, lever.low)
        self.add_if(move, _negated(new), -lever.high)
        for line, may_be_negative in ((rise, lever.falls), (_negated(rise), lever.rises)):
            if may_be_negative:
                self.add_if(stay, line, 0)
            else:
                self.rows.append((line, 0))
        if place not in self.space.followers:
            self.stays.append(stay)

    def solvable(self) -> bool:
        from scipy.optimize import Bounds, LinearConstraint, milp
        from scipy.sparse import dok_array

        matrix = dok_array((len(self.rows) + 1, len(self.ranges)))
        for row, (line, _) in enumerate(self.rows):
            for variable, weight in line.items():
                matrix[row, variable] = weight
        low, high, whole = np.array(self.ranges, float).T
        if max(-low.min(), high.max()) > 1e9:  # Past this, the solver's "infeasible" is no proof.
            return True
        rows = LinearConstraint(matrix.tocsr(), [*(floor for _, floor in self.rows), 0], np.inf)
        result = milp(
            np.zeros(len(low)),
            constraints=rows,
            integrality=whole,
            bounds=Bounds(low, high),
            options={"time_limit": _SECONDS},
        )
        return bool(result.status != _INFEASIBLE)


def _negated(line: Line) -> Line:
    return {variable: -weight for variable, weight in line.items()}
