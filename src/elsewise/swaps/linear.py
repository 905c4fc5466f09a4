"""Edits on a linear head. Each adds a fixed amount to the target's lead over every rival, whatever came before."""

from typing import NamedTuple

import numpy as np
import torch

from elsewise.swaps import kernels
from elsewise.swaps.batch import Batch
from elsewise.swaps.greedy import Walks

_FLOOR = -1e30  # For a class that is switched off.
_WORK_AT_ONCE = 2**28  # For one image, at worst, between looks at the clock.


class Linear(NamedTuple):
    """A batch as the kernels take it."""

    weights: np.ndarray
    features: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    logits: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, batch: Batch) -> "Linear":
        dtype = torch.promote_types(batch.sources.dtype, torch.float32)
        features, sources = (each.to("cpu", dtype).contiguous().numpy() for each in (batch.own.features, batch.sources))
        logits = batch.split.logits(batch.own.values[batch.split.end].reshape(len(batch), -1))
        return cls(weights, features, sources, batch.targets, np.maximum(logits.cpu().double().numpy(), _FLOOR))

    def least_edits(self, known: list[int], rounding: float) -> list[int]:
        return kernels.least_edits(*self, np.array(known, np.int64), rounding).tolist()


class LinearTrials:
    def __init__(self, weights: np.ndarray, batch: Batch, bonus: np.ndarray | None) -> None:
        self._linear, self._rounding = Linear.of(weights, batch), batch.rounding
        self._bonus = np.empty((0, 0, 0)) if bonus is None else np.ascontiguousarray(bonus)
        work = batch.sources.shape[1] * (weights.size + batch.split.cells * weights.shape[1])
        self._steps = max(1, _WORK_AT_ONCE // work)
        if not kernels.walk.signatures:  # Compile it before the search's clock starts.
            self.advance(Walks.begun(0, 0), np.empty(0, np.int64), True)

    def advance(self, walks: Walks, images: np.ndarray, hurried: bool) -> None:
        kernels.walk(*self._linear, self._bonus, images, 1 if hurried else self._steps, self._rounding, *walks)


class Gains:
    """One image's leads over its rivals, and the gain of each edit: `coming[cell, :, source] − leaving[cell]`.

    After pooling the place of an edit does not matter, and `coming` has one row for all cells.
    """

    def __init__(self, linear: Linear) -> None:
        weights, (features,), (sources,), (target,), (logits,) = linear
        self._given = weights, features, sources, target
        self._rivals, self.pooled = np.delete(np.arange(len(logits)), target), len(weights) == 1
        self.leads = logits[target] - logits[self._rivals]
        leading = weights[:, target, None] - weights[:, self._rivals]
        self.leaving = _times(features, leading[0].T) if self.pooled else np.einsum("nrc,nc->nr", leading, features)
        self.coming = _times(leading.reshape(-1, sources.shape[1]), sources.T).reshape(len(leading), -1, len(sources))
        self.scale = float(abs(logits.max()) + abs(logits[target]) + np.abs(self.leaving).max())

    def most(self, rivals: np.ndarray, below: int) -> np.ndarray:
        """Return the most that fewer than `below` edits could gain on each rival alone."""
        return np.array([kernels.most_gained(*self._given, rival, below)[0].max() for rival in self._rivals[rivals]])


def _times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """In torch, since NumPy's own threads would go on spinning, and take the cores from the network's."""
    return torch.matmul(torch.from_numpy(left).double(), torch.from_numpy(right).double()).numpy()
