"""Interventional Shapley values by raw column: exact where we see the model's structure or it has few columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from math import comb

import numpy as np
import pandas as pd
from scipy.special import expit

from elsewise.recourse.mixing import Method, Mixing, Shares, all_subsets, prediction_scale, with_every_donor
from elsewise.tables.goals import ClassGoal, Goal, RangeGoal
from elsewise.tables.structure import Linear, Trees

# From rows, the values (rows, columns) of one weighted sum of the scores, and that sum's mean over the reference.
Along = Callable[[pd.DataFrame], tuple[np.ndarray, float]]

_MOST_MIXTURES_ENUMERATED = 2**15
_PAIRS_OF_ORDERS = 100
_FEATURES_AT_ONCE = 2**24
_ROWS_AT_ONCE = 2**14


def shapley_for(goal: Goal) -> Method:
    if goal.conditions is None or goal.model.structure is None:
        return Called(goal)
    if isinstance(goal.model.structure.head, Linear):
        return OfLinear(goal)
    trees = OfTrees(goal)
    return trees if trees.fits else Called(goal)


class Called(Mixing):
    def __init__(self, goal: Goal) -> None:
        super().__init__(goal, most_references=_PAIRS_OF_ORDERS)

    def described(self, references: int) -> str:
        if self._enumerates(references):
            return "Exact Shapley values, from every subset of the columns."
        return f"Shapley values, estimated from {2 * self._pairs(references)} orders of the columns."

    def against(self, reference: pd.DataFrame, seed: int) -> Callable[[pd.DataFrame], Shares]:
        return self._enumerated(reference) if self._enumerates(len(reference)) else self._sampled(reference, seed)

    def _enumerates(self, references: int) -> bool:
        return 2**self.columns * references <= _MOST_MIXTURES_ENUMERATED

    def _pairs(self, references: int) -> int:
        return self.most_references // references * references

    def _enumerated(self, reference: pd.DataFrame) -> Callable[[pd.DataFrame], Shares]:
        kept = all_subsets(self.columns)
        chances = np.array([1 / (self.columns * comb(self.columns - 1, size)) for size in range(self.columns)])

        def share_out(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            means, values = scores.reshape(len(scores), len(kept), -1).mean(2), []
            for has in kept.T:
                values.append((means[:, has] - means[:, ~has]) @ chances[kept[~has].sum(1)])
            return np.column_stack(values), np.full(len(scores), np.nan)

        return self.explainer(reference, *with_every_donor(kept, len(reference)), share_out)

    def _sampled(self, reference: pd.DataFrame, seed: int) -> Callable[[pd.DataFrame], Shares]:
        """Walk from each reference row to the row, a column at a time, in a random order and in its reverse."""
        pairs = self._pairs(len(reference))
        turns = np.random.default_rng(seed).random((pairs, self.columns)).argsort(1)
        turns = np.vstack([turns, self.columns - 1 - turns])
        kept = turns[:, None, :] < np.arange(self.columns + 1)[:, None]
        donors = np.repeat(np.arange(len(turns)) % len(reference), self.columns + 1)

        def share_out(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            gains = np.diff(scores.reshape(len(scores), len(turns), -1))
            return np.take_along_axis(gains, turns[None], 2).mean(1), np.full(len(scores), np.nan)

        return self.explainer(reference, kept.reshape(-1, self.columns), donors, share_out)


class Seen(ABC):
    """A goal may have several conditions, as with rival classes. Each row is explained on the one it fails most."""

    most_references: int

    def __init__(self, goal: Goal) -> None:
        assert goal.model.structure and goal.conditions
        self.structure, self.conditions, self.used = goal.model.structure, goal.conditions, goal.model.used
        self.scale = _scale(goal, self.conditions.weights)
        self.features = {name: places for name, places in self.structure.features.items() if len(places)}
        self.width = 1 + max((places.max() for places in self.features.values()), default=0)

    def against(self, reference: pd.DataFrame, seed: int) -> Callable[[pd.DataFrame], Shares]:
        sums = [self._along(weights, reference) for weights in self.conditions.weights]

        def explain_block(rows: pd.DataFrame) -> tuple[np.ndarray, ...]:
            values, baselines = map(np.array, zip(*(along(rows) for along in sums)))
            scores, each = values.sum(2) + baselines[:, None], np.arange(len(rows))
            worst = (scores - self.conditions.floors[:, None]).argmin(0)
            return values[worst, each], scores[worst, each], baselines[worst], np.full(len(rows), np.nan)

        return lambda rows: Shares(*map(np.concatenate, zip(*map(explain_block, self._blocks(rows)))))

    def _blocks(self, rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
        size = int(np.clip(_FEATURES_AT_ONCE // self.width, 1, _ROWS_AT_ONCE))
        return (rows.iloc[start : start + size] for start in range(0, len(rows), size))

    def _encoded(self, rows: pd.DataFrame) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield each column's place, its features' places, and their values."""
        for column, name in enumerate(self.used):
            if name in self.features:
                yield column, self.features[name], self.structure.encode(name, rows[name])

    @abstractmethod
    def _along(self, weights: np.ndarray, reference: pd.DataFrame) -> Along: ...


