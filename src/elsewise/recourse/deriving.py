"""Derived columns: each formula is held against the data, and rounded as the data is."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Real

import numpy as np

from elsewise.core.errors import InputError
from elsewise.recourse.actions import Actions
from elsewise.recourse.clauses import Formula, Operation
from elsewise.recourse.columns import Column
from elsewise.recourse.formulas import OwnFormula, Program, applying, run
from elsewise.recourse.levers import Kind, Lever
from elsewise.recourse.ranges import lever_for
from elsewise.recourse.terms import Member, Positive, Rule, Sum, change_of

_MOST_MISMATCHES = 0.01  # Real tables have a few cells that were mended by hand.


def derived_lever(column: Column) -> Lever:
    return replace(lever_for(column, Actions()), kind=Kind.DERIVED, rises=False, falls=False)


def checked_formula(
    place: int, recipe: Program | OwnFormula, text: str, levers: Sequence[Lever], column: Column, own: np.ndarray
) -> Formula:
    """Return the formula, if it gives the cells of the data's rows, `own`."""
    if isinstance(recipe, OwnFormula):
        sources, computed = tuple(recipe.sources), recipe(own)
    else:
        sources = tuple(dict.fromkeys(int(number) for operation, number in recipe if operation is Operation.COLUMN))
        computed = run(recipe, own)
    lever = levers[place]
    if lever.is_category and not isinstance(recipe, OwnFormula):
        raise InputError(f"{lever.name!r} is a category, so a written formula cannot give it. Give a Python function.")
    usable = ~np.any([levers[each].held(own[:, each]) for each in (place, *sources)], 0) & np.isfinite(computed)
    if not usable.any():
        raise InputError(f"The formula for {lever.name!r} gives no value for any row of the data. Check it.")
    rounding = _rounding(column, lever, computed[usable], own[usable, place])
    if isinstance(recipe, OwnFormula):
        return Formula(place, sources, replace(recipe, rounding=rounding), None, text)
    program = recipe if column.whole and _stays_whole(recipe, levers) and len(rounding) == 1 else recipe + rounding
    return Formula(place, sources, partial(run, program), program, text)


def limits_of(place: int, lever: Lever, actions: Actions) -> list[Rule]:
    """Return a derived column's direction and bounds as rules, since no solver sets it."""
    name, change, rules = lever.name, change_of(place), []
    for side, sign, columns in ((1, ">=", actions.increase_only), (-1, "<=", actions.decrease_only)):
        if name in columns:
            rules.append(Rule(f"change({name}) {sign} 0", [[Positive(change * side)]], (place,)))
    for side, sign, end in zip((1, -1), (">=", "<="), actions.bounds.get(name, ())):
        if end is not None and not isinstance(end, Real) and not lever.is_category:
            raise InputError(f"{name!r} holds numbers, but one of its bounds is {end!r}. Give a number.")
        if isinstance(end, Real) and math.isfinite(end):
            within = Positive(Sum({place: 1.0}, constant=-float(end)) * side)
            clauses: list[list[Positive | Member]] = [[within, Positive(change * way)] for way in (1, -1)]
            rules.append(Rule(f"{name} {sign} {end} or change({name}) == 0", clauses, (place,)))
    if lever.is_category and (rules or name in actions.bounds):
        raise InputError(f"{name!r} is a derived category, and takes no direction or bounds. Write a rule with `in`.")
    return rules


def _rounding(column: Column, lever: Lever, computed: np.ndarray, seen: np.ndarray) -> Program:
    """Return the steps that turn a formula's result into what the data holds: none, or a rounding of some kind."""
    tolerance = 0 if lever.is_category else 1e-6 * (np.abs(seen) + np.abs(seen).mean())
    grain, excess = float(column.grain()), computed - seen
    rounded: Program = ((Operation.ROUND, float(1 / column.grain())),)
    # Rounding down or up is a shift by just under half a unit, which spares values that need no rounding.
    shift = grain * (0.5 - 1e-7)
    fits: dict[Program, np.ndarray] = {rounded if column.whole else (): np.abs(excess) <= tolerance}
    if not lever.is_category:
        fits[rounded] = np.abs(excess) <= grain / 2 + tolerance
        for cut in (applying(Operation.SUBTRACT, shift) + rounded, applying(Operation.ADD, shift) + rounded):
            fits[cut] = np.abs(run(cut, np.empty(0), computed) - seen) <= tolerance
    equal = {each: np.isclose(run(each, np.empty(0), computed), seen, rtol=1e-12, atol=0).sum() for each in fits}
    best = max(fits, key=lambda rounding: (fits[rounding].sum(), equal[rounding]))
    if len(wrong := np.flatnonzero(~fits[best])):
        gives, holds = (
            repr(lever.levels[int(code)]) if lever.is_category else f"{code:.8g}"
            for code in (computed[wrong[0]], seen[wrong[0]])
        )
        trouble = (
            f"The formula for {lever.name!r} differs from the data in {len(wrong):,} of {len(seen):,} rows: "
            f"in one it gives {gives}, where the data has {holds}."
        )
        if len(wrong) > _MOST_MISMATCHES * len(seen):
            raise InputError(f"{trouble} Mend the formula, or recompute the column.")
        warnings.warn(f"{trouble} Plans follow the formula.", stacklevel=2)
    return best


def _stays_whole(program: Program, levers: Sequence[Lever]) -> bool:
    return all(
        levers[int(number)].step.denominator == 1 and levers[int(number)].kind is not Kind.DERIVED
        if operation is Operation.COLUMN
        else operation is not Operation.DIVIDE and number.is_integer()
        for operation, number in program
    )
