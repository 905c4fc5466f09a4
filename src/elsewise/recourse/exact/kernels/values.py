"""The values that one column may hold, and what they cost."""

import math

import numpy as np

from elsewise.recourse.exact.kernels import kernel
from elsewise.recourse.exact.kernels.layout import Record

UP, DOWN = 1.0, -1.0


@kernel
def last_at_most(knots: np.ndarray, first: int, end: int, value: float) -> int:
    """Return the last of some knots that is not above `value`, or the first."""
    count = end - first
    while count > 1:
        half = count >> 1
        first += half if knots[first + half].x <= value else 0
        count -= half
    return first


@kernel
def nearest(column: Record, knots: np.ndarray, value: float, way: float) -> float:
    """Return the first value that the cell may hold, going from `value` up or down. It is infinite if there is none."""
    if column.derived and column.low <= column.high:
        return value
    if column.category:
        count = column.end_knot - column.first_knot
        value = min(max(value, -1.0), float(count))
        code = max(math.ceil(value), 0) if way > 0 else min(math.floor(value), count - 1)
        while 0 <= code < count:
            if knots[column.first_knot + code].rise < np.inf:
                return float(code)
            code += int(way)
        return way * np.inf
    start = max(value, column.low) if way > 0 else min(value, column.high)
    found = way * np.inf
    if column.low <= start <= column.high:
        multiple = np.rint(start * column.denominator / column.numerator)
        while True:
            found = multiple * column.numerator / column.denominator
            if way * found >= way * start and not _barred(column, knots, found):
                break
            multiple += way
        if not column.low <= found <= column.high:
            found = way * np.inf
    return column.own if way * value <= way * column.own < way * found else found


@kernel
def _barred(column: Record, knots: np.ndarray, value: float) -> bool:
    first, end = column.first_barred, column.end_barred
    return first < end and knots[last_at_most(knots, first, end, value)].x == value


@kernel
def beyond(column: Record, knots: np.ndarray, value: float, way: float) -> float:
    """Return the next value after `value`."""
    return nearest(column, knots, np.nextafter(value, way * np.inf), way)


@kernel
def narrow(column: Record, knots: np.ndarray, lo: float, hi: float) -> bool:
    """Keep the box within `lo` and `hi`, and say whether anything is left."""
    if lo > column.lo:
        column.lo = nearest(column, knots, lo, UP)
    if hi < column.hi:
        column.hi = nearest(column, knots, hi, DOWN)
    return column.lo <= column.hi


@kernel
def piece_of(column: Record, knots: np.ndarray, value: float) -> int:
    """Return the knot that begins the piece in which `value` lies."""
    return last_at_most(knots, column.first_knot, column.end_knot - 1, value)


@kernel
def share_of(knots: np.ndarray, first: int, last: int, value: float) -> float:
    return (value - knots[first].x) / (knots[last].x - knots[first].x)


@kernel
def price_in(column: Record, knots: np.ndarray, piece: int, value: float) -> float:
    share = share_of(knots, piece, piece + 1, value)
    height = knots[piece].height + share * (knots[piece + 1].height - knots[piece].height)
    if not column.curved:
        return column.weight * abs(height - column.own_height)
    ratio = (1 - column.own_height) / (1 - height) if value > column.own else column.own_height / height
    return column.weight * math.log(max(ratio, 1.0))


@kernel
def price(column: Record, knots: np.ndarray, value: float) -> float:
    if column.category:
        return knots[column.first_knot + int(value)].rise
    if value == column.own or column.derived:
        return 0.0
    return price_in(column, knots, piece_of(column, knots, value), value)


@kernel
def settle(column: Record, knots: np.ndarray) -> float:
    """Find the box's cheapest value, and return its cost."""
    column.point = min(max(column.own, column.lo), column.hi)
    column.price = price(column, knots, column.point)
    if column.category and column.price > 0:
        for code in range(int(column.lo), int(column.hi) + 1):
            if knots[column.first_knot + code].rise < column.price:
                column.point, column.price = code, knots[column.first_knot + code].rise
    return column.price


@kernel
def afford(column: Record, knots: np.ndarray, most: float) -> bool:
    """Drop the values that cost more than `most` from a settled column, and say whether anything is left."""
    if column.price > most:
        return False
    if column.category:
        for knot in range(column.first_knot, column.end_knot):
            if knots[knot].rise > most:
                knots[knot].rise = np.inf
        return refresh(column, knots)
    column.lo, column.hi = _reach(column, knots, column.lo, DOWN, most), _reach(column, knots, column.hi, UP, most)
    return True


@kernel
def refresh(column: Record, knots: np.ndarray) -> bool:
    """Move the box's ends off categories that have been ruled out."""
    column.lo, column.hi = nearest(column, knots, column.lo, UP), nearest(column, knots, column.hi, DOWN)
    return column.lo <= column.hi


@kernel
def _reach(column: Record, knots: np.ndarray, far: float, way: float, most: float) -> float:
    if price(column, knots, far) <= most:
        return far
    near = column.point
    while True:
        middle = between(column, knots, near, far, way)
        if middle == far:
            return near
        if price(column, knots, middle) <= most:
            near = middle
        else:
            far = middle


@kernel
def between(column: Record, knots: np.ndarray, near: float, far: float, way: float) -> float:
    """Return a value about halfway from `near` to `far`, or `far` if there is none between them."""
    middle = nearest(column, knots, (near + far) / 2, -way)
    return middle if middle != near else beyond(column, knots, near, way)
