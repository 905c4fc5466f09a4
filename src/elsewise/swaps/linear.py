"""Edits on a linear head. Each adds a fixed amount to the target's lead over every rival, whatever came before."""

import numpy as np
import torch

MOST_GAINS = 2**25
_STEEPEST = 300  # Past gains of this size, products of exponentials could round to zero.
_FLOOR = -1e30  # For a class that is switched off.


class Gains:
    """The target's leads over its rivals, and the gain of each edit: `coming[cell, :, source] − leaving[cell]`.

    `weights` are shaped (cells, classes, channels). After pooling the place of an edit does not matter, and they and
    `coming` have one row for all cells.
    """

    def __init__(
        self, weights: np.ndarray, features: np.ndarray, sources: np.ndarray, logits: np.ndarray, target: int
    ) -> None:
        self.target, self.start = target, np.maximum(logits, _FLOOR)
        self.rivals, self.pooled = np.arange(len(logits)) != target, len(weights) == 1
        self.leads = self.start[target] - self.start[self.rivals]
        leading = weights[:, target, None] - weights.compress(self.rivals, 1)
        self.leaving = _times(features, leading[0].T) if self.pooled else np.einsum("nrc,nc->nr", leading, features)
        self.coming = _times(leading.reshape(-1, sources.shape[1]), sources.T).reshape(len(leading), -1, len(sources))

    def of(self, cell: int, source: int) -> np.ndarray:
        return self.coming[0 if self.pooled else cell, :, source] - self.leaving[cell]


class LinearTrials:
    """The odds against the target are a sum of exponentials, and those of `coming` are taken once for all steps."""

    def __init__(self, gains: Gains) -> None:
        self.gains, self.logits, self._leads = gains, gains.start.copy(), gains.leads.copy()
        largest, losses = max(gains.coming.max(), -gains.coming.min()), -gains.coming
        self._factors = np.exp(losses, out=losses) if largest < _STEEPEST else None
        self.tie = 1e-12 * (1 + largest)

    def log_odds(self, bonus: np.ndarray) -> np.ndarray:
        behind = self.gains.leaving - self._leads
        if self._factors is None:
            coming = np.broadcast_to(self.gains.coming, (*behind.shape, bonus.shape[1]))
            return -np.stack([np.logaddexp.reduce(own[:, None] - new) for own, new in zip(behind, coming)])
        furthest = behind.max(1, keepdims=True)
        shares = np.exp(behind - furthest)
        odds = _times(shares if self.gains.pooled else shares[:, None], self._factors).reshape(bonus.shape)
        return np.subtract(-furthest, np.log(odds, out=odds), out=odds)

    def apply(self, cell: int, source: int) -> None:
        self._leads += self.gains.of(cell, source)
        # Up to a constant, which changes no probability.
        self.logits[self.gains.rivals] = self.logits[self.gains.target] - self._leads


def _times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """In torch, since NumPy's own threads would go on spinning, and take the cores from the network's."""
    return torch.matmul(torch.from_numpy(left), torch.from_numpy(right)).numpy()
