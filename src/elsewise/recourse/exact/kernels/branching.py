"""The search over boxes, row after row. It can be left and taken up again, so that Python may watch the clock."""

import math

import numpy as np

from elsewise.recourse.exact.kernels import inlined, kernel
from elsewise.recourse.exact.kernels.cells import lay_out_cells
from elsewise.recourse.exact.kernels.forests import bound_by_trees
from elsewise.recourse.exact.kernels.formulas import COLUMN
from elsewise.recourse.exact.kernels.layout import Outcome, Rows, Work
from elsewise.recourse.exact.kernels.rules import tighten
from elsewise.recourse.exact.kernels.sums import bound_by_sums
from elsewise.recourse.exact.kernels.trials import GAP, broken_clause, cell_of, keep, meets_goal, trim, works
from elsewise.recourse.exact.kernels.values import DOWN, afford, narrow, nearest, price, refresh, settle

CLOSED, STOPPED, UNREADABLE = map(int, Outcome)
WORK_PER_BOX = 500
# While there is no plan yet, a budget that takes more boxes than this to rule out is skipped.
MOST_VISITS_WITHOUT_PLAN = 2000
RECENT = 32
# A much cheaper plan narrows the box that it was found in, which then gives a better split.
WORTH_A_SECOND_LOOK = 0.9


@inlined
def advance(work: Work, rows: Rows, effort: int) -> None:
    """Go on until every row is done, or for about `effort` steps."""
    state = work.state[0]
    state.work = 0
    while state.row < len(rows.own) and state.work < effort:
        if not state.started:
            if not _start_row(work, rows):
                _finish_row(work, rows, UNREADABLE)
        elif state.give_up or (state.first_only and state.best < np.inf):
            _finish_row(work, rows, STOPPED)
        elif state.top == 0 and not state.cut_short and state.budget >= min(state.best, state.ceiling):
            _finish_row(work, rows, CLOSED)
        elif state.top == 0 or (
            state.round_visits > MOST_VISITS_WITHOUT_PLAN and state.best == np.inf and state.budget < state.ceiling
        ):
            _start_round(work, state.budget * (2.0 if state.round_visits < 20 or state.top else 1.3))
        else:
            _visit(work)


@kernel
def _start_row(work: Work, rows: Rows) -> bool:
    state, knots, row = work.state[0], work.knots, work.state[0].row
    state.started, state.give_up, state.best, state.ceiling = True, False, np.inf, 1.0
    for place in range(len(work.needs)):
        work.needs[place] = rows.needs[row, place]
    for place in range(len(work.members)):
        work.members[place] = rows.members[row, place]
    for place in range(rows.fees.shape[1]):
        knots[place].rise = knots[place].fall = (
            rows.fees[row, place] if rows.fees[row, place] <= rows.caps[row] else np.inf
        )
    for place in range(state.columns):
        column = work.columns[place]
        column.own, column.own_height = rows.own[row, place], rows.own_heights[row, place]
        column.low, column.high, column.lo, column.hi = rows.low[row, place], rows.high[row, place], -np.inf, np.inf
        for condition in range(state.conditions):
            work.own_curves[place, condition] = rows.own_curves[row, place, condition]
        if column.derived:
            column.bent = True
            continue
        refresh(column, knots)
        settle(column, knots)
        afford(column, knots, rows.caps[row])
        column.low, column.high = max(column.low, column.lo), min(column.high, column.hi)
        dearest = max(price(column, knots, column.lo), price(column, knots, column.hi))
        for knot in range(column.first_knot, column.end_knot if column.category else 0):
            dearest = max(dearest, knots[knot].rise) if knots[knot].rise < np.inf else dearest
        state.ceiling += dearest
    state.work += WORK_PER_BOX + len(work.tests) + len(work.cells)
    if not lay_out_cells(work, rows):
        return False
    # Trees are pruned by the budget, so it pays to try small budgets first.
    budget = state.ceiling
    for cell in work.cells:
        budget = min(budget, max(2 * cell.cost, state.ceiling / 1024)) if cell.cost > 0 else budget
    _start_round(work, budget)
    return True


