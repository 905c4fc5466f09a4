"""Derived columns: their value for a plan, and their range over a box."""

import numpy as np

from elsewise.recourse.clauses import Operation
from elsewise.recourse.exact.kernels import kernel
from elsewise.recourse.exact.kernels.layout import Record
from elsewise.recourse.exact.kernels.values import narrow

COLUMN, CONSTANT, ADD, SUBTRACT, MULTIPLY, DIVIDE, MIN, MAX, ROUND = map(int, Operation)
# Working backwards undoes rounded arithmetic, so its ranges are widened by this share.
ROUNDING = 1e-12


@kernel
def _range_of(operation: int, a: float, b: float, c: float, d: float) -> tuple[float, float]:
    """Return the range of an operation on [a, b] and [c, d]."""
    if operation == ADD:
        return a + c, b + d
    if operation == SUBTRACT:
        return a - d, b - c
    if operation == MIN:
        return min(a, c), min(b, d)
    if operation == MAX:
        return max(a, c), max(b, d)
    if operation == ROUND:
        return np.rint(a * c) / c, np.rint(b * c) / c
    if operation == DIVIDE and c < d and c <= 0 <= d:
        return -np.inf, np.inf
    corners = (a * c, a * d, b * c, b * d) if operation == MULTIPLY else (a / c, a / d, b / c, b / d)
    if np.isnan(corners[0] + corners[1] + corners[2] + corners[3]):
        return -np.inf, np.inf
    return min(corners), max(corners)


@kernel
def _forwards(derived: Record, columns: np.ndarray, steps: np.ndarray, of_trial: bool) -> bool:
    """Find each step's range, and say whether all sources may still be as they were."""
    untouched = True
    for place in range(derived.first_step, derived.end_step):
        step = steps[place]
        if step.operation == COLUMN:
            source = columns[int(step.number)]
            step.lo, step.hi = (source.trial, source.trial) if of_trial else (source.lo, source.hi)
            untouched &= step.lo <= source.own <= step.hi
        elif step.operation == CONSTANT:
            step.lo = step.hi = step.number
        else:
            left, right = steps[step.left], steps[step.right]
            c, d = (step.number, step.number) if step.operation == ROUND else (right.lo, right.hi)
            step.lo, step.hi = _range_of(step.operation, left.lo, left.hi, c, d)
    return untouched


@kernel
def derive(derived: Record, columns: np.ndarray, steps: np.ndarray) -> bool:
    """Recompute a derived column for the trial plan, and say whether it is a number."""
    if derived.low > derived.high:
        derived.trial = derived.own
        return True
    derived.trial = derived.own if _forwards(derived, columns, steps, True) else steps[derived.end_step - 1].lo
    return abs(derived.trial) < np.inf


@kernel
def confine(derived: Record, columns: np.ndarray, knots: np.ndarray, steps: np.ndarray) -> bool:
    """Make a derived column and its sources agree, and say whether anything is left."""
    if derived.low > derived.high:
        return True
    may_stay = _forwards(derived, columns, steps, False) and derived.lo <= derived.own <= derived.hi
    result = steps[derived.end_step - 1]
    if may_stay:
        moves = False
        for place in range(derived.first_step, derived.end_step):
            moves |= steps[place].lo < steps[place].hi
        lo, hi = (min(result.lo, derived.own), max(result.hi, derived.own)) if moves else (derived.own, derived.own)
        return narrow(derived, knots, lo, hi)
    if not narrow(derived, knots, result.lo, result.hi):
        return False
    result.lo, result.hi = derived.lo, derived.hi
    for place in range(derived.end_step - 1, derived.first_step - 1, -1):
        step = steps[place]
        left, right = steps[step.left], steps[step.right]
        if step.operation == COLUMN:
            if not narrow(columns[int(step.number)], knots, step.lo, step.hi):
                return False
        elif step.operation == ADD:
            _undo(left, SUBTRACT, step, right)
            _undo(right, SUBTRACT, step, left)
        elif step.operation == SUBTRACT:
            _undo(left, ADD, step, right)
            _undo(right, SUBTRACT, left, step)
        elif step.operation == MULTIPLY:
            _undo(left, DIVIDE, step, right)
            _undo(right, DIVIDE, step, left)
        elif step.operation == DIVIDE:
            _undo(left, MULTIPLY, step, right)
            _undo(right, DIVIDE, left, step)
        elif step.operation == ROUND:
            left.lo, left.hi = max(left.lo, step.lo - 0.51 / step.number), min(left.hi, step.hi + 0.51 / step.number)
    return True


