"""A model that we can see through: each column is turned into features alone, and a linear or tree head scores them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd


class Shape(StrEnum):
    """What is known, from the kind of each step, of how all of a column's features follow its number."""

    AFFINE = "affine"
    MONOTONE = "monotone"  # Each feature only rises or only falls.
    ANY = "any"


@dataclass(frozen=True, eq=False)
class Linear:
    weights: np.ndarray  # (scores, features)
    bias: np.ndarray  # (scores,)

    def scores(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weights.T + self.bias


@dataclass(frozen=True, eq=False)
class Trees:
    """All nodes of all trees. The scores are `bias` plus the `value` of the leaf that each tree reaches.

    A plain node sends a feature z left if z <= threshold in float64: the library's own precision and sign are folded
    into the threshold. A node with `table >= 0` looks a whole number z up in that row of `tables`, whose last entry
    stands for all other numbers. NaN goes by `missing_left`; `encode` turns any other value that stands for missing
    into NaN, and the column's shape is then ANY, as it is for a feature that is looked up.
    """

    roots: np.ndarray
    feature: np.ndarray  # −1 at a leaf.
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    missing_left: np.ndarray
    table: np.ndarray
    tables: np.ndarray
    value: np.ndarray  # (nodes, scores)
    bias: np.ndarray  # (scores,)

    def goes_left(self, nodes: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Say whether each node sends its feature's value `z` left. The two broadcast."""
        left = z <= self.threshold[nodes]
        if len(self.tables):
            rows, last = self.table[nodes], self.tables.shape[1] - 1
            entries = np.where((z >= 0) & (z < last) & (z == np.floor(z)), z, last).astype(np.intp)
            left = np.where(rows >= 0, self.tables[rows, entries], left)
        return np.where(np.isnan(z), self.missing_left[nodes], left)

    def scores(self, features: np.ndarray) -> np.ndarray:
        nodes = np.tile(self.roots, len(features))
        going = np.arange(len(nodes))
        while len(going := going[self.feature[nodes[going]] >= 0]):
            at = nodes[going]
            left = self.goes_left(at, features[going // len(self.roots), self.feature[at]])
            nodes[going] = np.where(left, self.left[at], self.right[at])
        return self.value[nodes.reshape(len(features), len(self.roots))].sum(1) + self.bias


@dataclass(frozen=True, eq=False)
class Structure:
    """`encode` gives, by the user's own steps, one column's features (rows, len(features[column])) in float64."""

    features: dict[Hashable, np.ndarray]
    shapes: dict[Hashable, Shape]
    encode: Callable[[Hashable, pd.Series], np.ndarray]
    head: Linear | Trees
    tolerance: float  # How far the model's own arithmetic may put a score from ours.


@dataclass(frozen=True, eq=False)
class Conditions:
    """A goal in terms of a structure's scores: each slack, `weights @ scores − floors`, must be at least 0.

    If `joint`, the sum of exp(−slack) must also be at most 1, which is a threshold on one output of a softmax.
    A floor of +inf cannot be reached, and one of −inf always is.
    """

    weights: np.ndarray  # (conditions, scores)
    floors: np.ndarray
    strict: np.ndarray  # Whether the model decides a tie against the goal.
    joint: bool = False
