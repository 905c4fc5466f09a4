"""From terms to the clauses that solvers read."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from elsewise.core.errors import InputError
from elsewise.recourse.clauses import Among, AtLeast, Clause
from elsewise.recourse.levers import Lever
from elsewise.recourse.terms import MOST_CLAUSES, Member, Positive, Rule, Sum, line_of, slots_of, worth_of, worths

# Of the size of a sum's parts: far above float64's rounding, and below one cent in a hundred billion.
_TOLERANCE = 2e-14


def clauses_of(rule: Rule, levers: Sequence[Lever]) -> list[Clause]:
    clauses: list[Clause] = []
    for terms in rule.clauses:
        parts = [_straightened(term, levers, rule) for term in terms]
        _check_count(len(clauses) + math.prod(map(len, parts)), rule)
        for choice in itertools.product(*parts):
            options = [_Option(term, rule, levers).compiled() for part in choice for term in part]
            clauses.append(Clause(rule.text, tuple(options)))
    return clauses


def unbound(rule: Rule, levers: Sequence[Lever], own: np.ndarray) -> np.ndarray:
    """Return the rows that a rule does not bind."""
    held = np.zeros(len(own), bool)
    for place in rule.reads:
        held |= levers[place].held(own[:, place])
    return held


def _straightened(term: Positive | Member, levers: Sequence[Lever], rule: Rule) -> list[list[Positive | Member]]:
    """Solvers add up codes. So a sum over categories such as 6, 12 and 24 months is stated once for each of them."""
    if isinstance(term, Member) or len(term.total.new) < 2:
        return [[term]]
    place = next((place for place in term.total.new if line_of(levers[place]) is None), None)
    if place is None:
        return [[term]]
    others = {other: weight for other, weight in term.total.new.items() if other != place}
    table, clauses = worths(levers[place]), []
    for code, worth in enumerate(table):
        total = Sum(others, term.total.old, term.total.constant + term.total.new[place] * worth)
        elsewhere = Member(place, frozenset(range(len(table))) - {code})
        clauses += [[elsewhere, *rest] for rest in _straightened(replace(term, total=total), levers, rule)]
        _check_count(len(clauses), rule)
    return clauses


def _check_count(count: int, rule: Rule) -> None:
    if count > MOST_CLAUSES:
        raise InputError(f"The rule {rule.text!r} spans too many categories. Split it into simpler rules.")


@dataclass(frozen=True, eq=False)
class _Option:
    term: Positive | Member
    rule: Rule
    levers: Sequence[Lever]

    def compiled(self) -> AtLeast | Among:
        if isinstance(self.term, Member):
            return Among(self.term.column, self.members)
        new = self.term.total.new
        if not new:
            # Old values alone settle it, so the floor is infinite and any column will do.
            return AtLeast((self.rule.reads[0],), (1.0,), self.verdict)
        if len(new) == 1 and self.levers[place := next(iter(new))].is_category:
            return Among(place, self.members)
        return AtLeast(tuple(new), tuple(weight * self.line(place)[0] for place, weight in new.items()), self.floor)

    def members(self, own: np.ndarray) -> np.ndarray:
        if isinstance(self.term, Positive):
            ((place, weight),) = self.term.total.new.items()
            return weight * worths(self.levers[place]) >= self.needed(own)[:, None]
        lever = self.levers[self.term.column]
        marked = np.isin(np.arange(len(lever.levels) + 2), list(self.term.codes))
        members = marked[slots_of(lever, own[:, self.term.column]), None] if self.term.old else marked
        return np.broadcast_to(members | unbound(self.rule, self.levers, own)[:, None], (len(own), len(marked))).copy()

    def floor(self, own: np.ndarray) -> np.ndarray:
        assert isinstance(self.term, Positive)
        return self.needed(own) - sum(weight * self.line(place)[1] for place, weight in self.term.total.new.items())

    def verdict(self, own: np.ndarray) -> np.ndarray:
        return np.where(self.needed(own) <= 0, -np.inf, np.inf)

    def needed(self, own: np.ndarray) -> np.ndarray:
        """Return the least that the weighted new worths must add up to."""
        assert isinstance(self.term, Positive)
        total = self.term.total
        needed, size = np.full(len(own), -total.constant), np.full(len(own), abs(total.constant))
        for place, weight in total.old.items():
            part = weight * worth_of(self.levers[place], own[:, place])
            needed, size = needed - part, size + np.abs(part)
        for place, weight in total.new.items():
            lever = self.levers[place]
            reach = np.abs(worths(lever) if lever.is_category else [lever.low, lever.high, float(lever.step)]).max()
            size += abs(weight) * np.maximum(reach, np.abs(worth_of(lever, own[:, place])))
        margin = np.maximum(_TOLERANCE * size, 1e-300)
        needed += margin if self.term.strict else -margin
        if self.term.slack:
            needed -= self.term.slack(own)
        return np.where(unbound(self.rule, self.levers, own), -np.inf, needed)

    def line(self, place: int) -> tuple[float, float]:
        line = line_of(self.levers[place])
        assert line is not None
        return line
