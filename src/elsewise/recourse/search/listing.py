"""Trying every plan in order of cost, which proves the answer for any model."""

from dataclasses import replace

import numpy as np

from elsewise.core.status import Status
from elsewise.recourse.cases import Cases
from elsewise.recourse.search.asking import Ask, Asking, ranking_cost
from elsewise.recourse.search.clock import Clock
from elsewise.recourse.search.menus import Grid

FIRST_ROUND, LARGEST_ROUND = 256, 4096


def count_plans(grid: Grid) -> float:
    """Return how many plans there are before the rules are applied, or a few more."""
    most, counted = grid.space.most_changes, grid.space.counted
    by_changes = np.ones(1)
    for column in np.flatnonzero(grid.free):
        low, own, high = grid.low[column], grid.own[column], grid.high[column]
        moves = np.rint((high - low) / grid.step[column]) + (not low <= own <= high)
        by_changes = np.convolve(by_changes, [1, moves] if counted[column] else [1 + moves])
        by_changes = np.minimum(by_changes[: None if most is None else most + 1], 1e18)
    return float(by_changes.sum())


def listed(cases: Cases, owner: int, clock: Clock) -> Asking[tuple[np.ndarray, Status]]:
    plans = _Plans(cases, owner)
    waiting, best, size = plans.by_cost(), None, FIRST_ROUND
    while len(waiting):
        # A few from all over the list come too, so that there is a plan to return if the time runs out.
        places = np.union1d(np.arange(min(size, len(waiting))), np.linspace(0, len(waiting) - 1, 64).astype(np.intp))
        codes = plans.codes(waiting[places])
        reply = yield Ask(codes, np.zeros(codes.shape, bool), np.full(len(codes), np.inf), final=True)
        undecided = np.ones(len(waiting), bool)
        undecided[places[~np.isnan(reply.margin)]] = False
        if len(valid := np.flatnonzero(reply.margin > 0)):
            best, undecided[places[valid[0]] :] = reply.codes[valid[0]], False
        waiting, size = waiting[undecided], min(4 * size, LARGEST_ROUND)
        if len(waiting) and clock.under(0.05):
            return (cases.own[owner], Status.TIMEOUT) if best is None else (best, Status.FOUND)
    return (cases.own[owner], Status.INFEASIBLE) if best is None else (best, Status.OPTIMAL)


class _Plans:
    """Every plan of one case, kept as small whole numbers: the place of each free column's value."""

    def __init__(self, cases: Cases, owner: int) -> None:
        self.cases, self.owner = cases, owner
        grid, space = Grid(cases, owner), cases.space
        self.values: dict[int, np.ndarray] = {}
        self.picks, changes = np.zeros((1, 0), np.uint16), np.zeros(1, int)
        for column in np.flatnonzero(grid.free).tolist():
            lever, own = space.levers[column], grid.own[column]
            values = replace(lever, low=grid.low[column], high=grid.high[column]).values()
            self.values[column] = np.append(own, values[values != own])
            counts = int(space.counted[column] and space.most_changes is not None)
            parents = np.flatnonzero(changes + counts <= (space.most_changes or 0))
            moves = np.arange(1, len(self.values[column]), dtype=np.uint16)
            parents, moves = np.repeat(parents, len(moves)), np.tile(moves, len(parents))
            stays = np.zeros(len(changes), np.uint16)
            self.picks = np.column_stack([np.vstack([self.picks, self.picks[parents]]), np.append(stays, moves)])
            changes = np.append(changes, changes[parents] + counts)

    def codes(self, which: np.ndarray) -> np.ndarray:
        codes = np.tile(self.cases.own[self.owner], (len(which), 1))
        for (column, values), picks in zip(self.values.items(), self.picks[which].T):
            codes[:, column] = values[picks]
        return self.cases.completed(np.full(len(which), self.owner), codes)

    def by_cost(self) -> np.ndarray:
        """Return the plans that keep to the actions, cheapest first."""
        cases, cost = self.cases, np.full(len(self.picks), np.inf)
        for which in np.array_split(np.arange(len(cost)), len(cost) // LARGEST_ROUND + 1):
            owners, codes = np.full(len(which), self.owner), self.codes(which)
            ranking = ranking_cost(cases.space, cases.costs(owners, codes), cases.changed(owners, codes))
            cost[which] = np.where(cases.allows(owners, codes), ranking, np.inf)
        return np.argsort(cost, kind="stable")[: np.isfinite(cost).sum()]
