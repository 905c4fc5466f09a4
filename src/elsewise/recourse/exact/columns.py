"""Levers with their costs and effects, as the kernels' columns and knots."""

from collections.abc import Sequence

import numpy as np

from elsewise.core.errors import InputError
from elsewise.recourse.exact.compiled import build_hulls
from elsewise.recourse.exact.kernels.layout import COLUMN, KNOT
from elsewise.recourse.exact.linear import Effect
from elsewise.recourse.levers import Kind, Lever
from elsewise.recourse.space import Space
from elsewise.recourse.tariffs import Rate, Scale, Tariff


def scale_of(lever: Lever, tariff: Tariff, own: float | None = None) -> Scale:
    """Return a number's cost as a scale. The user's own function is one only as seen from a row's `own` value."""
    if isinstance(tariff, Scale):
        return tariff
    if isinstance(tariff, Rate):
        ends = np.array([-(2.0**200), 0.0, 2.0**200])
        return Scale(ends, ends, weight=tariff.per_unit)
    if own is None or not lever.moves or np.isnan(own):
        return Scale(np.zeros(1), np.zeros(1))
    values = lever.values()
    values = values[np.where(values > own, lever.rises, lever.falls) & (values != own)]
    heights = np.sign(values - own) * tariff(np.full(len(values), own), values)
    place = np.searchsorted(values, own)
    values, heights = np.insert(values, place, own), np.insert(heights, place, 0.0)
    if not (np.diff(heights) >= 0).all():
        raise InputError(
            f"Your cost for {lever.name!r} falls somewhere as the change from {own:g} grows. Give one that never does."
        )
    return Scale(values, heights)


def heights_on(scale: Scale, values: np.ndarray) -> np.ndarray:
    # A rate's scale is the number itself, which interpolation between its far ends would round away.
    return values if scale.knots is scale.heights else np.interp(values, scale.knots, scale.heights)


def lay_out_columns(
    space: Space, scales: Sequence[Scale | None], effects: dict[int, Effect], conditions: int, switches: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the columns, the knots and the curves. The categories' knots come first, and `switches` columns last."""
    levers = space.levers
    columns = np.zeros(len(levers) + switches, COLUMN)
    columns["numerator"] = columns["denominator"] = columns["high"] = 1.0
    columns["counted"][: len(levers)] = space.counted
    order = sorted(range(len(levers)), key=lambda place: not levers[place].is_category)
    places = [_knots_of(levers[place], scales[place], effects.get(place)) for place in order]
    knots = np.zeros(sum(map(len, places)) + sum(len(lever.barred) for lever in levers), KNOT)
    curves, filled = np.zeros((len(knots), conditions)), 0
    for place, x in zip(order, places):
        lever, column, scale, effect = levers[place], columns[place], scales[place], effects.get(place)
        own = slice(filled, filled + len(x))
        column["numerator"], column["denominator"] = lever.step.numerator, lever.step.denominator
        column["category"], column["derived"] = lever.is_category, lever.kind is Kind.DERIVED
        column["first_knot"], column["end_knot"], filled = own.start, own.stop, own.stop
        column["rises"], column["falls"], knots["x"][own] = lever.rises, lever.falls, x
        if scale is not None and lever.moves:
            heights = knots["height"][own] = heights_on(scale, x)
            column["weight"], column["curved"] = scale.weight, scale.logarithmic
            knots["rise"][own] = scale.weight * (-np.log(1 - heights) if scale.logarithmic else heights)
            knots["fall"][own] = -scale.weight * (np.log(heights) if scale.logarithmic else heights)
        if effect is not None and effect.values is not None and effect.effects is not None:
            column["tabulated"] = True
            for condition in range(conditions):
                curves[own, condition] = np.interp(x, effect.values, effect.effects[:, condition])
    for lever, column in zip(levers, columns):
        knots["x"][filled : filled + len(lever.barred)] = lever.barred
        column["first_barred"], column["end_barred"] = filled, filled + len(lever.barred)
        filled += len(lever.barred)
    return columns, knots, curves


def corners_of(columns: np.ndarray, knots: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """Return the corners of the hulls, whose places are noted in `knots`."""
    # At worst every corner is on a hull at every size of block, both ways.
    corners = np.empty(5 * len(knots) * len(knots).bit_length(), np.int32)
    return corners[: build_hulls(columns, knots, curves, corners)].copy()


def _knots_of(lever: Lever, scale: Scale | None, effect: Effect | None) -> np.ndarray:
    """Return values on the lever's steps, between which both its scale and its effect are straight."""
    if lever.is_category:
        return np.arange(len(lever.levels) + 2.0)
    if scale is None or not lever.moves:
        return np.arange(2.0)
    inside = scale.knots[(scale.knots > lever.low) & (scale.knots < lever.high)]
    below = lever.rounded_down(inside)
    ends = [lever.low, lever.high if lever.low < lever.high else lever.high + float(lever.step)]
    bends = effect.values if effect is not None and effect.values is not None else np.zeros(0)
    return np.unique(np.concatenate([ends, below, lever.rounded_up(inside[below != inside]), bends]))
