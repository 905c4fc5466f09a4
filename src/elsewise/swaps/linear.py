"""Edits on a linear head. Each adds a fixed amount to the target's lead over every rival, whatever came before."""

import numpy as np

MOST_GAINS = 2**25
_STEEPEST = 300  # Past this spread of gains, products of exponentials could round to zero.
_FLOOR = -1e30  # For a class that is switched off.


class Gains:
    """The target's leads over its rivals, and the gain of each edit: `coming[cell, source] − leaving[cell]`.

    After pooling the place of an edit does not matter, and `coming` has one row for all cells.
    """

    def __init__(
        self, weights: np.ndarray, features: np.ndarray, sources: np.ndarray, logits: np.ndarray, target: int
    ) -> None:
        self.target, self.start = target, np.maximum(logits, _FLOOR)
        self.rivals = np.arange(len(logits)) != target
        self.pooled = len(weights) == 1
        self.leads = self._leads(self.start)
        own = features @ weights[0] if self.pooled else (features[:, None] @ weights)[:, 0]
        self.leaving, self.coming = self._leads(own), self._leads(sources @ weights)

    def of(self, cell: int, source: int) -> np.ndarray:
        return self.coming[0 if self.pooled else cell, source] - self.leaving[cell]

    def _leads(self, logits: np.ndarray) -> np.ndarray:
        return logits[..., self.target, None] - logits[..., self.rivals]


class LinearTrials:
    """The odds against the target are a sum of exponentials, and those of `coming` are taken once for all steps."""

    def __init__(self, gains: Gains) -> None:
        self.gains, self.logits, self._leads = gains, gains.start.copy(), gains.leads.copy()
        largest = float(np.abs(gains.coming).max())
        self._factors = np.exp(-gains.coming) if largest < _STEEPEST else None
        self.tie = 1e-12 * (1 + largest)

    def log_odds(self, bonus: np.ndarray) -> np.ndarray:
        behind = self.gains.leaving - self._leads
        if self._factors is None:
            coming = np.broadcast_to(self.gains.coming, (*bonus.shape, len(self._leads)))
            return -np.stack([np.logaddexp.reduce(own - new, 1) for own, new in zip(behind, coming)])
        furthest = behind.max(1, keepdims=True)
        shares = np.exp(behind - furthest)
        odds = shares @ self._factors[0].T if self.gains.pooled else (self._factors @ shares[:, :, None])[..., 0]
        np.log(odds, out=odds)
        return np.subtract(-furthest, odds, out=odds)

    def apply(self, cell: int, source: int) -> None:
        self._leads += self.gains.of(cell, source)
        # Up to a constant, which changes no probability.
        self.logits[self.gains.rivals] = self.logits[self.gains.target] - self._leads
