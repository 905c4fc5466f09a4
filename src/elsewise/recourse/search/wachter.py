"""Wachter's method: Adam on λ · miss² + cost, with restarts, and λ raised while the goal is missed."""

from typing import TYPE_CHECKING

import numpy as np

from elsewise.recourse.cases import Cases
from elsewise.recourse.levers import Kind
from elsewise.recourse.search.clock import Clock
from elsewise.recourse.search.menus import Grid

if TYPE_CHECKING:
    from elsewise.tables.goals import Goal

RESTARTS = 3
STEPS = 24
FIRST_RATE, LAST_RATE = 0.4, 0.03  # In deviations of a column.
OVERSHOOT = 0.1  # Of the way to the boundary. A squared miss would only ever approach the boundary itself.


def descended(goal: "Goal", cases: Cases, data: np.ndarray, clock: Clock, seed: int) -> np.ndarray:
    """Return plans (N, 2 · RESTARTS, J): each run's cheapest valid point and its last. Only numbers move."""
    count, columns = cases.own.shape
    owners = np.repeat(np.arange(count), RESTARTS)
    grid = Grid(cases, owners)
    free = grid.free & np.array([lever.kind is Kind.NUMBER for lever in cases.space.levers])
    if not free.any():
        return np.empty((count, 0, columns))
    spread = np.maximum(np.ma.masked_invalid(data).std(axis=0).filled(0), grid.step)
    low, high = (np.where(free, end, grid.own) for end in (np.fmin(grid.low, grid.own), np.fmax(grid.high, grid.own)))
    # The first run starts at the row. Every row has the same offsets, so that its batch does not matter.
    offsets = np.random.default_rng(seed).normal(size=(RESTARTS, columns)) * np.linspace(0, 1, RESTARTS)[:, None]
    point = np.clip(grid.own + np.tile(offsets, (count, 1)) * spread, low, high)
    best, least = grid.own.copy(), np.full(len(owners), np.inf)
    first, second = np.zeros_like(point), np.zeros_like(point)
    weight, gap = np.ones(len(owners)), None

    for step, rate in enumerate(np.geomspace(FIRST_RATE, LAST_RATE, STEPS), 1):
        # The model is asked at the nearest allowed point, since it may take only whole numbers.
        codes = cases.completed(owners, grid.snapped(point))
        codes = np.where(np.isfinite(codes), codes, grid.own)
        margin, slopes = _slopes(goal, cases, owners, codes, free, spread)
        cost = cases.cost(owners, codes)
        better = (margin > 0) & (cost < least)
        best[better], least[better] = codes[better], cost[better]
        if clock.under(0.7):
            break
        if gap is None:
            gap = np.repeat(np.maximum(np.abs(margin[::RESTARTS]), 1e-12), RESTARTS)
        with np.errstate(invalid="ignore"):
            miss = np.minimum(margin / gap - OVERSHOOT, 0)
            pull = np.nan_to_num((2 * weight * miss / gap)[:, None] * slopes, posinf=0, neginf=0)
        side = np.sign(np.where(point == grid.own, -pull, point - grid.own))
        friction = _cost_slopes(cases, grid, point, side * 0.1 * spread, free)
        gradient = np.where(free, (pull + friction) * spread, 0)
        first, second = 0.6 * first + 0.4 * gradient, 0.9 * second + 0.1 * gradient**2
        move = first / (1 - 0.6**step) / (np.sqrt(second / (1 - 0.9**step)) + 1e-12)
        point = np.clip(point - rate * spread * move, low, high)
        # The cost has a corner at the row's own value, where a column that is not worth its cost comes to rest.
        point = np.where((point - grid.own) * side <= 0, grid.own, point)
        weight *= np.where(margin > 0, 0.8, 1.6)
    return np.stack([best, codes], axis=1).reshape(count, -1, columns)


def _slopes(
    goal: "Goal", cases: Cases, owners: np.ndarray, codes: np.ndarray, free: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the margin and its slopes, also through derived and linked columns."""
    space = cases.space
    margin, table = goal.slopes(cases.frame(owners, codes))
    direct = table.reindex(columns=[lever.name for lever in space.levers], fill_value=0.0).to_numpy(float)
    if not space.formulas and not space.links:
        return margin, direct
    slopes = np.zeros_like(direct)
    for column in np.flatnonzero(free.any(axis=0)):
        nudge = np.where(np.arange(len(spread)) == column, 0.05 * spread, 0)
        with np.errstate(invalid="ignore"):
            shift = cases.completed(owners, codes + nudge) - codes
            slopes[:, column] = np.nansum(direct * shift, axis=1) / nudge[column]
    return margin, slopes


def _cost_slopes(cases: Cases, grid: Grid, point: np.ndarray, outward: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Return the slope of the cost from the row to a little beyond the point, since a percentile's own is jagged."""
    slopes = np.zeros_like(point)
    for column in np.flatnonzero(free.any(axis=0)):
        moving = free[:, column] & (outward[:, column] != 0)
        own, new = grid.own[moving, column], (point + outward)[moving, column]
        if moving.any():
            slopes[moving, column] = cases.space.tariffs[column](own, new) / (new - own)
    return np.nan_to_num(slopes, posinf=1e12, neginf=-1e12)
