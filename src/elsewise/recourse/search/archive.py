"""The candidates that one row's search has scored, and which of them to go on from."""

import numpy as np

from elsewise.recourse.search.asking import Reply
from elsewise.recourse.search.menus import Grid

NARROW = 0.1  # Of the row's gap to the goal.


class Archive:
    """`best` is the cheapest valid plan, and `bound` its cost: the row itself and infinity until there is one."""

    def __init__(self, grid: Grid, random: np.random.Generator) -> None:
        self.grid = grid
        self.codes, self.cost = np.empty((0, len(grid.own))), np.empty(0)
        self.margin, self.valid = np.empty(0), np.empty(0, bool)
        self.best, self.bound, self.peak = grid.own, np.inf, -np.inf
        self._keys = random.integers(2**40, size=len(grid.own))
        self._anchored_best = self.best
        self._anchored_supports: list[int] = []
        self._anchored_margins: list[float] = []

    @property
    def flat(self) -> bool:
        """Whether the margin only tells yes from no."""
        return len(np.unique(self.margin)) <= 2

    def narrow(self, gap: float) -> bool:
        """Whether the margin comes near 0 but never rises far above it, as for a range that most plans step over."""
        return not self.flat and abs(self.peak) < NARROW * max(gap, 1)

    def add(self, reply: Reply, valid: np.ndarray) -> None:
        self.adopt(reply, valid)
        self.peak = reply.margin.max(initial=self.peak)
        # Rounded, so that the last bits of the model's arithmetic do not decide an order.
        new = (reply.codes, reply.cost, np.round(reply.margin, 9), valid)
        parts = [np.concatenate(pair) for pair in zip((self.codes, self.cost, self.margin, self.valid), new)]
        self.codes, self.cost, self.margin, self.valid = (part[parts[1] <= 2 * self.bound] for part in parts)

    def adopt(self, reply: Reply, valid: np.ndarray) -> bool:
        cost = np.where(valid, reply.cost, np.inf)
        if not (cost < self.bound).any():
            return False
        self.best, self.bound = reply.codes[cost.argmin()].copy(), cost.min()
        return True

    def parents(self) -> np.ndarray:
        """Return the cheapest valid plans, the best several times, and cheaper ones that come closest."""
        cheapest = self._leaders(self.valid, self.cost, 8)
        closest = self._leaders(~self.valid & (self.cost < self.bound), -self.margin, 4)
        return self.codes[np.concatenate([cheapest[:1], cheapest[:2], cheapest, closest])]

    def anchors(self, count: int, turn: int) -> list[np.ndarray]:
        """Return the best plan if it is new, and those with the highest margin by other columns at about its cost."""
        anchors, supports = [], self._anchored_supports
        if self.best is not self._anchored_best:
            self._anchored_best = self.best
            anchors.append(self.best)
            supports.append(int(self._support(self.best)))
        while len(anchors) < count:
            share = (0.95, 0.6, 1.3)[(turn + len(anchors)) % 3]
            leaders = self._leaders(self.cost < share * self.bound, -self.margin, len(supports) + 1)
            # With no plan yet, climbing on by the same columns is worth a turn too.
            if np.isfinite(self.bound) or anchors:
                leaders = leaders[~np.isin(self._support(self.codes[leaders]), supports)]
            if not len(leaders):
                break
            anchors.append(self.codes[leaders[0]])
            supports.append(int(self._support(anchors[-1])))
        return anchors

    def near_misses(self, count: int, gap: float) -> list[np.ndarray]:
        """Return cheap plans that all but close the row's gap to the goal, each with a margin that is new."""
        fresh = ~np.isin(self.margin, self._anchored_margins)
        near = np.flatnonzero(fresh & (self.margin > -NARROW * gap) & (self.cost < self.bound))
        near = near[np.argsort(self.cost[near] * (gap - 3 * self.margin[near]), kind="stable")]
        near = _firsts(near, self.margin[near], count)
        self._anchored_margins += list(self.margin[near])
        return list(self.codes[near])

    def _leaders(self, among: np.ndarray, rank: np.ndarray, count: int) -> np.ndarray:
        """Return the first few plans by rank, but only one for each set of changed columns."""
        order = np.flatnonzero(among)
        order = order[np.argsort(rank[order], kind="stable")][:1000]
        return _firsts(order, self._support(self.codes[order]), count)

    def _support(self, codes: np.ndarray) -> np.ndarray:
        return self.grid.changed(codes) @ self._keys


def _firsts(places: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    return places[np.sort(np.unique(keys, return_index=True)[1])[:count]]
