"""Bounding a box by the constraints that add up over columns: a linear model's conditions, and linear rules."""

import math

import numpy as np

from elsewise.recourse.exact.kernels import kernel
from elsewise.recourse.exact.kernels.lagrange import (
    BEST,
    IS_PLAN,
    NEED,
    SHARE,
    add_limit_on_changes,
    add_point,
    drop_hopeless,
    relax,
)
from elsewise.recourse.exact.kernels.layout import Record, Work
from elsewise.recourse.exact.kernels.rules import gain_range
from elsewise.recourse.exact.kernels.trials import curve_at, keep, trial_cost, works
from elsewise.recourse.exact.kernels.values import DOWN, UP, beyond, nearest, piece_of, price, price_in

MOST_TANGENTS = 6
# Stands for an unbounded derived column, which the relaxation cannot hold.
FAR = 1e30


@kernel
def bound_by_sums(work: Work) -> bool:
    """Bound and narrow the box, propose a split, and say whether the box stays open.

    The columns' `trial` is left at the relaxation's own plan, rounded.
    """
    state, columns = work.state[0], work.columns
    count = 0
    for place in range(state.columns):
        columns[place].first_point = count
        count = columns[place].end_point = _add_points(columns[place], work.knots, work.points, work.gains, count)
    rows = 0
    for condition in range(0 if state.all_trees else state.conditions):
        rows = _add_row(work, condition, rows)
    for place in range(len(work.options)):
        constraint = work.options[place].constraint
        imposed = constraint >= 0 and columns[state.columns + place].lo == 1
        if imposed and gain_range(columns, work.slopes[constraint])[0] < work.needs[constraint]:
            rows = _add_row(work, constraint, rows)
    rows = add_limit_on_changes(work, rows)
    if rows == 0:
        return True
    bound = relax(work, rows)
    for _ in range(MOST_TANGENTS if state.joint and not state.all_trees else 0):
        if bound >= state.limit or not _add_tangent(work, rows):
            break
        rows += 1
        bound = relax(work, rows)
    state.bound = max(state.bound, bound)
    if bound >= state.limit:
        return False
    _round_and_split(work, rows)
    if trial_cost(state, columns, work.knots) < state.best and works(work):
        keep(work)
    return bound < state.limit and drop_hopeless(work, bound)


@kernel
def _add_points(column: Record, knots: np.ndarray, points: np.ndarray, gains: np.ndarray, count: int) -> int:
    """Add points whose mixtures cost no more, and gain no less, than any value in the box."""
    if column.category:
        for code in range(int(column.lo), int(column.hi) + 1):
            if knots[column.first_knot + code].rise < np.inf:
                points[count].knot = min(column.first_knot + code, column.end_knot - 2)
                count = add_point(points, gains, count, code, code, knots[column.first_knot + code].rise)
        return count
    if column.derived:
        for end in (max(column.lo, -FAR), min(column.hi, FAR)):
            count = add_point(points, gains, count, end, end, 0.0)
        points[count - 1].joined = True
        return count
    if column.lo < column.own:
        last = column.hi if column.hi < column.own else beyond(column, knots, column.own, DOWN)
        count = _add_side(column, knots, points, gains, count, column.lo, last)
    if column.lo <= column.own <= column.hi:
        count = add_point(points, gains, count, column.own, column.own, 0.0)
    if column.hi > column.own:
        first = column.lo if column.lo > column.own else beyond(column, knots, column.own, UP)
        count = _add_side(column, knots, points, gains, count, first, column.hi)
    return count


