"""Bounding a box by the trees.

One walk visits the leaves that the remaining budget can reach. It writes the trees out again without the rest, for the
boxes inside this one, and credits each leaf's gain to one change that the leaf needs. The credits then bound the trees
by a sum over columns, and as columns compete for one budget, that is far tighter than each tree's best leaf.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from elsewise.recourse.exact.kernels import kernel
from elsewise.recourse.exact.kernels.lagrange import (
    IS_PLAN,
    NEED,
    SHARE,
    add_limit_on_changes,
    drop_hopeless,
    relax,
)
from elsewise.recourse.exact.kernels.layout import Record, Work
from elsewise.recourse.exact.kernels.points import add_point
from elsewise.recourse.exact.kernels.trials import cell_of
from elsewise.recourse.exact.kernels.values import price

ONE, NONE = np.uint64(1), np.uint64(0)
ROUNDING = 1e-13


@kernel
def bound_by_trees(work: Work, condition: int) -> bool:
    """Bound and narrow the box by one condition, propose a split, and say whether the box stays open."""
    state = work.state[0]
    for place in range(state.columns):
        column = work.columns[place]
        if column.cell_count and not _open_cells(column, work.knots, work.cells, state.limit - state.cheapest):
            # A mask holds 64 cells.
            state.column, state.split = place, np.nextafter(work.cells[column.cell_lo + 63].lo, -np.inf)
            state.high_first = column.point > state.split
            return True
    here, best = _walk(work, condition)
    need = work.needs[condition]
    work.slack[condition] = best - need
    need -= ROUNDING * (abs(need) + abs(here))
    if best < need:
        return False
    if here >= need:
        return True
    _add_points(work)
    work.table[0, NEED] = need - here
    rows = add_limit_on_changes(work, 1)
    bound = relax(work, rows)
    if bound >= state.limit or not drop_hopeless(work, bound):
        return False
    if bound >= state.bound or state.column < 0:
        state.bound = max(bound, state.bound)
        _choose_split(work, rows)
    return True


@kernel
def _open_cells(column: Record, knots: np.ndarray, cells: np.ndarray, spare: float) -> bool:
    """Find the cells in the box, and what each costs more than its cheapest value."""
    column.cell_lo, column.cell_hi = cell_of(column, cells, column.lo), cell_of(column, cells, column.hi)
    column.at = cell_of(column, cells, column.point)
    column.window, column.mask = column.cell_lo, NONE
    if column.masked and column.cell_hi - column.cell_lo > 63:
        return False
    for way in (1, -1):
        end = column.cell_hi if way > 0 else column.cell_lo
        extra = 0.0
        for place in range(end, column.at - way, -way):
            cell = cells[place]
            if cell.cost < np.inf:
                extra = max((price(column, knots, cell.lo) if column.category else cell.cost) - column.price, 0.0)
                if column.masked and extra < spare:
                    column.mask |= ONE << np.uint64(place - column.window)
            # To pass into an empty cell is to pass into the next one.
            cell.extra, cell.credit = extra, 0.0
    return True


@kernel
def _walk(work: Work, condition: int) -> tuple[float, float]:
    """Return the condition's score at the box's cheapest point, and the most that it could be."""
    state, columns, cells, links, forks = work.state[0], work.columns, work.cells, work.links, work.forks
    spare, leaves, tests = state.limit - state.cheapest, work.leaves, work.tests
    here = best = work.base[condition]
    roots, kept, free = state.end, 0, state.end + state.trees
    for tree in range(state.roots, state.roots + state.trees):
        node, slot = np.int64(links[tree]), roots + kept
        depth = fresh = 0
        spent, ceiling, highest, exact, dearest = 0.0, 0.0, -np.inf, True, -1
        lo = hi = 0
        mask = NONE
        while True:
            signed = exact
            while node >= 0:
                test = tests[links[node]]
                column = columns[test.column]
                at, own_mask, other_mask = column.at, column.mask, column.mask
                own_lo = other_lo = column.cell_lo
                own_hi = other_hi = column.cell_hi
                if column.masked:
                    bits = _window(work.words, test.first_word, column.window - column.first_cell)
                    yes = (bits >> np.uint64(at - column.window)) & ONE != 0
                    own_mask, other_mask = (
                        column.mask & (bits if yes else ~bits),
                        column.mask & (~bits if yes else bits),
                    )
                    other_at = _cheapest_in(cells, column.window, other_mask)
                    reachable = other_mask != 0
                else:
                    yes = at >= test.cut
                    if yes:
                        other_at = other_hi = test.cut - 1
                        own_lo = test.cut
                    else:
                        other_at = other_lo = test.cut
                        own_hi = test.cut - 1
                    reachable = other_lo <= other_hi
                total = spent + cells[other_at].extra - cells[at].extra if reachable else np.inf
                if total < spare:
                    exact &= depth == 0 or forks[0].column == test.column
                    fork = forks[depth]
                    fork.column, fork.exact, fork.visited, fork.spent = (
                        test.column,
                        exact,
                        False,
                        total,
                    )
                    fork.lo, fork.hi, fork.at, fork.mask = column.cell_lo, column.cell_hi, at, column.mask
                    fork.other_lo, fork.other_hi, fork.other_at, fork.other_mask = (
                        other_lo,
                        other_hi,
                        other_at,
                        other_mask,
                    )
                    fork.other, fork.slot, fork.dearest = links[node + 2 - yes], free + 2 - yes, dearest
                    column.cell_lo, column.cell_hi, column.mask = own_lo, own_hi, own_mask
                    links[slot], links[free] = free, links[node]
                    depth, slot, free = depth + 1, free + 1 + yes, free + 3
                node = links[node + 1 + yes]
            links[slot] = node
            value = leaves[~node, condition]
            highest = max(highest, value)
            if dearest < 0:
                here, ceiling = here + value, value
            elif signed or value > ceiling:
                _credit(columns[dearest], cells, lo, hi, mask, value - ceiling)
                ceiling = value
            for place in range(fresh, depth):
                forks[place].ceiling = ceiling
            while depth and forks[depth - 1].visited:
                depth -= 1
                fork = forks[depth]
                column = columns[fork.column]
                column.cell_lo, column.cell_hi, column.at, column.mask = fork.lo, fork.hi, fork.at, fork.mask
            if depth == 0:
                break
            fork = forks[depth - 1]
            column = columns[fork.column]
            column.cell_lo, column.cell_hi, column.at = fork.other_lo, fork.other_hi, fork.other_at
            column.mask, fork.visited, fresh = fork.other_mask, True, depth
            node, slot, spent, ceiling, exact = fork.other, fork.slot, fork.spent, fork.ceiling, fork.exact
            dearest = fork.dearest
            if dearest < 0 or cells[column.at].extra >= cells[columns[dearest].at].extra:
                dearest = fork.column
            lo, hi, mask = columns[dearest].cell_lo, columns[dearest].cell_hi, columns[dearest].mask
        best += highest
        if links[roots + kept] >= 0:
            kept += 1
        else:
            for other in range(state.conditions):
                work.base[other] += leaves[~links[roots + kept], other]
    state.work += state.trees + free - roots
    # With no room left for another copy, the next walk starts from the same trees as this one.
    if free + state.all_links <= len(links):
        state.roots, state.trees, state.end = roots, kept, free
    return here, best


@kernel
def _window(words: np.ndarray, first: int, offset: int) -> np.uint64:
    word, shift = first + (offset >> 6), np.uint64(offset & 63)
    return (words[word] >> shift) | ((words[word + 1] << ONE) << (np.uint64(63) - shift))


@kernel
def _cheapest_in(cells: np.ndarray, window: int, mask: np.uint64) -> int:
    best, least = window, np.inf
    while mask:
        place = window + int(np.int64(trailing_zeros(mask)))
        if cells[place].extra < least:
            best, least = place, cells[place].extra
        mask &= mask - ONE
    return best


@kernel
def _credit(column: Record, cells: np.ndarray, lo: int, hi: int, mask: np.uint64, amount: float) -> None:
    """Along a range of cells, credits are kept as differences."""
    if column.masked:
        while mask:
            cells[column.window + np.int64(trailing_zeros(mask))].credit += amount
            mask &= mask - ONE
    else:
        cells[lo].credit += amount
        cells[hi + 1].credit -= amount


@kernel
def _add_points(work: Work) -> None:
    state, points, gains, count = work.state[0], work.points, work.gains, 0
    spare = state.limit - state.cheapest
    for place in range(state.columns):
        column = work.columns[place]
        column.first_point, credit = count, 0.0
        if column.cell_count == 0:
            gains[0, count] = 0.0
            count = add_point(points, count, column.point, column.point, column.price, place, False)
        for number in range(column.cell_lo, column.cell_hi + 1 if column.cell_count else 0):
            cell = work.cells[number]
            credit = cell.credit if column.masked else credit + cell.credit
            if cell.cost < np.inf and cell.extra < spare:
                gains[0, count] = credit
                count = add_point(points, count, cell.lo, cell.hi, column.price + cell.extra, number, False)
        column.end_point = count
        if count - column.first_point == 1 and column.cell_count:
            column.lo, column.hi = max(column.lo, points[count - 1].lo), min(column.hi, points[count - 1].hi)


@kernel
def _choose_split(work: Work, rows: int) -> None:
    """Split off the change from which the relaxed plan gains most."""
    state, table, points = work.state[0], work.table, work.points
    most = -np.inf
    for place in range(state.columns):
        column = work.columns[place]
        if column.end_point - column.first_point < 2:
            continue
        gain, far, far_gain = 0.0, column.at, -np.inf
        for row in range(rows + 1):
            chosen = work.choices[row, place]
            if table[row, IS_PLAN] and table[row, SHARE] > 0 and points[chosen].knot != column.at:
                gain += table[row, SHARE] * work.gains[0, chosen]
                if work.gains[0, chosen] > far_gain:
                    far, far_gain = points[chosen].knot, work.gains[0, chosen]
        if far != column.at and gain > most:
            most, state.column, state.high_first = gain, place, far > column.at
            state.split = np.nextafter(work.cells[far].lo, -np.inf) if far > column.at else work.cells[far].hi
