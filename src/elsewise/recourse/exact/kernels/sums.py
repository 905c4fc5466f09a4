"""Bounding a box by the constraints that add up over columns: a linear model's conditions, and linear rules."""

import math

import numpy as np

from elsewise.recourse.exact.kernels import kernel
from elsewise.recourse.exact.kernels.formulas import enclose
from elsewise.recourse.exact.kernels.lagrange import (
    BEST,
    IS_PLAN,
    NEED,
    SHARE,
    add_limit_on_changes,
    drop_hopeless,
    relax,
)
from elsewise.recourse.exact.kernels.layout import Record, Work
from elsewise.recourse.exact.kernels.points import list_points
from elsewise.recourse.exact.kernels.rules import gain_range
from elsewise.recourse.exact.kernels.trials import curve_at, keep, trial_cost, works
from elsewise.recourse.exact.kernels.values import DOWN, UP, nearest, price

MOST_TANGENTS = 6


@kernel
def bound_by_sums(work: Work) -> bool:
    """Bound and narrow the box, propose a split, and say whether the box stays open.

    The columns' `trial` is left at the relaxation's own plan, rounded.
    """
    state, columns = work.state[0], work.columns
    list_points(work)
    rows = 0
    for condition in range(0 if state.all_trees else state.conditions):
        rows = _add_row(work, condition, rows)
    for place in range(len(work.options)):
        constraint = work.options[place].constraint
        imposed = constraint >= 0 and columns[state.columns + place].lo == 1
        if imposed and gain_range(columns, work.slopes[constraint])[0] < work.needs[constraint]:
            rows = _add_row(work, constraint, rows)
    for place in work.formulas:
        rows = _add_formula(work, place, rows)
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
def _add_row(work: Work, constraint: int, row: int) -> int:
    state, points, gains = work.state[0], work.points, work.gains[row]
    for place in range(state.columns):
        column, slope = work.columns[place], work.slopes[constraint, place]
        for point in range(column.first_point, column.end_point):
            gains[point] = slope * (points[point].lo - column.own)
        if column.tabulated and constraint < state.conditions:
            for point in range(column.first_point, column.end_point):
                if points[point].lo != column.own:
                    first, last = points[point].knot, points[point].knot + points[point].span
                    effect = curve_at(work.curves, work.knots, first, last, points[point].lo, constraint)
                    gains[point] += effect + _bulge(points[point], work.knots) - work.own_curves[place, constraint]
    work.table[row, NEED] = work.needs[constraint]
    return row + 1


@kernel
def _add_formula(work: Work, derived: int, row: int) -> int:
    """Add two rows that hold a derived column between planes in its sources."""
    columns, gains = work.columns, work.gains
    columns[derived].bent = False
    if columns[derived].low > columns[derived].high:
        return row
    lo, hi = enclose(columns[derived], columns, work.steps, work.tangent)
    if not hi - lo < np.inf:
        return row
    work.tangent[derived] = -1.0
    for place in range(work.state[0].columns):
        for point in range(columns[place].first_point, columns[place].end_point):
            gains[row, point] = work.tangent[place] * (work.points[point].lo - columns[place].own)
            gains[row + 1, point] = -gains[row, point]
    work.table[row, NEED], work.table[row + 1, NEED] = -hi, lo
    return row + 2


@kernel
def _bulge(point: Record, knots: np.ndarray) -> float:
    return knots[point.knot + point.span // 2].bulge if point.span > 1 else 0.0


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
                lowest, highest, bulge = min(lowest, point.lo), max(highest, point.lo), max(bulge, _bulge(point, knots))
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
            below = mean >= column.hi or (column.lo < mean == highest and mean > column.own)
            state.split = np.nextafter(mean, -np.inf) if below else mean
