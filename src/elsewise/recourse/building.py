"""From the user's actions and data to the space that solvers work in."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import pandas as pd

from elsewise.recourse.actions import Actions
from elsewise.recourse.columns import read_column
from elsewise.recourse.costs import tariff_for
from elsewise.recourse.ranges import lever_for
from elsewise.recourse.space import Space


def build_space(
    actions: Actions, data: pd.DataFrame, cost: Any, used: Collection[Hashable], categorical: Mapping[Any, Any]
) -> Space:
    columns = [read_column(data[name], actions, dict(categorical)) for name in used]
    levers = tuple(lever_for(column, actions) for column in columns)
    tariffs = tuple(tariff_for(c, lever, cost, actions.weights.get(c.name, 1.0)) for c, lever in zip(columns, levers))
    return Space(levers, tariffs, most_changes=actions.max_changes, largest=cost == "max_percentile", cost=cost)


def described(space: Space) -> dict[str, Any]:
    return {"cost": space.cost}
