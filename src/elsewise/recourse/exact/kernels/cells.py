"""A row's cells: the runs of values that no tree tells apart. The row's own value has a cell to itself."""

import numpy as np

from elsewise.recourse.exact.kernels import kernel
from elsewise.recourse.exact.kernels.layout import Record, Rows, Work
from elsewise.recourse.exact.kernels.values import DOWN, UP, beyond, nearest, price

ONE = np.uint64(1)


@kernel
def lay_out_cells(work: Work, rows: Rows) -> bool:
    """Fill in the cells and the tests, and say whether the row's own answers fit among those of its neighbours."""
    state, cells = work.state[0], work.cells
    for place in range(state.columns):
        if work.columns[place].cell_count:
            _fill(work.columns[place], work.knots, cells, rows.starts)
    for place in range(len(work.tests)):
        test, yes = work.tests[place], rows.answers[state.row, place]
        column = work.columns[test.column]
        own = column.own_cell - column.first_cell
        if column.masked:
            for word in range(column.cell_count // 64 + 2):
                work.words[test.first_word + word] = 0
            for cell in range(column.cell_lo - column.first_cell, column.cell_hi - column.first_cell + 1):
                if yes if cell == own else rows.patterns[test.first_pattern + (cell if cell < own else cell - 2)]:
                    work.words[test.first_word + (cell >> 6)] |= ONE << np.uint64(cell & 63)
            continue
        cut = column.first_cell + (test.shared_cut if test.shared_cut < own else test.shared_cut + 2)
        if yes and cut > column.own_cell:
            if cells[cut].lo > cells[column.own_cell + 1].lo:
                return False
            cut = column.own_cell
        elif not yes and cut < column.own_cell:
            if cells[cut].lo < column.own:
                return False
            cut = column.own_cell + 1
        test.cut = cut
    return True


@kernel
def _fill(column: Record, knots: np.ndarray, cells: np.ndarray, starts: np.ndarray) -> None:
    """The shared cell that holds the row's own value becomes three. An empty cell begins where the next one does."""
    first, end, shared = column.first_cell, column.first_cell + column.cell_count, starts[column.first_start :]
    own = 0
    while own + 1 < column.cell_count - 2 and shared[own + 1] <= column.own:
        own += 1
    own = column.own_cell = first + own + 1
    column.cell_lo, column.cell_hi, following = own, own, np.inf
    for place in range(end - 1, first - 1, -1):
        cell = cells[place]
        if place == own or place == own + 1:
            cell.lo = column.own if place == own else beyond(column, knots, column.own, UP)
        else:
            cell.lo = nearest(column, knots, shared[place - first - (2 if place > own else 0)], UP)
        cell.hi, cell.cost = -np.inf, np.inf
        if cell.lo < following:
            cell.hi = beyond(column, knots, following, DOWN)
            cell.cost = price(column, knots, cell.lo if place >= own else cell.hi)
            column.cell_lo, column.cell_hi = min(column.cell_lo, place), max(column.cell_hi, place)
        following = cell.lo