@kernel
def _add_side(
    column: Record, knots: np.ndarray, points: np.ndarray, gains: np.ndarray, count: int, lo: float, hi: float
) -> int:
    """Cover the values from `lo` to `hi`, all on one side of the row's own, with blocks that are small at the ends."""
    rising, last = lo > column.own, piece_of(column, knots, hi)
    own = -column.weight * math.log(1 - column.own_height if rising else column.own_height) if column.curved else 0.0
    if not column.curved:
        own = column.weight * column.own_height * (1 if rising else -1)
    knot = piece_of(column, knots, lo)
    x, cost = lo, price_in(column, knots, knot, lo)
    if lo == hi:
        points[count].knot = knot
        return add_point(points, gains, count, x, x, cost)
    while x < hi:
        size, offset = 1, knot - column.first_knot
        while x == knots[knot].x and offset & size == 0 and knot + 2 * size <= last:
            size *= 2
        end = knots[knot + size]
        next_x = min(end.x, hi)
        next_cost = (end.rise if rising else end.fall) - own if end.x <= hi else price_in(column, knots, knot, hi)
        sag = bulge = 0.0
        if size > 1:
            middle = knots[knot + size // 2]
            sag, bulge = middle.sag_rise if rising else middle.sag_fall, middle.bulge
        elif column.curved and (next_x - x) * column.denominator > 1.5 * column.numerator:
            sag = sag_of_piece(next_cost - cost, column.weight)
        count = add_point(points, gains, count, x, x, cost - sag)
        count = add_point(points, gains, count, next_x, next_x, next_cost - sag)
        before, after = points[count - 2], points[count - 1]
        before.knot, after.knot, before.bulge, after.bulge, after.joined = knot, knot + size - 1, bulge, bulge, True
        knot, x, cost = knot + size, next_x, next_cost
    return count


@kernel
def sag_of_piece(difference: float, weight: float) -> float:
    """Return the most that the logarithm of a linear function strays from its chord, by Hoeffding's lemma."""
    return difference * difference / (8 * weight) if weight > 0 else 0.0


@kernel
def _add_row(work: Work, constraint: int, row: int) -> int:
    state, points, gains = work.state[0], work.points, work.gains[row]
    for place in range(state.columns):
        column, slope = work.columns[place], work.slopes[constraint, place]
        for point in range(column.first_point, column.end_point):
            gains[point] = slope * (points[point].lo - column.own)
        if column.tabulated and constraint < state.conditions:
            for point in range(column.first_point, column.end_point):
                if points[point].lo != column.own:
                    effect = curve_at(work.curves, work.knots, points[point].knot, points[point].lo, constraint)
                    gains[point] += effect + points[point].bulge - work.own_curves[place, constraint]
    work.table[row, NEED] = work.needs[constraint]
    return row + 1


@kernel
def _add_tangent(work: Work, rows: int) -> bool:
    """If the relaxed plan misses a softmax's threshold, add the tangent that cuts it off."""
    state, table, gains, weights = work.state[0], work.table, work.gains, work.slack
    total = 0.0
    for condition in range(state.conditions):
        slack = -table[condition, NEED]
        for row in range(rows + 1):
            for place in range(state.columns if table[row, IS_PLAN] else 0):
                slack += table[row, SHARE] * gains[condition, work.choices[row, place]]
        weights[condition] = math.exp(-min(max(slack, 0.0), 200.0))
        total += weights[condition]
    if total <= 1 + 1e-10:
        return False
    table[rows, NEED] = 0.0
    for condition in range(state.conditions):
        weight = weights[condition] / total
        table[rows, NEED] += weight * (table[condition, NEED] - math.log(weight))
        for point in range(work.columns[state.columns - 1].end_point):
            gains[rows, point] = (gains[rows, point] if condition else 0.0) + weight * gains[condition, point]
    return True


@kernel
def _round_and_split(work: Work, rows: int) -> None:
    """Round the relaxed plan, and propose to split the column that it flatters most."""
    state, table, points, knots = work.state[0], work.table, work.points, work.knots
    most = 0.0
    for place in range(state.columns):
        column = work.columns[place]
        column.trial = column.point
        if column.lo == column.hi or column.derived:
            continue
        shares = mean = cost = bulge = 0.0
        lowest, highest, best, best_worth = np.inf, -np.inf, column.point, -np.inf
        for row in range(rows + 1):
            share = table[row, SHARE]
            if table[row, IS_PLAN] and share > 1e-14:
                chosen = work.choices[row, place]
                point = points[chosen]
                shares, mean, cost = shares + share, mean + share * point.lo, cost + share * point.cost
                lowest, highest, bulge = min(lowest, point.lo), max(highest, point.lo), max(bulge, point.bulge)
                if point.cost - work.gains[-1, chosen] > best_worth:
                    best, best_worth = point.lo, point.cost - work.gains[-1, chosen]
        if shares == 0:
            continue
        mean = min(max(mean / shares, lowest), highest)
        way = UP if best > mean or (best == mean and mean > column.own) else DOWN
        column.trial = nearest(column, knots, best if column.category else mean, way)
        if not column.lo <= column.trial <= column.hi:
            column.trial = column.point
        flattery = abs(price(column, knots, column.trial) - cost / shares) + bulge * table[0, BEST]
        if lowest < highest:
            flattery += 1e-12 + (0.5 * cost / shares if column.tabulated else 0.0)
        if flattery > max(most, 1e-13):
            most, state.column, state.high_first = flattery, place, way > 0
            state.split = (
                mean if mean < highest or (mean < column.own and mean < column.hi) else np.nextafter(mean, -np.inf)
            )
