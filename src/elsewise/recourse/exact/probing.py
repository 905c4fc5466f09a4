"""Learning what the model's own steps make of every value that a column may take, without trying them all."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from elsewise.recourse.cases import cells
from elsewise.recourse.levers import Kind, Lever
from elsewise.recourse.ranges import coarsened
from elsewise.recourse.space import Space
from elsewise.tables.structure import Linear, Shape, Structure

# A column whose effect must be tried value by value gets coarser steps if it has more.
MOST_VALUES = 2**18
VALUES_AT_ONCE = 2**16
# How far a tabulated effect may be from the straight pieces that stand for it, in units of the model's score.
CURVE_TOLERANCE = 1e-9

Probe = Callable[[np.ndarray], np.ndarray]


class Unfit(Exception):
    """The exact solver cannot serve here. The message says why."""


def is_tried_whole(lever: Lever, structure: Structure) -> bool:
    known = (Shape.AFFINE,) if isinstance(structure.head, Linear) else (Shape.AFFINE, Shape.MONOTONE)
    return lever.name in structure.features and structure.shapes[lever.name] not in known


def within_reach(space: Space, structure: Structure) -> Space:
    """Return the space with tenfold steps wherever there are too many values to try."""
    levers = (
        coarsened(lever, MOST_VALUES) if lever.kind is Kind.NUMBER and is_tried_whole(lever, structure) else lever
        for lever in space.levers
    )
    return replace(space, levers=tuple(levers))


def probe_of(lever: Lever, structure: Structure) -> Probe:
    """Return a function from a column's codes to its features."""
    if lever.kind is Kind.DERIVED and is_tried_whole(lever, structure):
        raise Unfit(f"The model bends the derived column {lever.name!r} in a way that cannot be tabulated.")

    def probe(codes: np.ndarray) -> np.ndarray:
        try:
            with np.errstate(all="ignore"):
                return structure.encode(lever.name, cells(lever, codes))
        except ValueError as error:
            raise Unfit(f"The model's steps refuse some of the values that {lever.name!r} may take.") from error

    return probe


def in_stretches(lever: Lever) -> Iterator[np.ndarray]:
    """Yield all of a lever's values, in stretches that share their ends."""
    values = lever.values()
    for start in range(0, max(len(values) - 1, 1), VALUES_AT_ONCE):
        yield values[start : start + VALUES_AT_ONCE + 1]


def bends(values: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """Return the places of a few values, between which straight lines follow `effects` (values, conditions)."""
    kept = np.zeros(len(values), bool)
    kept[[0, -1]] = True
    size = 1 << max(len(values) - 2, 0).bit_length()
    starts = np.zeros(1, np.intp)
    while size > 1 and len(starts):
        places = np.minimum(starts[:, None] + np.arange(size + 1), len(values) - 1)
        x, y = values[places], effects[places]
        shares = (x - x[:, :1]) / np.maximum(x[:, -1:] - x[:, :1], 1e-300)
        strays = np.abs(y[:, :1] + shares[..., None] * (y[:, -1:] - y[:, :1]) - y).max(axis=(1, 2)) > CURVE_TOLERANCE
        size //= 2
        starts = np.concatenate([starts[strays], starts[strays] + size])
        starts = starts[starts < len(values) - 1]
        kept[starts] = True
    return np.flatnonzero(kept)
