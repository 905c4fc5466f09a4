"""A lower bound on a box's cost: each column may mix its points, so long as the gains add up to the needs.

That linear program is solved by generating whole plans as the simplex method asks for them. The bound is always the
Lagrangian of some multipliers, so it holds however inexact or unfinished the method is.

Row r of `table` holds row r of the basis's inverse, then the entries below. The last row in use makes the shares add up
to one. `choices[r]` holds the point that each column takes in the plan that is basic in row r.
"""

import numpy as np

from elsewise.recourse.exact.kernels import kernel
from elsewise.recourse.exact.kernels.layout import Record, Work
from elsewise.recourse.exact.kernels.values import narrow

NEED, MULTIPLIER, BEST, SHARE, COST, IS_PLAN, ENTERING, DIRECTION = range(-1, -9, -1)
EXTRA_ENTRIES = 8
ROUNDING = 1e-14


@kernel
def relax(work: Work, rows: int) -> float:
    """Return the bound. The last row of `gains` is left with each point's cost less its gains' worth."""
    state, table, columns, choices = work.state[0], work.table, work.columns, work.choices
    for row in range(rows + 1):
        for place in range(rows + 1):
            table[row, place] = 0.0
        table[row, row] = 1.0 if row == rows else -1.0
        table[row, SHARE], table[row, COST], table[row, IS_PLAN], table[row, BEST] = row == rows, 0.0, 0.0, 0.0
    for point in range(columns[state.columns - 1].end_point):
        work.gains[-2, point] = work.points[point].cost
    # It starts from a plan that is made up: one that meets every need, and costs too much.
    table[rows, COST] = 1.001 * state.limit + 1e-9
    bound, current = -np.inf, False
    for _ in range(12 + 12 * rows):
        loose = -1
        for place in range(rows + 1):
            dual = 0.0
            for row in range(rows + 1):
                dual += table[row, COST] * table[row, place]
            if place < rows and dual < -1e-12:
                loose = place
            table[place, MULTIPLIER], table[place, ENTERING] = max(dual, 0.0), 0.0
        cost = 0.0
        if loose >= 0:
            table[loose, ENTERING] = -1.0
        else:
            value = _cheapest_plan(state, columns, work.points, work.gains, table, rows, MULTIPLIER, choices[-1])
            current = value >= bound
            if current:
                bound = value
                for row in range(rows):
                    table[row, BEST] = table[row, MULTIPLIER]
            if bound >= state.limit:
                return bound
            if value >= table[rows, MULTIPLIER] * (1 - 1e-10):
                break
            for place in range(state.columns):
                cost += work.points[choices[-1, place]].cost
            for row in range(rows):
                table[row, ENTERING] = -table[row, NEED]
                for place in range(state.columns):
                    table[row, ENTERING] += work.gains[row, choices[-1, place]]
            table[rows, ENTERING] = 1.0
        leaving = _pivot(table, rows)
        if leaving < 0:
            break
        table[leaving, COST], table[leaving, IS_PLAN] = cost, loose < 0
        for place in range(state.columns):
            choices[leaving, place] = choices[-1, place]
    return bound if current else _cheapest_plan(state, columns, work.points, work.gains, table, rows, BEST, choices[-1])


@kernel
def _cheapest_plan(
    state: Record,
    columns: np.ndarray,
    points: np.ndarray,
    gains: np.ndarray,
    table: np.ndarray,
    rows: int,
    entry: int,
    chosen: np.ndarray,
) -> float:
    count, net, costs = columns[state.columns - 1].end_point, gains[-1], gains[-2]
    value = size = 0.0
    for row in range(rows):
        multiplier, gain, before = table[row, entry], gains[row], net if row else costs
        value += multiplier * table[row, NEED]
        size += abs(multiplier * table[row, NEED])
        for point in range(np.uint64(count)):
            net[point] = before[point] - multiplier * gain[point]
    for place in range(state.columns):
        best = np.uint64(columns[place].first_point)
        least = net[best]
        for point in range(best + np.uint64(1), np.uint64(columns[place].end_point)):
            if net[point] < least:
                best, least = np.uint64(point), net[point]
        chosen[place] = best
        value, size = value + least, size + abs(least)
    return value - ROUNDING * size


@kernel
def _pivot(table: np.ndarray, rows: int) -> int:
    leaving, least, pivot = -1, np.inf, 0.0
    for row in range(rows + 1):
        direction = 0.0
        for place in range(rows + 1):
            direction += table[row, place] * table[place, ENTERING]
        table[row, DIRECTION] = direction
        if direction > 1e-13:
            ratio = max(table[row, SHARE], 0.0) / direction
            if ratio < least or (ratio == least and direction > pivot):
                leaving, least, pivot = row, ratio, direction
    if leaving < 0:
        return leaving
    for place in range(rows + 1):
        table[leaving, place] /= pivot
    table[leaving, SHARE] = least
    for row in range(rows + 1):
        if row != leaving:
            for place in range(rows + 1):
                table[row, place] -= table[row, DIRECTION] * table[leaving, place]
            table[row, SHARE] -= table[row, DIRECTION] * least
    return leaving


@kernel
def drop_hopeless(work: Work, bound: float) -> bool:
    """Narrow the box to the points that could be in a cheaper plan, and say whether anything is left."""
    state, points, net = work.state[0], work.points, work.gains[-1]
    for place in range(state.columns):
        column = work.columns[place]
        if column.end_point - column.first_point < 2:
            continue
        most_net = net[work.choices[-1, place]] + state.limit - bound
        most_cost = column.price + state.limit - state.cheapest
        lo = _first_hope(points, net, column.first_point, column.end_point, 1, most_net, most_cost)
        hi = _first_hope(points, net, column.end_point - 1, column.first_point - 1, -1, most_net, most_cost)
        if not narrow(column, work.knots, lo, hi):
            return False
    return True


@kernel
def _first_hope(
    points: np.ndarray, net: np.ndarray, first: int, end: int, way: int, most_net: float, most_cost: float
) -> float:
    """Return the first value, coming from one side, at which both the net cost and the cost are low enough."""
    for place in range(first, end, way):
        point = points[place]
        if net[place] <= most_net and point.cost <= most_cost:
            return point.lo if way > 0 else point.hi
        if place + way != end and points[max(place, place + way)].joined:
            other, share = points[place + way], 0.0
            for here, there, most in ((net[place], net[place + way], most_net), (point.cost, other.cost, most_cost)):
                if here > most:
                    share = max(share, (here - most) / (here - there) if there <= most else np.inf)
            if share <= 1:
                return point.lo + max(share - 1e-9, 0.0) * (other.lo - point.lo)
    return way * np.inf


@kernel
def add_limit_on_changes(work: Work, rows: int) -> int:
    """Add the limit on the number of changes as one more row, if the box could exceed it."""
    state, possible = work.state[0], 0
    for place in range(state.columns):
        column = work.columns[place]
        possible += column.counted and not column.lo == column.own == column.hi
    if possible <= state.most_changes:
        return rows
    for place in range(state.columns):
        column = work.columns[place]
        for point in range(column.first_point, column.end_point):
            work.gains[rows, point] = -1.0 if column.counted and work.points[point].lo != column.own else 0.0
    work.table[rows, NEED] = -state.most_changes
    return rows + 1
