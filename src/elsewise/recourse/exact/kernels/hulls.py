"""The lower convex hull of a column's cost, over aligned blocks of 8, 16, 32 and more pieces.

Corner 2k is knot k. Corner 2k + 1 lies midway to the next knot, low enough to stay under a logarithmic cost.
"""

import math

import numpy as np

from elsewise.recourse.exact.kernels import kernel
from elsewise.recourse.exact.kernels.layout import Record

SMALLEST_BLOCK = 8
# A hull with more corners loses every other one, and is lowered to stay under the cost.
MOST_CORNERS = 32


@kernel
def sags(column: Record, length: float) -> bool:
    """Say whether a piece holds values that cost less than its chord."""
    return column.curved and column.weight > 0 and length * column.denominator > 1.5 * column.numerator


@kernel
def under_the_middle(column: Record, start: float, end: float) -> float:
    """Return a cost for a piece's middle, such that the lines to its ends stay under the tangents there."""
    change = abs(end - start) / column.weight
    excess = change * change * (0.5 + change / 4) if change < 1 else math.expm1(change) - change
    return (start + end - column.weight * excess) / 2


@kernel
def corner_at(column: Record, knots: np.ndarray, corner: int, rising: bool) -> tuple[float, float]:
    """Return a corner's value and potential."""
    knot = knots[corner >> 1]
    potential = knot.rise if rising else knot.fall
    if corner & 1 == 0:
        return knot.x, potential
    end = knots[(corner >> 1) + 1]
    return (knot.x + end.x) / 2, under_the_middle(column, potential, end.rise if rising else end.fall)


@kernel
def hull_of(knots: np.ndarray, first: int, size: int, rising: bool) -> tuple[int, int, float]:
    """Return where a block's corners are listed, and how far they must be lowered."""
    middle = knots[first + size // 2]
    if rising:
        return middle.first_rise, middle.end_rise, middle.sag_rise
    return middle.first_fall, middle.end_fall, middle.sag_fall


@kernel
def build_hulls(columns: np.ndarray, knots: np.ndarray, curves: np.ndarray, corners: np.ndarray) -> int:
    """Fill `corners`, and return how many there are."""
    count = 0
    for column in columns:
        size = SMALLEST_BLOCK
        while not column.category and size < column.end_knot - column.first_knot:
            for first in range(column.first_knot, column.end_knot - size, size):
                middle = knots[first + size // 2]
                middle.first_rise = count
                if column.rises:
                    count, middle.sag_rise = _build(column, knots, corners, count, first, size, True)
                middle.end_rise = middle.first_fall = count
                if column.falls:
                    count, middle.sag_fall = _build(column, knots, corners, count, first, size, False)
                middle.end_fall = count
                for condition in range(curves.shape[1] if column.tabulated else 0):
                    slope = (curves[first + size, condition] - curves[first, condition]) / (
                        knots[first + size].x - knots[first].x
                    )
                    for knot in range(first + 1, first + size):
                        chord = curves[first, condition] + slope * (knots[knot].x - knots[first].x)
                        middle.bulge = max(middle.bulge, abs(curves[knot, condition] - chord))
            size *= 2
    return count


@kernel
def _build(
    column: Record, knots: np.ndarray, corners: np.ndarray, start: int, first: int, size: int, rising: bool
) -> tuple[int, float]:
    """Andrew's monotone chain, over the hulls of the block's halves."""
    end, sag = start, 0.0
    if size == SMALLEST_BLOCK:
        for corner in range(2 * first, 2 * (first + size) + 1):
            if corner & 1 == 0 or sags(column, knots[(corner >> 1) + 1].x - knots[corner >> 1].x):
                corners[end], end = corner, end + 1
    else:
        for half in range(2):
            listed, last, lowered = hull_of(knots, first + half * size // 2, size // 2, rising)
            sag = max(sag, lowered)
            for place in range(listed + half, last):
                corners[end], end = corners[place], end + 1
    count = start
    for place in range(start, end):
        x, y = corner_at(column, knots, corners[place], rising)
        while count - start >= 2:
            x0, y0 = corner_at(column, knots, corners[count - 2], rising)
            x1, y1 = corner_at(column, knots, corners[count - 1], rising)
            if (y1 - y0) * (x - x0) < (y - y0) * (x1 - x0):
                break
            count -= 1
        corners[count], count = corners[place], count + 1
    if count - start <= MOST_CORNERS:
        return count, sag
    kept, gap = start + 1, 0.0
    for place in range(start + 1, count, 2):
        after = min(place + 1, count - 1)
        x0, y0 = corner_at(column, knots, corners[kept - 1], rising)
        x1, y1 = corner_at(column, knots, corners[place], rising)
        x, y = corner_at(column, knots, corners[after], rising)
        gap = max(gap, y0 + (y - y0) * (x1 - x0) / (x - x0) - y1)
        corners[kept], kept = corners[after], kept + 1
    return kept, sag + gap