@kernel
def _start_round(work: Work, budget: float) -> None:
    state = work.state[0]
    state.budget = min(budget, state.ceiling)
    state.limit = min(state.budget, state.best * (1 - GAP))
    state.top, state.round_visits, state.cut_short, state.bound = 0, 0, False, 0.0
    state.roots, state.trees, state.end = 0, state.all_trees, state.all_links
    for place in range(len(work.columns)):
        column = work.columns[place]
        column.lo, column.hi = (-np.inf, np.inf) if place < state.columns else (0.0, 1.0)
        for knot in range(column.first_knot, column.end_knot if column.category else 0):
            work.knots[knot].rise = work.knots[knot].fall
        refresh(column, work.knots)
    for condition in range(state.conditions):
        work.base[condition] = 0.0
    _push(work)


@kernel
def _finish_row(work: Work, rows: Rows, outcome: int) -> None:
    state, row = work.state[0], work.state[0].row
    if state.best < np.inf:
        # A change that costs nothing could be in the cheapest plan without being needed.
        for final in (False, True):
            for place in range(state.columns):
                work.columns[place].trial = rows.plans[row, place] = work.plan[place]
            if final:
                works(work)
            else:
                trim(work)
        for condition in range(state.conditions):
            rows.slack[row, condition] = work.slack[condition]
    rows.outcomes[row] = outcome
    state.row, state.started = row + 1, False


@kernel
def _push(work: Work) -> None:
    state = work.state[0]
    if state.top == len(work.branches):
        state.cut_short = state.give_up = True
        return
    branch, box = work.branches[state.top], work.boxes[state.top]
    branch.bound, branch.roots, branch.trees, branch.end = state.bound, state.roots, state.trees, state.end
    for place in range(len(work.columns)):
        box[2 * place], box[2 * place + 1] = work.columns[place].lo, work.columns[place].hi
    for condition in range(state.conditions):
        box[-1 - condition] = work.base[condition]
    state.top += 1


@kernel
def _pop(work: Work) -> None:
    state, branches = work.state[0], work.branches
    state.top -= 1
    chosen = state.top
    # Pruned trees are stacked, so their boxes must be taken in order. Otherwise the most promising comes first.
    if state.all_trees == 0 and 2 * state.top < len(branches):
        for place in range(max(state.top - RECENT, 0), state.top):
            chosen = place if branches[place].bound < branches[chosen].bound else chosen
    branch, box = branches[chosen], work.boxes[chosen]
    state.bound, state.roots, state.trees, state.end = branch.bound, branch.roots, branch.trees, branch.end
    for place in range(len(work.columns)):
        work.columns[place].lo, work.columns[place].hi = box[2 * place], box[2 * place + 1]
    for condition in range(state.conditions):
        work.base[condition] = box[-1 - condition]
    branch.bound = branches[state.top].bound
    for place in range(len(box)):
        box[place] = work.boxes[state.top, place]


@inlined
def _visit(work: Work) -> None:
    state = work.state[0]
    _pop(work)
    if state.bound >= state.limit:
        return
    state.round_visits, state.work = state.round_visits + 1, state.work + WORK_PER_BOX
    state.column = -1
    if not tighten(work):
        return
    limit = state.limit
    if not _stays_open(work):
        return
    if state.limit < WORTH_A_SECOND_LOOK * limit:
        _push(work)
        return
    column = work.columns[state.column]
    lo, hi = column.lo, column.hi
    for high in (not state.high_first, state.high_first):
        column.lo, column.hi = lo, hi
        if narrow(column, work.knots, np.nextafter(state.split, np.inf) if high else lo, hi if high else state.split):
            _push(work)


