"""A judge that shares nothing with the classifier: a vote among the nearest real images, on pixels."""

import torch
import torch.nn.functional as F
from torch import Tensor

VOTERS = 5
_MOST_DISTANCES = 2**24


class NeighbourJudge:
    """Holds real images and their classes."""

    def __init__(self, images: Tensor, classes: Tensor) -> None:
        self.images, self.classes = images.flatten(1), classes
        self.squares = torch.cat([part.square().sum(1) for part in self.images.split(1024)])

    def vote(self, images: Tensor, barred: Tensor | None = None) -> Tensor:
        """Return the class of most of each image's nearest real images; in a tie, the lowest.

        `barred` gives for each image a real one that may not vote on it, or -1.
        """
        votes = []
        for rows in torch.arange(len(images)).split(max(1, _MOST_DISTANCES // len(self.images))):
            distances = torch.addmm(self.squares, images[rows].flatten(1), self.images.T, alpha=-2)
            if barred is not None:
                some = barred[rows] >= 0
                distances[some.nonzero()[:, 0], barred[rows][some]] = torch.inf
            nearest = distances.topk(max(1, min(VOTERS, len(self.images) - 1)), largest=False).indices
            votes.append(F.one_hot(self.classes[nearest]).sum(1).argmax(1))
        return torch.cat(votes)

    def nearest_l1(self, images: Tensor, targets: Tensor) -> Tensor:
        """Return the mean absolute distance to the nearest real image of each target; NaN if there is none."""
        found = torch.full((len(images),), torch.nan)
        for target in targets.unique():
            asking, real = targets == target, (self.classes == target).nonzero()[:, 0]
            if len(real):
                parts = [
                    torch.cdist(images[asking].flatten(1), self.images[rows], p=1).amin(1) for rows in real.split(512)
                ]
                found[asking] = torch.stack(parts).amin(0) / self.images.shape[1]
        return found
