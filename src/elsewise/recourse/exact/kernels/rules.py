"""Narrowing a box by the rules across columns."""

import numpy as np

from elsewise.recourse.exact.kernels import kernel
from elsewise.recourse.exact.kernels.formulas import confine
from elsewise.recourse.exact.kernels.layout import Record, Work
from elsewise.recourse.exact.kernels.values import afford, narrow, refresh, settle

MOST_SWEEPS = 4
ROUNDING = 1e-13


@kernel
def tighten(work: Work) -> bool:
    """Settle every column, drop the values that the rules forbid, and say whether the box is still worth a look."""
    state, columns, knots = work.state[0], work.columns, work.knots
    for place in range(state.columns):
        if columns[place].category:
            for knot in range(columns[place].first_knot, columns[place].end_knot):
                knots[knot].rise = knots[knot].fall
    tied = len(work.options) + len(work.formulas) > 0
    sides = 0
    for sweep in range(MOST_SWEEPS + 1):
        state.cheapest, forced, before, sides = 0.0, 0, sides, _fingerprint(columns)
        for place in range(state.columns):
            column = columns[place]
            state.cheapest += settle(column, knots)
            forced += column.counted and column.point != column.own
        if state.cheapest >= state.limit or forced > state.most_changes:
            return False
        if sweep == MOST_SWEEPS or (sweep and sides == before):
            break
        for place in range(state.columns):
            column = columns[place]
            if forced == state.most_changes and column.counted and column.point == column.own:
                column.lo = column.hi = column.own
            # The relaxations drop dear values anyway, but a formula's range is of little use until they are gone.
            if column.source and not column.derived:
                afford(column, knots, state.limit - state.cheapest + column.price)
        if not tied:
            break
        for place in work.formulas:
            if not confine(columns[place], columns, knots, work.steps):
                return False
        if not _apply_clauses(work):
            return False
    return True


@kernel
def _fingerprint(columns: np.ndarray) -> int:
    """Return a number that changes with the box's sides."""
    digest = np.int64(0)
    for column in columns:
        digest = (digest * 31 + np.float64(column.lo).view(np.int64)) * 31 + np.float64(column.hi).view(np.int64)
    return int(digest)


@kernel
def _apply_clauses(work: Work) -> bool:
    options, first, columns = work.options, 0, work.columns
    switches = columns[work.state[0].columns :]
    while first < len(options):
        end, possible, last, certain = first, 0, first, False
        while end < len(options) and options[end].clause == options[first].clause:
            can, must = _prospects(options[end], columns, work.knots, work.slopes, work.needs, work.members)
            certain |= must
            if not can:
                if switches[end].lo == 1:
                    return False
                switches[end].hi = 0
            if switches[end].hi == 1:
                possible, last = possible + 1, end
            end += 1
        if not certain:
            if possible == 0:
                return False
            if possible == 1:
                switches[last].lo = 1
        for place in range(first, end):
            option = options[place]
            if switches[place].lo == 1 and not _impose(
                option, columns, work.knots, work.slopes, work.needs, work.members
            ):
                return False
        first = end
    return True


@kernel
def gain_range(columns: np.ndarray, slopes: np.ndarray) -> tuple[float, float, float]:
    """Return the least and the most that a comparison gains in the box, and how far rounding may put them out."""
    least = most = 0.0
    size = 0.0
    for place in range(len(slopes)):
        if slopes[place] != 0:
            column = columns[place]
            ends = slopes[place] * (column.lo - column.own), slopes[place] * (column.hi - column.own)
            least, most, size = least + min(ends), most + max(ends), size + abs(max(ends))
    return least, most, ROUNDING * size


@kernel
def _prospects(
    option: Record, columns: np.ndarray, knots: np.ndarray, slopes: np.ndarray, needs: np.ndarray, members: np.ndarray
) -> tuple[bool, bool]:
    """Say whether an option holds somewhere in the box, and whether everywhere."""
    if option.constraint >= 0:
        need = needs[option.constraint]
        least, most, _ = gain_range(columns, slopes[option.constraint])
        return most >= need and need < np.inf, least >= need
    column, can, must = columns[option.column], False, True
    for code in range(int(column.lo), int(column.hi) + 1):
        if knots[column.first_knot + code].rise < np.inf:
            can |= members[option.first_member + code]
            must &= members[option.first_member + code]
    return can, must


@kernel
def _impose(
    option: Record, columns: np.ndarray, knots: np.ndarray, slopes: np.ndarray, needs: np.ndarray, members: np.ndarray
) -> bool:
    if option.constraint < 0:
        column = columns[option.column]
        for code in range(column.end_knot - column.first_knot):
            if not members[option.first_member + code]:
                knots[column.first_knot + code].rise = np.inf
        return refresh(column, knots)
    _, most, rounding = gain_range(columns, slopes[option.constraint])
    spare = most - needs[option.constraint] + rounding
    if not spare < np.inf:
        return True
    for place in range(slopes.shape[1]):
        column, slope = columns[place], slopes[option.constraint, place]
        lo, hi = column.hi - spare / slope if slope > 0 else -np.inf, column.lo - spare / slope if slope < 0 else np.inf
        if not narrow(column, knots, lo, hi):
            return False
    return True