class OfLinear(Seen):
    most_references = 1_000_000

    def described(self, references: int) -> str:
        return "Exact Shapley values, from the model's weights."

    def _along(self, weights: np.ndarray, reference: pd.DataFrame) -> Along:
        head = self.structure.head
        assert isinstance(head, Linear)
        slopes = weights @ head.weights

        def terms(rows: pd.DataFrame) -> np.ndarray:
            each = np.zeros((len(rows), len(self.used)))
            for column, places, features in self._encoded(rows):
                each[:, column] = features @ slopes[places]
            return each

        means = np.sum([terms(block).sum(0) for block in self._blocks(reference)], axis=0) / len(reference)
        return lambda rows: (terms(rows) - means, means.sum() + weights @ head.bias)


class OfTrees(Seen):
    def __init__(self, goal: Goal) -> None:
        from elsewise.recourse.shapley_trees import MOST_COLUMNS_ON_A_PATH, depth_of

        super().__init__(goal)
        assert isinstance(self.structure.head, Trees)
        self.trees, self.depth = self.structure.head, depth_of(self.structure.head)
        self.fits = min(self.depth, len(self.used)) <= MOST_COLUMNS_ON_A_PATH
        # Each reference row visits each node.
        most = min(10**8 // len(self.trees.feature), _FEATURES_AT_ONCE // self.width)
        self.most_references = int(np.clip(most // 100 * 100, 100, 10_000))
        self.owners = np.zeros(self.width, np.int64)
        for column, name in enumerate(self.used):
            self.owners[self.features.get(name, [])] = column

    def described(self, references: int) -> str:
        return "Exact Shapley values, from the model's trees."

    def _along(self, weights: np.ndarray, reference: pd.DataFrame) -> Along:
        from elsewise.recourse.shapley_trees import tree_values

        leaves, theirs = self.trees.value @ weights, self._matrix(reference)

        def along(rows: pd.DataFrame) -> tuple[np.ndarray, float]:
            features = np.hstack([self._matrix(rows), theirs])
            values = np.zeros((len(self.used), len(rows)))
            baseline = tree_values(self.trees, leaves, self.owners, self.depth, features, values)
            return values.T, baseline + weights @ self.trees.bias

        return along

    def _matrix(self, rows: pd.DataFrame) -> np.ndarray:
        matrix = np.zeros((self.width, len(rows)))
        for _, places, features in self._encoded(rows):
            matrix[places] = features.T
        return matrix


def _scale(goal: Goal, weights: np.ndarray) -> str:
    """Name the sum of scores that is shared out, by how the model's output follows it."""
    link = goal.model.link
    assert link
    if len(goal.model.classes or ()) > 2 and isinstance(goal, ClassGoal):
        rival = "" if np.count_nonzero(weights[0]) == 1 else ", less that of the row's strongest rival"
        return f"the model's raw score for {goal.label}{rival}"
    probe = np.linspace(0.1, 0.9, 5)[:, None]
    outputs = link.outputs(probe) if link.output and link.count == 1 else np.full((len(probe), 2), np.nan)
    is_output = np.allclose(outputs[:, -1], probe[:, 0])
    if isinstance(goal, RangeGoal):
        return prediction_scale(goal) if is_output else prediction_scale(goal, "the model's raw score, before its link")
    assert isinstance(goal, ClassGoal)
    if is_output:
        return f"the probability of {goal.label}" + (", less 1" if weights[0, 0] < 0 else "")
    if np.allclose(outputs[:, -1], expit(probe[:, 0])):
        return f"the log-odds of {goal.label}"
    return f"the model's raw score for {goal.label}, before any calibration"
