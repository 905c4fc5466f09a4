"""Holding the user's actions against the data's columns: their names, and which columns depend on which."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import pandas as pd

from elsewise.core.errors import InputError
from elsewise.recourse.actions import Actions
from elsewise.recourse.expressions import Expression, parsed
from elsewise.recourse.formulas import sources_of
from elsewise.recourse.names import Names
from elsewise.recourse.one_hot import dummies_of, inferred_groups
from elsewise.tables.feeding import spread

_ROWS_TO_PROBE = 300


@dataclass(frozen=True, eq=False)
class Resolved:
    """`actions` names columns exactly as the data does, and lists all its one-hot groups."""

    actions: Actions
    rules: dict[str, Expression]
    formulas: dict[Hashable, Expression]
    sources: dict[Hashable, list[Hashable]]  # Of each linked or derived column, which comes after its own sources.


def resolved(actions: Actions, data: pd.DataFrame) -> Resolved:
    names = Names(list(data.columns))
    frozen = [column for name in actions.frozen for column in dummies_of(name, data) or [name]]
    actions = _renamed(replace(actions, frozen=frozen), names)
    for code in () if isinstance(actions.special, dict) else actions.special:
        if isinstance(code, str) and not data.isin([code]).any(axis=None):
            raise InputError(f"No cell of the data holds the special code {code!r}. Give a number without quotes.")
    if actions.one_hot is None:
        actions = replace(actions, one_hot=inferred_groups(data, {*actions.linked, *actions.derived}))
    rules = {text: parsed(text, f"the rule {text!r}", names) for text in actions.rules}
    formulas, sources = {}, {follower: list(rates) for follower, rates in actions.linked.items()}
    for name, recipe in actions.derived.items():
        if callable(recipe):
            sources[name] = sources_of(recipe, name, spread(data, _ROWS_TO_PROBE))
        else:
            formulas[name] = parsed(recipe, f"the formula {recipe!r} for {name!r}", names)
            sources[name] = list(formulas[name].columns.values())
    try:
        order = list(TopologicalSorter(sources).static_order())
    except CycleError as error:
        circle = " follows ".join(map(repr, reversed(error.args[1])))
        raise InputError(f"The links and formulas go in a circle: {circle}. Remove one of them.") from None
    return Resolved(actions, rules, formulas, {name: sources[name] for name in order if name in sources})


def _renamed(actions: Actions, names: Names) -> Actions:
    def renamed(given: Any, key: str) -> Any:
        if isinstance(given, Mapping):
            return {names.find(name, f"`{key}`"): value for name, value in given.items()}
        return [names.find(name, f"`{key}`") for name in given]

    changes = {
        key: renamed(given, key)
        for key, given in ((field.name, getattr(actions, field.name)) for field in fields(actions))
        if isinstance(given, dict) or key in ("frozen", "increase_only", "decrease_only", "unordered")
    }
    changes["linked"] = {follower: renamed(rates, "linked") for follower, rates in changes["linked"].items()}
    if actions.one_hot is not None:
        changes["one_hot"] = [renamed(group, "one_hot") for group in actions.one_hot]
    return replace(actions, **changes)
