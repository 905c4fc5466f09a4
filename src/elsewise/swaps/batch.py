"""Images that are searched together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from elsewise.nets.context import Context
from elsewise.nets.split import Pass, Split


@dataclass(frozen=True, eq=False)
class Batch:
    """Each image has its own target, and as many `sources` as the others, which are its distractors' cells."""

    split: Split
    run: Callable[[Tensor, Context, Tensor], Pass]
    images: Tensor
    context: Context
    own: Pass
    sources: Tensor  # (images, sources, channels)
    targets: np.ndarray

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: np.ndarray | list[int]) -> Self:
        """Return some rows, which are given in order."""
        if len(rows) == len(self):
            return self
        parts = {name: getattr(self, name)[rows] for name in ("images", "context", "own", "sources", "targets")}
        return replace(self, **parts)

    @property
    def rounding(self) -> float:
        """The share of a logit by which our sums may differ from the network's."""
        return max(1e-5, 2 * torch.finfo(self.split.network.runner.dtype).eps)

    def logits(self, rows: np.ndarray | list[int], features: Tensor) -> Tensor:
        """Run the user's own network on some rows, with other features in place of theirs."""
        return self.split.network.reading.logits(self.run(self.images[rows], self.context[rows], features).scores)


def log_odds(logits: Tensor, targets: np.ndarray) -> Tensor:
    """Return the log-odds of each image's target, for logits shaped (images, trials, classes)."""
    classes = logits.mT.clone(memory_format=torch.contiguous_format)  # Sums over a short last axis are slow.
    places = torch.from_numpy(targets).to(logits.device).view(-1, 1, 1).expand(-1, 1, logits.shape[1])
    own = logits.mT.gather(1, places)[:, 0]
    top = classes.scatter_(1, places, -torch.inf).detach().amax(1, keepdim=True)
    # As logsumexp, but in place, and clear of the exponential's slow path for results that round to zero.
    return own - top[:, 0] - classes.sub_(top).clamp_(min=-80).exp_().sum(1).log()