@inlined
def _stays_open(work: Work) -> bool:
    """Try to close the box. If it stays open, a split has been chosen."""
    state, columns = work.state[0], work.columns
    if state.all_trees:
        for condition in range(state.conditions):
            if not bound_by_trees(work, condition):
                return False
            if state.column >= 0 and condition + 1 < state.conditions and not tighten(work):
                return False
        if state.column >= 0:
            return True
        if state.joint and not meets_goal(state, work.slack):
            return False
    for place in range(state.columns):
        columns[place].trial = columns[place].point
    if works(work):
        if state.all_trees:
            trim(work)
        else:
            keep(work)
        return False
    if (len(work.options) or not state.all_trees) and not bound_by_sums(work):
        return False
    bent = False
    for place in work.formulas:
        bent |= columns[place].bent
    return _split_a_clause(work) or _split_trees(work) or (state.column >= 0 and not bent) or _split_widest(work)


@kernel
def _split_a_clause(work: Work) -> bool:
    """If the trial plan breaks a clause, try with and without one of its options."""
    state, options = work.state[0], work.options
    if not len(options) or works(work):
        return False
    first, chosen = broken_clause(work), -1
    for place in range(first, len(options) if first >= 0 else first):
        switch = work.columns[state.columns + place]
        if options[place].clause != options[first].clause:
            break
        if switch.lo == 1:
            return False
        chosen = place if switch.hi == 1 and chosen < 0 else chosen
    if chosen >= 0:
        state.column, state.split, state.high_first = state.columns + chosen, 0.0, True
    return chosen >= 0


@kernel
def _split_trees(work: Work) -> bool:
    """If the trial plan fails on trees that the box has not decided, split where the first of them does."""
    state = work.state[0]
    if state.trees == 0 or works(work) or meets_goal(state, work.slack):
        return False
    for tree in range(state.roots, state.roots + state.trees):
        if work.links[tree] >= 0:
            test = work.tests[work.links[work.links[tree]]]
            column = work.columns[test.column]
            lo, hi = cell_of(column, work.cells, column.lo), cell_of(column, work.cells, column.hi)
            cut = (lo + hi + 1) // 2 if column.masked else test.cut
            if lo < cut <= hi:
                state.column, state.split = test.column, np.nextafter(work.cells[cut].lo, -np.inf)
                state.high_first = column.trial > state.split
                return True
    return False


@kernel
def _split_widest(work: Work) -> bool:
    """Halve the column whose cost varies most, the sources of formulas first. A box of one plan has been tried."""
    state, most = work.state[0], -1.0
    proposed = state.column
    for place in range(state.columns):
        column = work.columns[place]
        if column.derived or column.lo == column.hi:
            continue
        spread = price(column, work.knots, column.lo) + price(column, work.knots, column.hi) - 2 * column.price
        spread = max(spread, 0.0) + 1e-9 * math.log1p((column.hi - column.lo) * column.denominator / column.numerator)
        spread *= (
            1.0 if place == proposed or _bends_a_formula(work.columns, work.formulas, work.steps, place) else 1e-12
        )
        if spread > most:
            most, state.column = spread, place
    if most < 0:
        for place in range(state.columns):
            work.columns[place].trial = work.columns[place].lo
        if proposed < 0 and works(work):
            keep(work)
        return proposed >= 0
    column = work.columns[state.column]
    state.split = nearest(column, work.knots, (column.lo + column.hi) / 2, DOWN)
    state.high_first = column.point > state.split
    return True


@kernel
def _bends_a_formula(columns: np.ndarray, formulas: np.ndarray, steps: np.ndarray, source: int) -> bool:
    for place in formulas:
        derived = columns[place]
        for step in range(derived.first_step, derived.end_step if derived.lo < derived.hi else 0):
            if steps[step].operation == COLUMN and steps[step].number == source and derived.bent:
                return True
    return False