@kernel
def _undo(unknown: Record, operation: int, first: Record, second: Record) -> None:
    if not abs(first.lo) + abs(first.hi) + abs(second.lo) + abs(second.hi) < np.inf:
        return
    if operation == DIVIDE and second.lo <= 0 <= second.hi:
        return
    lo, hi = _range_of(operation, first.lo, first.hi, second.lo, second.hi)
    added = operation in (ADD, SUBTRACT)
    margin = ROUNDING * (abs(lo) + abs(hi) + added * (abs(first.lo) + abs(first.hi)))
    unknown.lo, unknown.hi = max(unknown.lo, lo - margin), min(unknown.hi, hi + margin)


@kernel
def enclose(derived: Record, columns: np.ndarray, steps: np.ndarray, slopes: np.ndarray) -> tuple[float, float]:
    """Fill `slopes`, and return the range over the box of the derived column's change less slopes · the sources'.

    Each operation is replaced by its tangent at the middle of its operands' ranges, so the range shrinks with the
    square of the box's size.
    """
    may_stay = _forwards(derived, columns, steps, False)
    for place in range(len(slopes)):
        slopes[place] = 0.0
    steps[derived.end_step - 1].slope = 1.0
    offset, error, size = -derived.own, 0.0, abs(derived.own)
    for place in range(derived.end_step - 1, derived.first_step - 1, -1):
        step = steps[place]
        if step.operation == COLUMN:
            slopes[int(step.number)] += step.slope
            constant, stray = columns[int(step.number)].own, 0.0
        elif step.operation == CONSTANT:
            constant, stray = step.number, 0.0
        else:
            left, right = steps[step.left], steps[step.right]
            by_left, by_right, constant, stray = _tangent(step, left, right)
            right.slope = step.slope * by_right
            left.slope = step.slope * by_left
        offset, error = offset + step.slope * constant, error + abs(step.slope) * stray
        size += abs(step.slope) * (abs(step.lo) + abs(step.hi))
    derived.bent = error != 0
    lo, hi = offset - error - ROUNDING * size, offset + error + ROUNDING * size
    return (min(lo, 0.0), max(hi, 0.0)) if may_stay and lo <= hi else (lo, hi)


@kernel
def _tangent(step: Record, left: Record, right: Record) -> tuple[float, float, float, float]:
    """Return a, b, c and e, such that the step is within e of a · left + b · right + c."""
    x, y = (left.lo + left.hi) / 2, (right.lo + right.hi) / 2
    if step.operation in (ADD, SUBTRACT):
        return 1.0, 1.0 if step.operation == ADD else -1.0, 0.0, 0.0
    if step.operation == MULTIPLY:
        return y, x, -x * y, (left.hi - x) * (right.hi - y)
    if step.operation == DIVIDE and not right.lo <= 0 <= right.hi:
        return 1 / y, -x / y / y, x / y, (right.hi - y) / abs(y) * max(step.hi - x / y, x / y - step.lo)
    if step.operation == ROUND and (step.hi - step.lo) * step.number > 1:
        return 1.0, 0.0, 0.0, 0.5 / step.number
    if step.operation in (MIN, MAX) and (left.hi <= right.lo or right.hi <= left.lo):
        takes_left = 1.0 if (left.hi <= right.lo) == (step.operation == MIN) else 0.0
        return takes_left, 1 - takes_left, 0.0, 0.0
    return 0.0, 0.0, (step.lo + step.hi) / 2, (step.hi - step.lo) / 2
