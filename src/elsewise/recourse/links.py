"""Columns that follow others: a year more of employment is a year more of age."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from elsewise.core.errors import InputError
from elsewise.recourse.clauses import Link
from elsewise.recourse.columns import Column
from elsewise.recourse.levers import Kind, Lever
from elsewise.recourse.ranges import default_step, ends_of, stepped
from elsewise.recourse.terms import Member, Positive, Rule, change_of, counts_by_value, worth_of, worths

_AS_A_RULE = 'Write a rule such as "change(age) >= change(employment)" instead.'


def follower_lever(
    place: int,
    rates: Mapping[int, Fraction],
    levers: Sequence[Lever],
    columns: Sequence[Column],
    bounds: tuple[float | None, float | None],
) -> Lever:
    """Return a follower's lever, with steps that can take what the link adds and a range that leaves room for it."""
    lever, column = levers[place], columns[place]
    if lever.kind is not Kind.NUMBER:
        raise InputError(f"{lever.name!r} is a category, so it cannot follow a link. {_AS_A_RULE}")
    for driver in (levers[driver] for driver in rates):
        if driver.kind is Kind.DERIVED:
            raise InputError(f"{lever.name!r} cannot follow {driver.name!r}, which is derived. Derive it as well.")
        if driver.kind is Kind.UNORDERED and not (driver.levels and counts_by_value(driver)):
            raise InputError(f"{lever.name!r} cannot follow {driver.name!r}, which has no order. Give it in `ordered`.")
    if len(column.seen) < 2:
        return lever
    low, high = ends_of(column, bounds)
    rise = fall = 0.0
    for other, rate in rates.items():
        if (driver := levers[other]).moves:
            span = np.ptp(worth_of(driver, np.array([*columns[other].seen[[0, -1]], driver.low, driver.high])))
            if column.whole and not driver.is_category and (rate * driver.step).denominator * driver.step > span:
                raise InputError(
                    f"{lever.name!r} is a whole number, and no move of {driver.name!r} times {float(rate):g} is. "
                    f'Give the rate as an exact fraction, such as "1/12". Or: {_AS_A_RULE}'
                )
            rise += float(abs(rate) * span) * (driver.rises if rate > 0 else driver.falls)
            fall += float(abs(rate) * span) * (driver.falls if rate > 0 else driver.rises)
    if bounds[0] is None:
        low = max(low - fall, 0) if low >= 0 else low - fall
    if bounds[1] is None:
        high += rise
    step = default_step(column)
    if not column.whole:
        moves = [rate * _unit(levers[driver], columns[driver]) for driver, rate in rates.items()]
        step = exact if (exact := _common_step([_unit(lever, column), *moves])) >= step / 10**4 else step / 100
    return stepped(lever, low, high, step)


@dataclass(frozen=True, eq=False)
class Following:
    """One link, as a way to complete a plan and as a rule."""

    place: int
    rates: Mapping[int, Fraction]
    levers: Sequence[Lever]

    @property
    def text(self) -> str:
        parts = (
            f"{'' if rate == 1 else f'{rate} * '}change({self.levers[driver].name})"
            for driver, rate in self.rates.items()
        )
        return f"change({self.levers[self.place].name}) == {' + '.join(parts)}"

    def link(self) -> Link:
        return Link(self.place, tuple(self.rates), self.follow, self.text)

    def rule(self) -> Rule:
        own_change = gap = change_of(self.place)
        for driver, rate in self.rates.items():
            gap -= change_of(driver) * float(rate)
        half = float(self.levers[self.place].step) / 2
        clauses: list[list[Positive | Member]] = [[Positive(gap * side, False, self.slack, half)] for side in (1, -1)]
        # A cell between two steps must not use its slack to slip to one of them on its own.
        moved = [Positive(change_of(driver) * side, strict=True) for driver in self.rates for side in (1, -1)]
        clauses += [[Positive(own_change * side, False, self.excuse, math.inf), *moved] for side in (1, -1)]
        return Rule(self.text, clauses, (self.place,))

    def follow(self, own: np.ndarray, codes: np.ndarray) -> np.ndarray:
        lever, old, added = self.levers[self.place], own[:, self.place], np.zeros(len(own))
        for place, rate in self.rates.items():
            driver = self.levers[place]
            added += float(rate) * (worth_of(driver, codes[:, place]) - worth_of(driver, own[:, place]))
        stays = lever.held(old) | (np.abs(added) < float(lever.step) / 2)
        return np.where(stays, old, lever.at(lever.multiples(old + added)))

    def slack(self, own: np.ndarray) -> np.ndarray:
        """Return how far the link may be missed: only as far as the steps force, and never by over half a step."""
        follower = self.levers[self.place]
        half = float(follower.step) / 2
        slack = half * _between_steps(follower, own[:, self.place])
        for place, rate in self.rates.items():
            driver = self.levers[place]
            slack += float(abs(rate) * driver.step) / 2 * _between_steps(driver, own[:, place])
            if follower.step < 1 and (rate * driver.step) % follower.step:
                slack += half
        return np.minimum(slack, half)

    def excuse(self, own: np.ndarray) -> np.ndarray:
        return np.where(_between_steps(self.levers[self.place], own[:, self.place]), 0, np.inf)


def _between_steps(lever: Lever, codes: np.ndarray) -> np.ndarray:
    return (lever.at(lever.multiples(codes)) != codes) & ~lever.held(codes)


def _unit(lever: Lever, column: Column) -> Fraction:
    """Return a step that all of a column's changes are multiples of, as far as its data has a last decimal."""
    if lever.is_category:
        return _common_step([Fraction(f"{worth:.12g}") for worth in worths(lever)])
    if len(column.seen) < 2:
        return lever.step
    return _common_step([lever.step, max(column.grain(), default_step(column) / 100)])


def _common_step(steps: Sequence[Fraction]) -> Fraction:
    return Fraction(math.gcd(*(step.numerator for step in steps)), math.lcm(*(step.denominator for step in steps)))
