"""Groups of 0/1 columns that stand for one category, as `get_dummies` makes them."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from elsewise.core.errors import InputError, listing
from elsewise.recourse.coding import numbers, plain_dtype
from elsewise.recourse.levers import Lever
from elsewise.recourse.space import Group
from elsewise.recourse.terms import Member, Positive, Rule, Sum, worth_of

_SEPARATOR = re.compile(r"(?<=[^\W_])[\W_]")


def inferred_groups(data: pd.DataFrame, left_out: Collection[Hashable] = ()) -> list[tuple[Hashable, ...]]:
    """Return the widest groups of 0/1 columns whose names begin alike, and of which no row has two on."""
    sharing: dict[str, list[str]] = defaultdict(list)
    for name, dtype in data.dtypes.items():
        if isinstance(name, str) and name not in left_out and plain_dtype(dtype).kind in "biuf":
            for separator in _SEPARATOR.finditer(name):
                sharing[name[: separator.end()]].append(name)
    candidates = {name for names in sharing.values() if len(names) > 1 for name in names}
    switches = {name: on for name in candidates if (on := _switched_on(data[name])) is not None and not on.all()}
    groups: list[tuple[Hashable, ...]] = []
    for prefix in sorted(sharing, key=len):
        group = [name for name in sharing[prefix] if name in switches]
        if len(group) > 1 and np.sum([switches[name] for name in group], 0).max() == 1:
            groups.append(tuple(group))
            switches = {name: on for name, on in switches.items() if name not in group}
    return groups


def dummies_of(name: Hashable, data: pd.DataFrame) -> list[Hashable]:
    """Return the 0/1 columns into which `get_dummies` has turned a column, if the data no longer has it."""
    if name in data.columns:
        return []
    named = (other for other in data.columns if str(other).startswith(f"{name}_"))
    return [
        other
        for other in named
        if plain_dtype(data[other].dtype).kind in "biuf" and _switched_on(data[other]) is not None
    ]


def named_group(places: Sequence[int], levers: Sequence[Lever], rule: Rule) -> Group:
    names = [str(levers[place].name) for place in places]
    starts = (names[0][: found.end()] for found in _SEPARATOR.finditer(names[0]))
    shared = [start for start in starts if all(name[:-1].startswith(start) for name in names)]
    # A category may hold other separators itself, as in status_Married-AF and status_Married-civ.
    end = len(max(shared, key=lambda start: (start.endswith("_"), len(start)), default=""))
    return Group(tuple(places), names[0][: max(end - 1, 0)], tuple(name[end:] for name in names), rule.text)


def group_rule(places: Sequence[int], levers: Sequence[Lever], data: pd.DataFrame) -> Rule:
    """Return the rule that at most one is on. If every row of the data has one on, none may be lost either."""
    names = [levers[place].name for place in places]
    count = np.zeros(len(data), int)
    for name in names:
        if (on := _switched_on(data[name])) is None:
            raise InputError(f"`one_hot` names {name!r}, which holds more than 0 and 1. Remove it from its group.")
        count += on
    if count.max() > 1:
        raise InputError(f"`one_hot` groups {listing(names)}, but the data has rows with two on. Mend the group.")

    spare = Sum(dict.fromkeys(places, -1.0), constant=1.0)
    clauses: list[list[Positive | Member]] = [[Positive(spare)]]
    if count.min() == 1:
        clauses.append([Positive(spare * -1, False, partial(_none_on, places, levers), 1.0)])
    return Rule(f"{'exactly' if count.min() else 'at most'} one of {listing(names, len(names))} is on", clauses, ())


def _none_on(places: Sequence[int], levers: Sequence[Lever], own: np.ndarray) -> np.ndarray:
    return 1.0 * (np.sum([worth_of(levers[place], own[:, place]) for place in places], 0) < 1)


def _switched_on(column: pd.Series) -> np.ndarray | None:
    values = numbers(column)
    on = values == 1
    return on if (on | (values == 0) | column.isna().to_numpy()).all() else None
