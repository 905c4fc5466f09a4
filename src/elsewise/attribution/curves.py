"""Deletion and insertion curves (Petsiuk et al.): does the network care for the pixels that a map ranks first?"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from elsewise.attribution.question import Question


@dataclass(frozen=True, eq=False)
class Curves:
    """The target's probability, with a row for each image, once each of `shares` of its pixels has been changed.

    Deletion replaces the top pixels by the baseline, and insertion restores them to the baseline.
    """

    deletion: Tensor
    insertion: Tensor

    def __len__(self) -> int:
        return len(self.deletion)

    @property
    def shares(self) -> Tensor:
        return torch.linspace(0, 1, self.deletion.shape[1])

    @property
    def deletion_area(self) -> Tensor:
        """Lower is better."""
        return torch.trapezoid(self.deletion, self.shares)

    @property
    def insertion_area(self) -> Tensor:
        """Higher is better."""
        return torch.trapezoid(self.insertion, self.shares)


def trace_curves(question: "Question", maps: Tensor, steps: int, seed: int) -> Curves:
    """Return the curves of `maps`, which rank a pixel by the sum of its channels."""
    images, reading = question.images, question.scorer.network.reading
    values = maps.sum(1).flatten(1).nan_to_num()
    # Ties fall at random. In reading order they would favour whatever lies at the top of the image.
    shuffled = torch.randperm(values.shape[1], generator=torch.Generator().manual_seed(seed)).to(values.device)
    order = shuffled[values[:, shuffled].argsort(dim=1, descending=True, stable=True)]
    places = torch.arange(values.shape[1], device=values.device)
    ranks = torch.empty_like(order).scatter_(1, order, places.expand_as(order)).view(len(images), 1, *images.shape[2:])
    counts = (torch.arange(steps + 1, device=values.device) * len(places) // steps).view(-1, *[1] * images.ndim)

    def curve(top: Tensor, rest: Tensor) -> Tensor:
        batches = (torch.where(ranks < counts[run], top, rest).flatten(0, 1) for run in question.runs(steps + 1))
        found = (reading.probabilities(question.run(batch)[1]).unflatten(0, (-1, len(images))) for batch in batches)
        return torch.cat([each[:, torch.arange(len(images)), question.target] for each in found]).T.cpu()

    return Curves(curve(question.baseline, images), curve(images, question.baseline))
