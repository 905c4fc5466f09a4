"""Where a column may move: its range and its step."""

import math
from dataclasses import replace
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from elsewise.core.errors import InputError
from elsewise.recourse.actions import Actions
from elsewise.recourse.coding import narrow_float, plain_dtype
from elsewise.recourse.columns import Column, are_numbers
from elsewise.recourse.levers import Kind, Lever
from elsewise.recourse.names import categories_of

_STEPS_IN_A_RANGE = 10_000
_RANGES_IN_AN_OPEN_END = 100
_LARGEST_COUNT = 2.0**53  # Beyond it, float64 skips whole numbers.


def lever_for(column: Column, actions: Actions) -> Lever:
    name = column.name
    if column.kind is not Kind.NUMBER and name in actions.steps:
        raise InputError(f"`steps` names {name!r}, which is not a number to the model. Remove it from `steps`.")
    free = name not in actions.frozen and len(column.seen) > 1 and not column.is_label
    lever = Lever(
        name,
        column.kind,
        column.dtype,
        low=1.0,
        high=0.0,
        levels=column.levels,
        rises=free and name not in actions.decrease_only,
        falls=free and name not in actions.increase_only,
        barred=column.special,
        special=column.special,
        unknown_moves=column.kind is Kind.UNORDERED,
    )
    if not column.seen.size:
        return lever
    bounds = actions.bounds.get(name, (None, None))
    if column.kind is not Kind.NUMBER:
        return _category(lever, column, bounds)
    low, high = ends_of(column, bounds)
    step = _given_step(column, actions.steps[name]) if name in actions.steps else default_step(column, high - low)
    lever = stepped(lever, low, high, step)
    if free and lever.low > lever.high and (name in actions.bounds or name in actions.steps):
        raise InputError(
            f"{name!r} moves in steps of {float(step):g}, and none lies from {low:g} up to {high:g}. "
            "Give it wider bounds or a smaller step."
        )
    return lever


def ends_of(column: Column, bounds: tuple[Any, Any]) -> tuple[float, float]:
    """Return a number's range. None stands for the data's own end."""
    if strange := [end for end in bounds if end is not None and not isinstance(end, Real)]:
        raise InputError(f"{column.name!r} holds numbers, but one of its bounds is {strange[0]!r}. Give a number.")
    low, high = (float(seen if end is None else end) for end, seen in zip(bounds, column.seen[[0, -1]]))
    # Solvers need an end, however far.
    reach = _RANGES_IN_AN_OPEN_END * float(np.ptp(column.seen))
    if low == -math.inf:
        low = min(column.seen[0], high) - reach
    if high == math.inf:
        high = max(column.seen[-1], low) + reach
    if not -math.inf < low <= high < math.inf:
        raise InputError(
            f"The bounds of {column.name!r} run from {low:g} down to {high:g}, since the data sets an end that is "
            "not given. Give both ends."
        )
    return low, high


def stepped(lever: Lever, low: float, high: float, step: Fraction) -> Lever:
    """Return the lever with those multiples of `step` from `low` to `high` that its dtype holds."""
    plain, largest = plain_dtype(lever.dtype), _LARGEST_COUNT / step.numerator * float(step)
    if plain.kind in "iuf":
        limits: Any = np.finfo(plain) if plain.kind == "f" else np.iinfo(plain)
        low, high = max(low, float(limits.min)), min(high, float(limits.max))
    lever = replace(lever, step=step)
    return replace(
        lever,
        low=float(lever.rounded_up(max(low, -largest))) + 0.0,
        high=float(lever.rounded_down(min(high, largest))) + 0.0,
    )


def default_step(column: Column, allowed: float = math.inf) -> Fraction:
    """Return 1 for whole numbers, and otherwise the data's own decimals, unless those are too fine to matter."""
    if column.whole:
        return Fraction(1)
    seen, tail = column.seen, len(column.seen) // 20
    # A few huge values must not make the steps coarse for everybody else.
    span = min(np.ptp(seen), 10 * (seen[-1 - tail] - seen[tail]), allowed)
    step = max(column.grain(), _power_of_ten(span / _STEPS_IN_A_RANGE, round))
    precision = np.finfo(narrow_float(column.dtype) or float).eps * max(-seen[tail], seen[-1 - tail])
    return max(step, _power_of_ten(float(precision), math.ceil))


def coarsened(lever: Lever, most: int) -> Lever:
    """Return the lever with a step that is so many powers of ten larger that it has at most `most` steps."""
    low, high = lever.low, lever.high
    while lever.multiples(lever.high) - lever.multiples(lever.low) > most:
        lever = stepped(lever, low, high, lever.step * 10)
    return lever


def _power_of_ten(size: float, rounding: Any) -> Fraction:
    return Fraction(10) ** rounding(math.log10(size)) if size > 0 else Fraction(0)


def _given_step(column: Column, given: Any) -> Fraction:
    step = Fraction(str(given))
    if step.denominator > 10**12 and (simple := step.limit_denominator(10**4)) and math.isclose(simple, step):
        step = simple  # 1 / 12 arrives as 0.08333333333333333.
    if plain_dtype(column.dtype).kind in "iu" and step.denominator != 1:
        raise InputError(f"{column.name!r} holds whole numbers, but its step is {given}. Give a whole step.")
    if np.abs(column.seen).max() * step.denominator > _LARGEST_COUNT and step.denominator != 1:
        raise InputError(f"The step of {column.name!r}, {given}, is too fine for its values. Give a rounder one.")
    return step


def _category(lever: Lever, column: Column, bounds: tuple[Any, Any]) -> Lever:
    places = np.setdiff1d(column.seen, column.unlearnt)
    lever = replace(lever, barred=np.setdiff1d(np.arange(len(column.levels), dtype=float), places))
    if bounds != (None, None):
        low, high = rank_bounds(column, bounds)
        places = places[(low <= places) & (places <= high)]
        if not places.size:
            raise InputError(
                f"No category of {column.name!r} lies from {bounds[0]!r} up to {bounds[1]!r}. "
                "Give wider bounds, with the lower end first."
            )
    return replace(lever, low=float(places[0]), high=float(places[-1])) if places.size else lever


def rank_bounds(column: Column, bounds: tuple[Any, Any]) -> tuple[int, int]:
    """Return the first and the last rank within bounds. Rising numbers may have bounds between or beyond them."""
    levels = column.levels[: len(column.levels) - len(column.special)]
    by_value = are_numbers(levels) and list(levels) == sorted(levels)

    def rank(end: Any, upper: bool) -> int:
        if end is None or end in (-math.inf, math.inf):
            return len(levels) - 1 if upper else 0
        if by_value and isinstance(end, Real):
            return int(np.searchsorted(levels, float(end), "right" if upper else "left")) - upper
        return categories_of(column.name, levels).place(end, "`bounds`")

    return rank(bounds[0], False), rank(bounds[1], True)
