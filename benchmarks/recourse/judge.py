"""What a plan costs and whether it is allowed, worked out from the definitions with none of the product's code.

The peers' environments import this too, so it needs only NumPy and pandas.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Column:
    """A category's code is its place in `levels`. `values` are the training data's distinct codes."""

    name: str
    levels: list | None
    unordered: bool
    rises: bool
    falls: bool
    low: float
    high: float
    step: float
    values: np.ndarray
    counts: np.ndarray
    spread: float

    @property
    def moves(self):
        return self.rises or self.falls

    def codes(self, cells):
        if self.levels is None:
            return np.asarray(cells, float)
        return pd.Index(self.levels).get_indexer(cells).astype(float)

    def price(self, old, new, cost):
        if self.unordered:
            shares = self.counts[np.asarray(new, int)] / self.counts.sum()
            return (new != old) * (1.0 if cost == "mad" else -np.log(shares))
        if cost == "mad":
            return np.abs(new - old) / self.spread
        percentiles = (self.counts.cumsum() - self.counts / 2 + 0.5) / (self.counts.sum() + 1)
        before, after = (np.interp(codes, self.values, percentiles) for codes in (old, new))
        return np.log(np.where(new > old, (1 - before) / (1 - after), before / after))

    def allows(self, old, new):
        direction = np.where(new > old, self.rises, self.falls)
        return (new == old) | (direction & (self.low <= new) & (new <= self.high) & (new % self.step == 0))


def columns_of(train, actions):
    return [_column(name, train[name], actions) for name in train]


def _column(name, cells, actions):
    unordered = name in actions["unordered"]
    levels = sorted(set(cells.tolist())) if unordered else actions.get("ordered", {}).get(name)
    codes = cells.to_numpy(float) if levels is None else pd.Index(levels).get_indexer(cells).astype(float)
    deviations = np.abs(codes - np.median(codes))
    rises, falls = (name not in (*actions["frozen"], *actions[other]) for other in ("decrease_only", "increase_only"))
    low, high = actions.get("bounds", {}).get(name, (codes.min(), codes.max()))
    step = actions.get("steps", {}).get(name, 1)  # Every number in the three data sets is whole.
    spread = np.median(deviations) or deviations.mean()
    return Column(name, levels, unordered, rises, falls, low, high, step, *np.unique(codes, return_counts=True), spread)


def costs(columns, rows, plans, cost):
    return sum(
        column.price(column.codes(rows[column.name]), column.codes(plans[column.name]), cost) for column in columns
    )


def allowed(columns, rows, plans, actions, rules):
    """`rules` is a function of the old and the new codes, as two frames, that says where the rules hold."""
    old, new = (pd.DataFrame({each.name: each.codes(frame[each.name]) for each in columns}) for frame in (rows, plans))
    each = np.all([column.allows(old[column.name], new[column.name]) for column in columns], axis=0)
    followers = list(actions.get("linked", {}))
    changes = (old != new).drop(columns=followers).sum(axis=1)
    return each & np.asarray((changes <= actions.get("max_changes", len(columns))) & rules(old, new))
