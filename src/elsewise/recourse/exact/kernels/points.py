"""Points for one column, whose mixtures cost no more, and gain no less, than any of its values in the box."""

import math

import numpy as np

from elsewise.recourse.exact.kernels import kernel
from elsewise.recourse.exact.kernels.hulls import SMALLEST_BLOCK, corner_at, hull_of, sags, under_the_middle
from elsewise.recourse.exact.kernels.layout import Work
from elsewise.recourse.exact.kernels.values import DOWN, UP, beyond, piece_of, price_in

# Stands for an unbounded derived column, which a relaxation cannot hold.
FAR = 1e30
# A block's effect may stray from its chord by this share of the effect over the whole range, or of the effect that
# matters there if that is less: what is needed, and what has been gained on the way.
MOST_BULGE = 1 / 256


@kernel
def add_point(points: np.ndarray, count: int, lo: float, hi: float, cost: float, knot: int, joined: bool) -> int:
    point = points[count]
    point.lo, point.hi, point.cost, point.knot, point.span, point.joined = lo, hi, cost, knot, 1, joined
    return count + 1


@kernel
def list_points(work: Work) -> None:
    knots, points, count = work.knots, work.points, 0
    for place in range(work.state[0].columns):
        column = work.columns[place]
        column.first_point = count
        if column.category:
            for code in range(int(column.lo), int(column.hi) + 1):
                knot = column.first_knot + code
                if knots[knot].rise < np.inf:
                    count = add_point(
                        points, count, code, code, knots[knot].rise, min(knot, column.end_knot - 2), False
                    )
        elif column.derived:
            for joined, end in enumerate((max(column.lo, -FAR), min(column.hi, FAR))):
                count = add_point(points, count, end, end, 0.0, column.first_knot, joined > 0)
        else:
            if column.lo < column.own:
                last = column.hi if column.hi < column.own else beyond(column, knots, column.own, DOWN)
                count = _add_side(work, place, count, column.lo, last)
            if column.lo <= column.own <= column.hi:
                count = add_point(points, count, column.own, column.own, 0.0, column.first_knot, False)
            if column.hi > column.own:
                first = column.lo if column.lo > column.own else beyond(column, knots, column.own, UP)
                count = _add_side(work, place, count, first, column.hi)
        column.end_point = count


@kernel
def _add_side(work: Work, place: int, count: int, lo: float, hi: float) -> int:
    """Cover the values from `lo` to `hi`, all on one side of the row's own, with the hulls of the largest blocks."""
    column, knots, curves, points = work.columns[place], work.knots, work.curves, work.points
    rising, knot, last = lo > column.own, piece_of(column, knots, lo), piece_of(column, knots, hi)
    own = column.weight * column.own_height * (1 if rising else -1)
    if column.curved:
        own = -column.weight * math.log(1 - column.own_height if rising else column.own_height)
    start = knot
    x, cost = lo, price_in(column, knots, knot, lo)
    count = add_point(points, count, x, x, cost, knot, False)
    while x < hi:
        size, larger, most_bulge = 1, SMALLEST_BLOCK, 0.0
        for condition in range(curves.shape[1] if column.tabulated else 0):
            matters = abs(work.needs[condition]) + abs(curves[knot, condition] - work.own_curves[place, condition])
            most_bulge = max(
                most_bulge, MOST_BULGE * min(abs(curves[last, condition] - curves[start, condition]), matters)
            )
        while x == knots[knot].x and (knot - column.first_knot) & (larger - 1) == 0 and knot + larger <= last:
            if column.tabulated and knots[knot + larger // 2].bulge > most_bulge + 1e-12:
                break
            size, larger = larger, 2 * larger
        end = knots[knot + size]
        next_x = min(end.x, hi)
        next_cost = (end.rise if rising else end.fall) - own if end.x <= hi else price_in(column, knots, knot, hi)
        if size > 1:
            first, listed, sag = hull_of(knots, knot, size, rising)
            # Unless the block flatters them, its ends are the points before and after it.
            plain = sag == 0 and not column.tabulated
            for corner in range(first + plain, listed - plain):
                value, potential = corner_at(column, knots, work.corners[corner], rising)
                count = add_point(points, count, value, value, potential - own - sag, knot, count > 0)
                points[count - 1].span = size
        elif sags(column, next_x - x):
            middle = (x + next_x) / 2
            count = add_point(points, count, middle, middle, under_the_middle(column, cost, next_cost), knot, count > 0)
        count = add_point(points, count, next_x, next_x, next_cost, knot + size - 1, count > 0)
        knot, x, cost = knot + size, next_x, next_cost
    return count
