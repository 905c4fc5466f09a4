"""All that a person may do, and what it costs, in numbers."""

from dataclasses import dataclass

import numpy as np

from elsewise.recourse.clauses import Clause, Formula, Link
from elsewise.recourse.levers import Lever
from elsewise.recourse.tariffs import Tariff


@dataclass(frozen=True)
class Group:
    """0/1 columns that stand for one category. `name` is what their names begin with, and `labels` is the rest."""

    places: tuple[int, ...]
    name: str
    labels: tuple[str, ...]
    rule: str


@dataclass(frozen=True, eq=False)
class Space:
    """`levers` holds the columns that the model uses or that a rule names, frozen ones included."""

    levers: tuple[Lever, ...]
    tariffs: tuple[Tariff, ...]
    clauses: tuple[Clause, ...] = ()
    formulas: tuple[Formula, ...] = ()  # Each after those that it is made from.
    most_changes: int | None = None
    followers: tuple[int, ...] = ()  # Linked columns. They cost, but like derived ones do not count as changes.
    largest: bool = False  # A plan costs its dearest change, not their sum.
    links: tuple[Link, ...] = ()  # Each after those that it follows, and all before the formulas.
    cost: str = "log_percentile"  # The name of the cost of those columns that are not in `own_costs`.
    own_costs: tuple[tuple[int, str], ...] = ()  # Columns with a cost or a weight of their own, and that in words.
    groups: tuple[Group, ...] = ()
    fixed: tuple[int, ...] = ()  # Columns that no action could free: ids, and those that only a rule reads.

    @property
    def counted(self) -> np.ndarray:
        """Which columns count towards `most_changes`."""
        return np.array([lever.moves and place not in self.followers for place, lever in enumerate(self.levers)])
