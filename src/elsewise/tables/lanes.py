"""Features as recipes: how each one is made from its one raw column."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from elsewise.tables.feeding import Feed, hushed
from elsewise.tables.structure import Shape

# The values of one feature: a numpy array, or one of pandas' own, which keeps categories and text as they are.
Values = Any
_MOST_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Lane:
    """The raw column itself, or output `place` of an operation on some of its lanes."""

    column: Hashable
    shape: Shape = Shape.AFFINE
    source: "Operation | None" = None
    place: int = 0

    def then(self, change: Callable[[Values], Values], shape: Shape = Shape.AFFINE) -> "Lane":
        return Operation((self,), Alone(change)).lanes(1, shape)[0]


@dataclass(frozen=True, eq=False)
class Operation:
    inputs: tuple[Lane, ...]
    apply: Callable[[list[Values]], Sequence[Values]]

    def lanes(self, count: int, shape: Shape) -> list[Lane]:
        """Return its outputs, where `shape` is how each follows the one input that it depends on."""
        shape = loosest([shape, *(lane.shape for lane in self.inputs)])
        return [Lane(self.inputs[0].column, shape, self, place) for place in range(count)]


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted sum of the lanes of several columns, which only a linear head can take apart again."""

    lanes: tuple[Lane, ...]
    weights: np.ndarray
    offset: float
    maker: str


@dataclass(frozen=True)
class Alone:
    change: Callable[[Values], Values]

    def __call__(self, inputs: list[Values]) -> list[Values]:
        return [self.change(inputs[0])]


@dataclass(frozen=True, eq=False)
class Rerun:
    """Runs the user's own step on copies of one row, with the inputs at `places` replaced."""

    step: Any
    row: Any
    places: Sequence[int]
    outputs: Sequence[int]
    width: int  # Of all the step's inputs and outputs.

    def __call__(self, inputs: list[Values]) -> list[Values]:
        size = max(1, _MOST_CELLS // self.width)
        with hushed():
            pieces = [self._run([part[at : at + size] for part in inputs]) for at in range(0, len(inputs[0]), size)]
        if len(pieces) == 1:
            return pieces[0]
        return [values_of(pd.concat(map(as_series, parts))) for parts in zip(*pieces)]

    def _run(self, inputs: list[Values]) -> list[Values]:
        copies = rows_of(self.row, np.zeros(len(inputs[0]), int))
        return columns_of(self.step.transform(replaced(copies, self.places, inputs)), self.outputs)


@dataclass(frozen=True, eq=False)
class Encoding:
    """A structure's `encode`."""

    feed: Feed
    lanes: dict[Hashable, list[Lane]]

    def __call__(self, column: Hashable, values: pd.Series) -> np.ndarray:
        lanes = self.lanes[column]
        features = np.empty((len(lanes), len(values)))
        if features.size:
            raw = values_of(self.feed.cast(column, values))
            done: dict[Operation, Sequence[Values]] = {}
            for place, lane in enumerate(lanes):
                features[place] = as_floats(_evaluated(lane, raw, done))
        return features.T


def _evaluated(lane: Lane, raw: Values, done: dict[Operation, Sequence[Values]]) -> Values:
    if lane.source is None:
        return raw
    if lane.source not in done:
        done[lane.source] = lane.source.apply([_evaluated(given, raw, done) for given in lane.source.inputs])
    return done[lane.source][lane.place]


def loosest(shapes: Sequence[Shape]) -> Shape:
    return Shape.ANY if Shape.ANY in shapes else Shape.MONOTONE if Shape.MONOTONE in shapes else Shape.AFFINE


def unblended(features: Sequence[Lane | Blend], weights: np.ndarray) -> tuple[tuple[Lane, ...], np.ndarray, np.ndarray]:
    """Return `weights @ features` as lanes, their weights and an offset."""
    parts = [(f.lanes, f.weights, f.offset) if isinstance(f, Blend) else ((f,), np.ones(1), 0.0) for f in features]
    places = {lane: place for place, lane in enumerate(dict.fromkeys(lane for part in parts for lane in part[0]))}
    direct = np.zeros((len(weights), len(places)))
    for (lanes, shares, _), weight in zip(parts, weights.T):
        direct[:, [places[lane] for lane in lanes]] += np.outer(weight, shares)
    return tuple(places), direct, weights @ np.array([part[2] for part in parts])


def values_of(column: pd.Series) -> Values:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def as_series(values: Values) -> pd.Series:
    return pd.Series(values, dtype=values.dtype)


def as_floats(values: Values) -> np.ndarray:
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values.astype(float, copy=False)
    return as_series(values).to_numpy(float, na_value=np.nan)


def width_of(table: Any) -> int:
    """Return the number of features in a DataFrame, a Series, an array or a sparse matrix."""
    return table.shape[1] if table.ndim > 1 else 1


def rows_of(table: Any, rows: np.ndarray) -> Any:
    if isinstance(table, pd.DataFrame | pd.Series):
        return table.take(rows).reset_index(drop=True)
    return table.tocsr()[rows] if sparse.issparse(table) else table[rows]


def columns_of(table: Any, places: Sequence[int]) -> list[Values]:
    if isinstance(table, pd.DataFrame | pd.Series):
        frame = table.to_frame() if table.ndim == 1 else table
        return [values_of(frame.iloc[:, place]) for place in places]
    if sparse.issparse(table):
        return list(table.tocsr()[:, list(places)].toarray().T)
    return list(np.asarray(table).reshape(len(table), -1).T[list(places)])


def replaced(table: Any, places: Sequence[int], columns: Sequence[Values]) -> Any:
    """Return a table of the same kind with other values at `places`."""
    if isinstance(table, pd.Series):
        return as_series(columns[0]).rename(table.name)
    if isinstance(table, pd.DataFrame):
        table = table.reset_index(drop=True)
        for place, values in zip(places, columns):
            table.isetitem(place, as_series(values))
        return table
    dense = table.toarray() if sparse.issparse(table) else table
    given = [np.asarray(values) if dense.dtype.kind in "OU" else _numeric(values) for values in columns]
    dense = dense.astype(np.result_type(dense, *given), order="C")
    dense.reshape(len(dense), -1)[:, list(places)] = np.column_stack(given)
    return type(table)(dense) if sparse.issparse(table) else dense


def _numeric(values: Values) -> np.ndarray:
    return values if isinstance(values, np.ndarray) and values.dtype != object else as_floats(values)
