"""LIME for rows: a weighted linear fit of the score to which columns keep the row's own value."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from elsewise.recourse.mixing import Mixing, Shares, all_subsets, with_every_donor
from elsewise.tables.goals import Goal

# Times the root of the number of columns, as in the `lime` package.
_KERNEL_WIDTH = 0.75


class Lime(Mixing):
    """Each subset is scored against every reference row. So an additive model is fitted exactly, without noise."""

    def __init__(self, goal: Goal) -> None:
        super().__init__(goal, most_references=50)
        self._subsets = min(2**self.columns, max(256, 4 * self.columns))

    def described(self, references: int) -> str:
        return f"LIME, fitted to {self._subsets:,} subsets of the columns."

    def against(self, reference: pd.DataFrame, seed: int) -> Callable[[pd.DataFrame], Shares]:
        if self._subsets == 2**self.columns:
            kept = all_subsets(self.columns)
        else:
            half = np.random.default_rng(seed).random((self._subsets // 2, self.columns)) < 0.5
            half[0] = True  # The row itself.
            kept = np.vstack([half, ~half])
        weights = np.exp(-(~kept).sum(1) / (2 * _KERNEL_WIDTH**2 * self.columns))
        weights /= weights.sum()
        design = kept - weights @ kept
        solver = np.linalg.pinv(np.sqrt(weights)[:, None] * design) * np.sqrt(weights)

        def fit(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            means = scores.reshape(len(scores), len(kept), -1).mean(2)
            means -= means[:, :1]  # So that a constant score gives exact zeros.
            means -= (means @ weights)[:, None]
            values = means @ solver.T
            missed, spread = (means - values @ design.T) ** 2 @ weights, means**2 @ weights
            return values, 1 - missed / np.where(spread > 0, spread, 1)

        return self.explainer(reference, *with_every_donor(kept, len(reference)), fit)
