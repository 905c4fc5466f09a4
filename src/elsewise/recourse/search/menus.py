"""The moves that one row's search picks from."""

import numpy as np

from elsewise.recourse.cases import Cases
from elsewise.recourse.levers import Kind, Lever

FEW_VALUES = 128  # A column with no more than these is listed whole.
HALVES = 0.5 ** np.arange(15)


def landmarks_of(data: Cases) -> list[np.ndarray]:
    """Return each column's values that are worth trying: dense where the data is, since models bend there."""
    return [_landmarks(lever, data.own[:, column]) for column, lever in enumerate(data.space.levers)]


class Grid:
    """The values that cells with these own codes may take. The arrays are (J,) for one row, or (n, J)."""

    def __init__(self, cases: Cases, owners: int | np.ndarray) -> None:
        levers = cases.space.levers
        self.space = cases.space
        self.own, self.low, self.high = cases.own[owners], cases.low[owners], cases.high[owners]
        self.free = (self.low <= self.high) & ((self.low != self.own) | (self.high != self.own))
        self.free[..., [link.column for link in self.space.links]] = False
        self.scaled = np.array([lever.kind is not Kind.UNORDERED for lever in levers])
        self._numerator = np.array([float(lever.step.numerator) for lever in levers])
        self._denominator = np.array([float(lever.step.denominator) for lever in levers])
        self.step = self._numerator / self._denominator

    def changed(self, codes: np.ndarray) -> np.ndarray:
        return self.free & (codes != self.own)

    def snapped(self, codes: np.ndarray) -> np.ndarray:
        """Return the nearest codes that each cell may take by itself."""
        steps = np.rint(codes * self._denominator / self._numerator) * self._numerator / self._denominator
        moved = np.minimum(np.maximum(steps, self.low), self.high)
        return np.where(self.free & (np.abs(moved - codes) < np.abs(self.own - codes)), moved, self.own)

    def blended(self, codes: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Return plans that go a share of the way to `codes`. A category goes all the way, or stays."""
        return self.snapped(self.own + (codes - self.own) * np.where(self.scaled, shares, shares > 0.5))

    def projected(self, codes: np.ndarray) -> np.ndarray:
        """Return other rows as plans. A category that is out of reach has no nearest one."""
        snapped = self.snapped(codes)
        return np.where(self.scaled | (snapped == codes), snapped, self.own)


class Menu(Grid):
    """One row's moves, each a `column`, its new `value` and its `cost`, in order of column and value."""

    def __init__(self, cases: Cases, owner: int, landmarks: list[np.ndarray]) -> None:
        super().__init__(cases, owner)
        columns = np.flatnonzero(self.free)
        values = [self._values(column, landmarks[column]) for column in columns.tolist()]
        costs = [
            self.space.tariffs[column](np.full(len(new), self.own[column]), new) for column, new in zip(columns, values)
        ]
        self.column = np.repeat(columns, [len(new) for new in values])
        self.value, self.cost = np.concatenate([[], *values]), np.concatenate([[], *costs])

    def sample(self, below: float, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return about `count` moves that cost less than `below`, evenly spaced within each column."""
        cheap = np.flatnonzero(self.cost < below)
        columns = self.column[cheap]
        sizes = np.bincount(columns, minlength=len(self.own))
        quotas = np.arange(4, 2 * FEW_VALUES)
        totals = np.minimum.outer(quotas, sizes).sum(axis=1)
        quota = quotas[min(int(np.searchsorted(totals, count)), len(quotas) - 1)]
        # Neighbouring categories say nothing about each other.
        rates = (np.where(self.scaled, quota, 4 * quota) / np.maximum(sizes, 1))[columns]
        places = (np.arange(len(cheap)) + random.random(len(sizes))[columns] * sizes[columns]) * rates
        kept = cheap[np.floor(places + rates) > np.floor(places)]
        return self.column[kept], self.value[kept]

    def _values(self, column: int, landmarks: np.ndarray) -> np.ndarray:
        lever, own, low, high = self.space.levers[column], self.own[column], self.low[column], self.high[column]
        if lever.kind is Kind.NUMBER:
            near = np.concatenate([own + (high - own) * HALVES, own + (low - own) * HALVES])
            landmarks = np.union1d(landmarks, lever.at(lever.multiples(near)))
        kept = (low <= landmarks) & (landmarks <= high) & (landmarks != own)
        return landmarks[kept & ~np.isin(landmarks, lever.barred) if len(lever.barred) else kept]


def with_moves(plan: np.ndarray, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return one copy of the plan for each move."""
    codes = np.tile(plan, (len(columns), 1))
    codes[np.arange(len(columns)), columns] = values
    return codes


def _landmarks(lever: Lever, seen: np.ndarray) -> np.ndarray:
    if not lever.moves:
        return np.empty(0)
    if lever.kind is not Kind.NUMBER or (lever.high - lever.low) / lever.step < FEW_VALUES:
        return lever.values()
    distinct = np.unique(seen[(lever.low <= seen) & (seen <= lever.high)])
    spread = distinct[:: len(distinct) // FEW_VALUES + 1]
    return np.unique(lever.at(lever.multiples(np.concatenate([spread, np.linspace(lever.low, lever.high, 25)]))))
