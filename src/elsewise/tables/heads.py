"""What a reader makes of the estimator at a model's end, and the pieces that the readers of trees share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from elsewise.tables.links import Link
from elsewise.tables.structure import Linear, Trees


@dataclass(frozen=True, eq=False)
class Head:
    form: Linear | Trees
    link: Link
    single: bool = False  # Whether the library sums in float32.
    rounding: Callable[[np.ndarray], np.ndarray] | None = None  # How a number becomes a category.
    # By feature, the tests for numbers that the library takes for missing.
    gaps: dict[int, Callable[[np.ndarray], np.ndarray]] = field(default_factory=dict)


def joined(
    sizes: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    children: tuple[np.ndarray, np.ndarray],
    missing_left: np.ndarray,
    value: np.ndarray,
    bias: np.ndarray,
    looked_up: tuple[np.ndarray, np.ndarray] | None = None,
) -> Trees:
    """Return trees from their nodes end to end. Children count within their tree, and a leaf's are negative.

    `looked_up` holds the nodes that split on categories, and their tables.
    """
    roots = np.cumsum(sizes) - sizes
    leaf, starts = children[0] < 0, roots.repeat(sizes)
    left, right = (np.where(leaf, -1, starts + side) for side in children)
    nodes, tables = looked_up or (np.empty(0, int), np.empty((0, 1), bool))
    table = np.full(len(leaf), -1)
    table[nodes] = np.arange(len(nodes))
    return Trees(
        roots=roots,
        feature=np.where(leaf, -1, feature.astype(np.int64)),
        threshold=np.where(leaf | (table >= 0), 0.0, threshold),
        left=left,
        right=right,
        missing_left=missing_left.astype(bool),
        table=table,
        tables=tables,
        value=np.where(leaf[:, None], value.astype(float), 0.0),
        bias=np.asarray(bias, float).ravel(),
    )


def by_score(values: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """Return the (nodes, count) values of trees that each add to one score."""
    return values[:, None] * (scores[:, None] == np.arange(count))


def last_rounding_to(limit: np.ndarray) -> np.ndarray:
    """Return the largest float64 that is at most `limit` once it is rounded to float32."""
    with np.errstate(over="ignore"):
        below = limit.astype(np.float32)
        below = np.where(below > limit, np.nextafter(below, np.float32(-np.inf)), below)
        middle = (below.astype(float) + np.nextafter(below, np.float32(np.inf))) / 2
        # The middle itself rounds to whichever neighbour is even.
        return np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))


def bits(words: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Return sets of categories, each given as 32-bit words, as rows of flags with one more that is False."""
    padded = np.zeros((len(words), max(map(len, words))), "<u4")
    for row, own in zip(padded, words):
        row[: len(own)] = own
    return np.pad(np.unpackbits(padded.view(np.uint8), axis=1, bitorder="little"), ((0, 0), (0, 1))).astype(bool)
