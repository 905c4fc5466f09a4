"""Making a valid plan smaller: each change is dropped, or cut back to the last step that still works."""

import numpy as np

from elsewise.recourse.search.menus import Grid, with_moves

COARSE = np.array([0.25, 0.5, 0.7, 0.85, 0.95, 0.99])[:, None]


class Shrinker:
    """Bisects all changed columns at once: each has a value that `works` by itself, and a smaller one that `fails`."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.works, self.fails = grid.own.copy(), grid.own.copy()
        self._column, self._value = np.empty(0, np.intp), np.empty(0)

    def dropped(self, plan: np.ndarray) -> np.ndarray:
        changed = np.flatnonzero(self.grid.changed(plan))
        return with_moves(plan, changed, self.grid.own[changed])

    def smaller(self, plan: np.ndarray, points: int) -> np.ndarray:
        """Return plans with one change cut back, then plans with several. `learn` takes the verdicts on these."""
        grid, own = self.grid, self.grid.own
        self.works = np.where(_between(own, self.works, plan) & grid.scaled, self.works, plan)
        self.fails = np.where(_between(own, self.fails, self.works), self.fails, own)
        lines = self.fails + (self.works - self.fails) * (np.arange(points + 1) / points)[:, None]
        last_step = plan - np.sign(plan - own) * grid.step
        table = np.vstack([grid.snapped(np.vstack([lines, last_step])), grid.blended(plan, COARSE)])
        columns = np.flatnonzero(grid.changed(plan) & grid.scaled)
        moves = np.unique((columns + 1j * table[:, columns])[table[:, columns] != plan[columns]])
        self._column, self._value = moves.real.astype(np.intp), moves.imag
        # In a tree, each column has slack of its own.
        slack = np.flatnonzero(grid.changed(plan) & (self.works != plan))
        together = np.tile(plan, (len(slack), 1))
        together[:, slack] = np.where(np.tri(len(slack), dtype=bool), self.works[slack], plan[slack])
        return np.vstack([with_moves(plan, self._column, self._value), together[1:], grid.blended(plan, COARSE)])

    def learn(self, plan: np.ndarray, valid: np.ndarray) -> None:
        valid, own = valid[: len(self._column)], self.grid.own
        for column in np.unique(self._column):
            values = np.append(self._value[self._column == column], plan[column])
            order = np.argsort(np.abs(values - own[column]))
            first = np.argmax(np.append(valid[self._column == column], True)[order])
            self.works[column] = values[order[first]]
            self.fails[column] = values[order[first - 1]] if first else own[column]


def _between(start: np.ndarray, middle: np.ndarray, end: np.ndarray) -> np.ndarray:
    return (middle - start) * (end - middle) > 0
