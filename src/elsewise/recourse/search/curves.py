"""The local model: how the margin follows each column alone around one plan, and the plans that their sum favours."""

from dataclasses import dataclass

import numpy as np

from elsewise.recourse.search.asking import Reply
from elsewise.recourse.search.menus import Menu, with_moves

# Of a change that the anchor already makes: its neighbourhood is where trades between columns are made.
NEARBY = np.array([0, 0.2, 0.4, 0.6, 0.75, 0.87, 0.94, 0.98, 1.02, 1.06, 1.13, 1.25, 1.5, 2])[:, None]
BIN_WIDTH = 0.03  # In the logarithm of the cost.
BINS, PER_BIN = 100, 2
NOISE = 1e-9


@dataclass(frozen=True, eq=False)
class Curves:
    """Each point sets a `column` of `anchor` to a `value`, in order of both. In `codes` the anchor comes first."""

    menu: Menu
    anchor: np.ndarray
    column: np.ndarray
    value: np.ndarray

    @classmethod
    def around(cls, menu: Menu, anchor: np.ndarray, below: float, count: int, random: np.random.Generator) -> "Curves":
        column, value = menu.sample(below, count, random)
        changed = np.flatnonzero(menu.changed(anchor))
        nearby = np.vstack([menu.blended(anchor, NEARBY), menu.snapped(anchor + [[-1], [1]] * menu.step)])
        column = np.concatenate([column, np.tile(changed, len(nearby))])
        value = np.concatenate([value, nearby[:, changed].ravel()])
        moves = np.unique((column + 1j * value)[value != anchor[column]])
        return cls(menu, anchor, moves.real.astype(np.intp), moves.imag)

    @property
    def codes(self) -> np.ndarray:
        return np.vstack([self.anchor, with_moves(self.anchor, self.column, self.value)])

    def crossings(self, reply: Reply, clearance: float) -> np.ndarray:
        """Return the plans where a line through two neighbouring points of a curve reaches the goal.

        This lands on the boundary of a smooth model, and inside a range that the points themselves step over.
        """
        margin, column = reply.margin[1:] - clearance, self.column[:-1]
        with np.errstate(divide="ignore", invalid="ignore"):
            share = margin[:-1] / (margin[:-1] - margin[1:])
        found = np.flatnonzero((column == self.column[1:]) & self.menu.scaled[column] & (np.abs(share - 0.5) < 1.5))
        roots = self.value[found] + share[found] * np.diff(self.value)[found]
        uphill = np.sign(np.diff(margin)[found]) * self.menu.step[column[found]]
        return self.menu.snapped(with_moves(self.anchor, column[found], roots + 0.499 * uphill))

    def best_sums(self, reply: Reply, below: float, count: int) -> np.ndarray:
        """Return plans near the front of cost against margin, if the curves added up: a multiple-choice knapsack."""
        space, base = self.menu.space, reply.costs[0]
        combine, most = np.maximum if space.largest else np.add, space.most_changes or 0
        counted = self.menu.changed(reply.codes) & space.counted & (most > 0)
        gains, prices, uses = reply.margin[1:] - reply.margin[0], self._borne(reply.costs), self._borne(counted)
        if space.largest:
            prices = reply.costs[1:][np.arange(len(gains)), self.column]
        useful = np.flatnonzero((gains > NOISE) | ((prices < base[self.column]) & (gains > -1e50)))
        if not len(useful):
            return np.empty((0, len(base)))
        columns, starts = np.unique(self.column[useful], return_index=True)
        top = min(below, combine.reduce(np.maximum.reduceat(prices[useful], starts)) + base.sum()) + NOISE

        cost, gain = np.array([combine.reduce(np.delete(base, columns), initial=0.0)]), np.zeros(1)
        changes, trail = np.array([np.delete(counted[0], columns).sum()]), []
        for column, moves in zip(columns, np.split(useful, starts[1:])):
            price, lift = np.append(prices[moves], base[column]), np.append(gains[moves], 0.0)
            front = np.argsort(price, kind="stable")
            front = front[np.diff(np.maximum.accumulate(lift[front]), prepend=-np.inf) > NOISE]
            cost, gain = combine.outer(cost, price[front]).ravel(), np.add.outer(gain, lift[front]).ravel()
            changes = np.add.outer(changes, np.append(uses[moves], counted[0, column])[front]).ravel().clip(0)
            kept = np.flatnonzero((cost < top) & (changes <= most))
            kept = kept[_best_in_bins(cost[kept] / top, changes[kept], gain[kept])]
            cost, gain, changes = cost[kept], gain[kept], changes[kept]
            trail.append((column, np.append(self.value[moves], self.anchor[column])[front], kept))

        states = _nearest_goal(cost, reply.margin[0] + gain, count)
        plans = np.tile(self.anchor, (len(states), 1))
        for column, values, kept in reversed(trail):
            states, picks = np.divmod(kept[states], len(values))
            plans[:, column] = values[picks]
        return plans

    def _borne(self, cells: np.ndarray) -> np.ndarray:
        """Return each point's amount in its own column, plus what a repair or a link has added in the others."""
        totals = cells.sum(axis=1)
        return cells[0, self.column] + totals[1:] - totals[0]


def _best_in_bins(shares: np.ndarray, changes: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Keep the highest few gains for each cost and number of changes. The runners-up allow for the model's error."""
    depth = np.log(np.maximum(shares, 1e-300)) / -BIN_WIDTH
    # Far below the best cost, the bins are ten times as wide.
    bins = np.where(depth < BINS / 2, depth, np.minimum(0.45 * BINS + depth / 10, BINS)).astype(np.intp)
    keys = (bins + (BINS + 1) * changes).astype(np.uint16)
    order = np.argsort(-np.round(gain, 9), kind="stable")
    order = order[np.argsort(keys[order], kind="stable")]
    keys = keys[order]
    kept = np.ones(len(keys), bool)
    kept[PER_BIN:] = keys[PER_BIN:] != keys[:-PER_BIN]
    return order[kept]


def _nearest_goal(cost: np.ndarray, margin: np.ndarray, count: int) -> np.ndarray:
    """Return the cheapest plans that are foreseen to reach the goal, some dearer ones, and those that just miss it."""
    reaching = np.flatnonzero(margin >= 0)
    reaching = reaching[np.argsort(cost[reaching], kind="stable")]
    third = count // 3
    dearer = reaching[third:]
    chosen = np.concatenate([reaching[:third], dearer[:: len(dearer) // third + 1]])
    missing = np.flatnonzero(margin < 0)
    return np.concatenate([chosen, missing[np.argsort(-margin[missing], kind="stable")[: count - len(chosen)]]])
