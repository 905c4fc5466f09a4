"""From the user's actions and data to the space that solvers work in."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from elsewise.core.errors import InputError
from elsewise.recourse.actions import Actions
from elsewise.recourse.cases import Cases
from elsewise.recourse.clauses import Formula
from elsewise.recourse.coding import codes_of
from elsewise.recourse.columns import Column, read_column
from elsewise.recourse.compiling import clauses_of, unbound
from elsewise.recourse.contradictions import check_together
from elsewise.recourse.costs import MOST_STEPS_FOR_A_FUNCTION, check_cost_name, cost_in_words, tariff_for
from elsewise.recourse.deriving import checked_formula, derived_lever, limits_of
from elsewise.recourse.describing import described
from elsewise.recourse.formulas import OwnFormula, program_of
from elsewise.recourse.levers import Kind, Lever
from elsewise.recourse.links import Following, follower_lever
from elsewise.recourse.one_hot import group_rule, named_group
from elsewise.recourse.ranges import coarsened, lever_for
from elsewise.recourse.resolving import Resolved, resolved
from elsewise.recourse.rules import read_rule
from elsewise.recourse.space import Space
from elsewise.recourse.terms import Rule, counts_by_value
from elsewise.tables.feeding import check_frame, spread

__all__ = ["build_space", "described"]

_ROWS_TO_CHECK = 2_000


def build_space(
    actions: Actions, data: pd.DataFrame, cost: Any, used: Collection[Hashable], categorical: Mapping[Any, Any]
) -> Space:
    """Check the actions, and state them in numbers. `used` and `categorical` are as in `TableModel`."""
    _check_data(data)
    if isinstance(cost, Mapping):
        actions, cost = replace(actions, costs=actions.costs | dict(cost)), "log_percentile"
    if callable(cost):
        raise InputError("A cost of your own is given for each column, as in cost={'savings': function}.")
    check_cost_name(cost)
    given = resolved(actions, data)
    actions, used = given.actions, set(used)
    groups = [group for group in actions.one_hot if used.intersection(group)]
    movable = used.union(given.sources, *given.sources.values(), *groups)
    named = {name for rule in given.rules.values() for name in rule.columns.values()}
    wanted = movable | named
    columns = [read_column(data[name], actions, categorical) for name in data.columns if name in wanted]
    places = {column.name: place for place, column in enumerate(columns)}

    levers = [_lever(column, actions, column.name in movable, column.name in named) for column in columns]
    links = []
    for name in (name for name in given.sources if name in actions.linked):
        place, rates = places[name], {places[driver]: rate for driver, rate in actions.linked[name].items()}
        levers[place] = follower_lever(place, rates, levers, columns, actions.bounds.get(name, (None, None)))
        links.append(Following(place, rates, levers))
    for lever in levers:
        if callable(actions.costs.get(lever.name)):
            _check_steps(lever)

    rules = [read_rule(text, expression, levers, places) for text, expression in given.rules.items()]
    rules += [rule for name in actions.derived for rule in limits_of(places[name], levers[places[name]], actions)]
    rules += [link.rule() for link in links]
    members = [[places[name] for name in group] for group in groups]
    group_rules = [group_rule(group, levers, data) for group in members]
    rules += group_rules
    prices = [(actions.costs.get(name, cost), actions.weights.get(name, 1.0)) for name in places]
    space = Space(
        tuple(levers),
        tuple(tariff_for(column, lever, *price) for column, lever, price in zip(columns, levers, prices)),
        tuple(clause for rule in rules for clause in clauses_of(rule, levers)),
        _formulas(given, levers, columns, places, data),
        most_changes=actions.max_changes,
        followers=tuple(link.place for link in links),
        largest=cost == "max_percentile",
        links=tuple(link.link() for link in links),
        cost=cost,
        own_costs=tuple(
            (place, cost_in_words(levers[place], *price)) for place, price in enumerate(prices) if price != (cost, 1)
        ),
        groups=tuple(named_group(group, levers, rule) for group, rule in zip(members, group_rules)),
        fixed=tuple(place for place, column in enumerate(columns) if column.name not in movable or column.is_label),
    )
    if given.rules and not _some_row_satisfies(rules, space, data):
        check_together(rules, space, columns)
    return space


def _check_data(data: pd.DataFrame) -> None:
    check_frame(data, "data")
    if not len(data):
        raise InputError("The data has no rows. Give those that the model was fitted on, or a sample of them.")


def _lever(column: Column, actions: Actions, movable: bool, in_a_rule: bool) -> Lever:
    name = column.name
    if name in actions.derived:
        return derived_lever(column)
    lever = lever_for(column, actions)
    if not movable:
        lever = replace(lever, rises=False, falls=False)
    has_function = callable(actions.costs.get(name))
    is_counted = (in_a_rule and counts_by_value(lever)) or any(name in rates for rates in actions.linked.values())
    # Sums and the user's cost need the old value itself, which the code of an unknown category does not keep.
    if has_function or is_counted:
        lever = replace(lever, unknown_moves=False)
    if has_function and lever.kind is Kind.NUMBER and name not in actions.steps:
        lever = coarsened(lever, MOST_STEPS_FOR_A_FUNCTION)
    return lever


def _check_steps(lever: Lever) -> None:
    if lever.moves and (count := Fraction(lever.high - lever.low) / lever.step) > MOST_STEPS_FOR_A_FUNCTION + 0.5:
        raise InputError(
            f"{lever.name!r} has {round(count):,} steps, and a cost that is a function allows "
            f"{MOST_STEPS_FOR_A_FUNCTION:,}. Give larger steps, narrower bounds or a cost for each unit."
        )


def _formulas(
    given: Resolved, levers: Sequence[Lever], columns: Sequence[Column], places: Mapping[Any, int], data: pd.DataFrame
) -> tuple[Formula, ...]:
    if not given.actions.derived:
        return ()
    sample, formulas = spread(data, _ROWS_TO_CHECK), []
    own = np.column_stack([codes_of(lever, sample[lever.name]) for lever in levers])
    for name in (name for name in given.sources if name in given.actions.derived):
        place, recipe = places[name], given.actions.derived[name]
        if callable(recipe):
            sources = {places[source]: levers[places[source]] for source in given.sources[name]}
            if odd := [lever.name for lever in sources.values() if lever.is_category and not lever.levels]:
                raise InputError(f"The function for {name!r} reads {odd[0]!r}, which is no number. Convert it to one.")
            text = f"{name} = a function of {', '.join(map(str, given.sources[name]))}"
            recipe = OwnFormula(recipe, levers[place], sources)
        else:
            text, recipe = f"{name} = {recipe}", program_of(given.formulas[name], levers, places)
        formulas.append(checked_formula(place, recipe, text, levers, columns[place], own))
    return tuple(formulas)


def _some_row_satisfies(rules: Sequence[Rule], space: Space, data: pd.DataFrame) -> bool:
    """One such row shows that the rules agree, and saves importing a solver."""
    cases = Cases.of(space, spread(data, _ROWS_TO_CHECK))
    excused = np.any([unbound(rule, space.levers, cases.own) for rule in rules], 0)
    return bool((cases.holding(np.arange(len(cases)), cases.own).all(1) & ~excused).any())
