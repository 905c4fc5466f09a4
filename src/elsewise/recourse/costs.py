"""Each column's tariff, from the data or from the user."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from elsewise.core.errors import InputError, explained, listing
from elsewise.recourse.actions import is_amount
from elsewise.recourse.coding import cells
from elsewise.recourse.columns import Column
from elsewise.recourse.levers import Kind, Lever
from elsewise.recourse.names import categories_of, nearest
from elsewise.recourse.tariffs import Entry, Rate, Scale, Tariff
from elsewise.recourse.terms import worths

COSTS = ("log_percentile", "percentile", "max_percentile", "mad")
MOST_STEPS_FOR_A_FUNCTION = 10_000


@dataclass(frozen=True, eq=False)
class OwnCost:
    """The user's function of the old and the new raw values, as a tariff."""

    function: Callable[[np.ndarray, np.ndarray], Any]
    lever: Lever
    weight: float

    def __call__(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        name, (old, new) = self.lever.name, np.broadcast_arrays(old, new)
        # Numbers stay in float64, since `new - old` would wrap around in an unsigned dtype.
        raw = [
            np.asarray(cells(self.lever, codes.ravel())) if self.lever.is_category else codes.flatten()
            for codes in (old, new)
        ]
        raw = [values.astype(np.int64) if values.dtype.kind == "u" else values for values in raw]
        with explained(f"The cost of {name!r} failed", "It must take two arrays, old and new, and return one."):
            costs = np.broadcast_to(np.asarray(self.function(*raw), float), old.size)
        if len(bad := np.flatnonzero(~(np.isfinite(costs) & (costs >= 0)))):
            raise InputError(
                f"The cost of {name!r} is {costs[bad[0]]:g} for a move from {raw[0][bad[0]]} to {raw[1][bad[0]]}. "
                "It must be finite and at least 0; forbid moves with bounds, directions or rules."
            )
        return self.weight * costs.reshape(old.shape)


def check_cost_name(name: Any) -> str:
    if not isinstance(name, str) or name not in COSTS:
        raise InputError(f"There is no cost {name!r}. {nearest(name, COSTS)}")
    return name


def tariff_for(column: Column, lever: Lever, cost: Any, weight: float) -> Tariff:
    if isinstance(cost, str):
        check_cost_name(cost)
    elif not (callable(cost) or isinstance(cost, Mapping) or (is_amount(cost) and cost >= 0)):
        raise InputError(
            f"The cost of {column.name!r} is {cost!r}. Give a number from 0 up for each unit, one of "
            f"{listing(COSTS)}, a fee for each category, or a function of the old and the new values."
        )
    if lever.kind is Kind.DERIVED or len(column.seen) < 2:
        return Entry(np.zeros(len(lever.levels))) if lever.is_category else Rate(0.0)
    if isinstance(cost, str):
        return _named(column, cost, weight)
    if isinstance(cost, Mapping):
        return Entry(weight * _fees(lever, cost))
    if callable(cost):
        return _checked(OwnCost(cost, lever, weight), column)
    if lever.kind is Kind.ORDERED:
        ranks = np.arange(len(lever.levels) - len(lever.special))
        return Scale(ranks.astype(float), worths(lever)[ranks], weight=weight * cost)
    return Entry(np.full(len(lever.levels), weight * cost)) if lever.is_category else Rate(weight * cost)


def cost_in_words(lever: Lever, cost: Any, weight: float) -> str:
    if isinstance(cost, Mapping):
        words = ", ".join(f"{fee:g} to reach {level}" for level, fee in cost.items())
    elif callable(cost):
        words = "a function"
    else:
        unit = "change" if lever.kind is Kind.UNORDERED else "unit"
        words = cost if isinstance(cost, str) else f"{cost:g} for each {unit}"
    return words if weight == 1 else f"{words}, times {weight:g}"


def _named(column: Column, cost: str, weight: float) -> Tariff:
    counts, rows = column.counts, column.counts.sum()
    if cost == "mad":
        if column.kind is not Kind.NUMBER:
            return Entry(np.full(len(column.levels), weight))
        values = np.repeat(column.seen, counts)
        deviations = np.abs(values - np.median(values))
        return Rate(weight / float(np.median(deviations) or deviations.mean()))
    if column.kind is not Kind.UNORDERED:
        percentiles = (np.cumsum(counts) - counts / 2 + 0.5) / (rows + 1)
        return Scale(column.seen, percentiles, cost == "log_percentile", weight)
    shares = np.full(len(column.levels), 1 / rows)  # Levels that the data lacks are barred, but keep a finite fee.
    shares[column.seen.astype(np.intp)] = counts / rows
    return Entry(weight * (-np.log(shares) if cost == "log_percentile" else 1 - shares))


def _fees(lever: Lever, given: Mapping[Any, Any]) -> np.ndarray:
    if not lever.is_category:
        raise InputError(
            f"The cost of {lever.name!r} has a fee for each category, but it is a number. "
            "Give a cost for each unit, or list it in `unordered` or `ordered`."
        )
    names, fees = categories_of(lever.name, lever.levels), np.full(len(lever.levels), np.nan)
    for level, fee in given.items():
        if not is_amount(fee) or fee < 0:
            raise InputError(f"The fee for {level!r} in {lever.name!r} is {fee!r}. Give a finite number from 0 up.")
        fees[names.place(level, "its cost")] = fee
    if lacking := [lever.levels[place] for place in lever.values().astype(int) if np.isnan(fees[place])]:
        raise InputError(f"The cost of {lever.name!r} has no fee for {listing(map(repr, lacking))}. Give each a fee.")
    return np.nan_to_num(fees)


def _checked(tariff: OwnCost, column: Column) -> OwnCost:
    """Try the function on some moves. Solvers stop at the nearest value that will do, so it must not fall."""
    lever = tariff.lever
    if not lever.moves or not (values := lever.values()).size:
        return tariff
    targets = _spread(values, 200)
    for old in _spread(column.seen, 12):
        sides = [(lever.rises, targets[targets > old]), (lever.falls, targets[targets < old][::-1])]
        for new in (new for permitted, new in sides if permitted and new.size):
            costs = tariff(np.full(len(new), old), new)
            falls = np.flatnonzero(np.diff(costs) < -1e-9 * costs.max())
            if falls.size and lever.kind is not Kind.UNORDERED:
                start, near, far = cells(lever, np.array([old, *new[falls[0] : falls[0] + 2]]))
                raise InputError(
                    f"The cost of {lever.name!r} is lower from {start} to {far} than from {start} to {near}. "
                    "It must not fall as the move grows."
                )
    return tariff


def _spread(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).astype(np.intp)]
