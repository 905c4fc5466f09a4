"""Checking one plan, which is held in the columns' `trial`, and keeping the best."""

import math

import numpy as np

from elsewise.recourse.exact.kernels import kernel
from elsewise.recourse.exact.kernels.formulas import derive
from elsewise.recourse.exact.kernels.layout import Record, Work
from elsewise.recourse.exact.kernels.values import DOWN, UP, between, piece_of, price, share_of

# A plan is the cheapest if no other is cheaper by more than this share.
GAP = 1e-8


@kernel
def curve_at(curves: np.ndarray, knots: np.ndarray, first: int, last: int, value: float, condition: int) -> float:
    """Return the effect of a value on the chord between two knots."""
    start, end, share = curves[first, condition], curves[last, condition], share_of(knots, first, last, value)
    return end if share == 1 else start + share * (end - start)


@kernel
def cell_of(column: Record, cells: np.ndarray, value: float) -> int:
    """Return the cell that holds `value`. An empty cell begins where the next one does."""
    first, count = column.first_cell, column.cell_count
    while count > 1:
        half = count >> 1
        first += half if cells[first + half].lo <= value else 0
        count -= half
    return first


@kernel
def measure(work: Work) -> None:
    """Find by how much the trial plan meets each constraint."""
    state, slack, knots = work.state[0], work.slack, work.knots
    for constraint in range(len(slack)):
        slack[constraint] = -work.needs[constraint]
    for place in range(state.columns):
        column = work.columns[place]
        if column.cell_count:
            column.at = cell_of(column, work.cells, column.trial)
        if column.trial == column.own:
            continue
        for constraint in range(len(slack)):
            slack[constraint] += work.slopes[constraint, place] * (column.trial - column.own)
        if column.tabulated:
            piece = piece_of(column, knots, column.trial)
            for condition in range(state.conditions):
                effect = curve_at(work.curves, knots, piece, piece + 1, column.trial, condition)
                slack[condition] += effect - work.own_curves[place, condition]
    links = work.links
    for tree in range(state.all_trees):
        node = links[tree]
        while node >= 0:
            test = work.tests[links[node]]
            column = work.columns[test.column]
            if column.masked:
                bit = column.at - column.first_cell
                yes = (work.words[test.first_word + (bit >> 6)] >> np.uint64(bit & 63)) & np.uint64(1) != 0
            else:
                yes = column.at >= test.cut
            node = links[node + 1 + yes]
        for condition in range(state.conditions):
            slack[condition] += work.leaves[~node, condition]


@kernel
def meets_goal(state: Record, slack: np.ndarray) -> bool:
    rivals = 0.0
    for condition in range(state.conditions):
        if not slack[condition] >= 0:
            return False
        if state.joint:
            rivals += math.exp(-slack[condition])
    return rivals <= 1


@kernel
def broken_clause(work: Work) -> int:
    """Return the first option of a clause that the measured trial breaks, or −1."""
    options, first, holds = work.options, 0, False
    for place in range(len(options)):
        option = options[place]
        if option.constraint >= 0:
            holds |= work.slack[option.constraint] >= 0
        else:
            holds |= work.members[option.first_member + int(work.columns[option.column].trial)]
        if place + 1 == len(options) or options[place + 1].clause != option.clause:
            if not holds:
                return first
            first, holds = place + 1, False
    return -1


@kernel
def works(work: Work) -> bool:
    """Complete and measure the trial plan, and say whether it meets the goal within the rules."""
    state, allowed, changes = work.state[0], True, 0
    for place in work.formulas:
        allowed &= derive(work.columns[place], work.columns, work.steps)
    for place in range(state.columns):
        changes += work.columns[place].counted and work.columns[place].trial != work.columns[place].own
    measure(work)
    return allowed and changes <= state.most_changes and meets_goal(state, work.slack) and broken_clause(work) < 0


@kernel
def trial_cost(state: Record, columns: np.ndarray, knots: np.ndarray) -> float:
    cost = 0.0
    for place in range(state.columns):
        column = columns[place]
        cost += (
            knots[column.first_knot + int(column.trial)].fall if column.category else price(column, knots, column.trial)
        )
    return cost


@kernel
def keep(work: Work) -> None:
    """Keep a trial plan that works, if it is no dearer than the best."""
    state = work.state[0]
    cost = trial_cost(state, work.columns, work.knots)
    if cost <= state.best:
        state.best, state.limit = cost, min(state.limit, cost * (1 - GAP))
        for place in range(state.columns):
            work.plan[place] = work.columns[place].trial


@kernel
def trim(work: Work) -> None:
    """Take back as much of each change in a working trial plan as it can do without, and keep it."""
    for dropping in (True, False):
        for place in range(work.state[0].columns):
            column = work.columns[place]
            far = column.trial
            if far == column.own or column.derived:
                continue
            near, way = column.own, UP if far > column.own else DOWN
            column.trial = near
            while column.trial != far:
                if (dropping or column.trial != near) and _no_dearer(column, work.knots, far) and works(work):
                    far = column.trial
                else:
                    near = column.trial
                if dropping or (column.category and column.trial == far):
                    column.trial = far
                elif column.category:
                    column.trial = near + way
                else:
                    column.trial = between(column, work.knots, near, far, way)
    if works(work):
        keep(work)


@kernel
def _no_dearer(column: Record, knots: np.ndarray, far: float) -> bool:
    """A number's cost never rises on the way back, but a category's may."""
    first = column.first_knot
    return not column.category or knots[first + int(column.trial)].fall <= knots[first + int(far)].fall
