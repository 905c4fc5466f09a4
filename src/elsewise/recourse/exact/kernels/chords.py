"""How far a column's cost and effect stray from the chords of its blocks of knots."""

import numpy as np

from elsewise.recourse.exact.kernels import kernel
from elsewise.recourse.exact.kernels.layout import Record
from elsewise.recourse.exact.kernels.sums import sag_of_piece


@kernel
def measure_chords(columns: np.ndarray, knots: np.ndarray, curves: np.ndarray) -> None:
    for column in columns:
        size = 2
        while not column.category and size < column.end_knot - column.first_knot:
            for first in range(column.first_knot, column.end_knot - size, size):
                _measure_block(column, knots, curves, first, first + size)
            size *= 2


@kernel
def _measure_block(column: Record, knots: np.ndarray, curves: np.ndarray, first: int, last: int) -> None:
    start, end, middle = knots[first], knots[last], knots[(first + last) // 2]
    per_unit, step = 1 / (end.x - start.x), column.numerator / column.denominator
    rise = fall = bulge = rise_before = fall_before = 0.0
    for place in range(first + 1, last + 1):
        knot, before = knots[place], knots[place - 1]
        share = (knot.x - start.x) * per_unit
        rise_here = start.rise + share * (end.rise - start.rise) - knot.rise
        fall_here = start.fall + share * (end.fall - start.fall) - knot.fall
        if column.curved and knot.x - before.x > 1.5 * step:
            rise = max(rise, max(rise_here, rise_before) + sag_of_piece(knot.rise - before.rise, column.weight))
            fall = max(fall, max(fall_here, fall_before) + sag_of_piece(knot.fall - before.fall, column.weight))
        rise, fall, rise_before, fall_before = max(rise, rise_here), max(fall, fall_here), rise_here, fall_here
        for condition in range(curves.shape[1] if column.tabulated else 0):
            chord = curves[first, condition] + share * (curves[last, condition] - curves[first, condition])
            bulge = max(bulge, curves[place, condition] - chord)
    middle.sag_rise, middle.sag_fall, middle.bulge = rise, fall, bulge
