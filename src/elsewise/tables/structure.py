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


@dataclass(frozen=True, eq=False)
class Trees:
    """All nodes of all trees. The scores are `bias` plus the `value` of the leaf that each tree reaches.

    A plain node sends a feature z left if z <= threshold in float64: the library's own precision and sign are folded
    into the threshold. A node with `table >= 0` looks a whole number z up in that row of `tables`, whose last entry
    stands for all other numbers. NaN, and a value that the node takes for missing, goes by `missing_left`.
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
    """

    weights: np.ndarray  # (conditions, scores)
    floors: np.ndarray
    strict: np.ndarray  # Whether the model decides a tie against the goal.
    joint: bool = False
