"""What every method is given, and what it returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from captum.attr import Saliency
from torch import Tensor

from elsewise.attribution.scoring import Scorer
from elsewise.attribution.watching import Rules
from elsewise.nets.context import Context


@dataclass(frozen=True)
class Drawn:
    """Maps, the score that their sums start from if the method promises sums, and the settings that were used."""

    maps: Tensor
    start: Tensor | None = None
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass
class Question:
    """A few images, with channels first and on the network's device, and the class to explain for each."""

    scorer: Scorer
    images: Tensor
    baseline: Tensor
    target: Tensor
    context: Context
    _own: tuple[Tensor, Tensor] | None = None

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: Any) -> Self:
        parts = {name: getattr(self, name)[rows] for name in ("images", "baseline", "target", "context")}
        return replace(self, **parts, _own=None)

    @property
    def copies(self) -> int:
        """How many versions of the images make a batch of a good size."""
        return max(1, self.scorer.network.batch_size // len(self))

    @property
    def own(self) -> tuple[Tensor, Tensor]:
        """The images' scores, and the network's outputs. Most methods come by them on their way."""
        if self._own is None:
            self._own = self.run(self.images)
        return self._own

    def run(self, batch: Tensor, rules: Rules | None = None) -> tuple[Tensor, Tensor]:
        """Return the scores and outputs of `batch`, which holds all the images once, or again and again."""
        copies = len(batch) // len(self)
        context = self.context.each(lambda values: torch.cat([values] * copies))
        return self.scorer(batch, self.target.repeat(copies), context, rules or Rules())

    def score(self, batch: Tensor, rules: Rules | None = None, ends_in_images: bool = False) -> Tensor:
        scores, outputs = self.run(batch, rules)
        if ends_in_images:
            self._own = scores[-len(self) :].detach(), outputs[-len(self) :]
        return scores

    def gradient(self, batch: Tensor, rules: Rules | None = None, ends_in_images: bool = False) -> Tensor:
        method = Saliency(lambda points: self.score(points, rules, ends_in_images).sum()[None])
        return method.attribute(batch.detach().requires_grad_(), abs=False)

    def runs(self, count: int) -> Iterator[slice]:
        """Cut `count` versions of the images into batches of like size."""
        batches = -(-count // self.copies)
        return (slice(count * k // batches, count * (k + 1) // batches) for k in range(batches))
