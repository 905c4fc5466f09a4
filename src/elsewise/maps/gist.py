"""An image's gist: its leading principal components, which adversarial noise hardly moves."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from elsewise.maps.resampling import resize

COMPONENTS = 64
MOST_THUMBNAIL_VALUES = 4096


def thumbnail(images: Tensor) -> Tensor:
    """Return each image as a row of at most about 4,096 values."""
    size = images.shape[2:]
    shrink = max(1.0, math.prod(images.shape[1:]) / MOST_THUMBNAIL_VALUES) ** (1 / len(size))
    return resize(images, [max(1, round(cells / shrink)) for cells in size]).flatten(1)


@dataclass(frozen=True)
class Gist:
    """Takes images to `COMPONENTS` numbers whose mean square, over real images, is one."""

    centre: Tensor
    axes: Tensor

    @classmethod
    def of(cls, thumbnails: Tensor) -> Self:
        centre = thumbnails.mean(0)
        centred = thumbnails - centre
        axes = torch.svd_lowrank(centred, min(COMPONENTS, *centred.shape), niter=3)[2]
        axes = nn.functional.pad(axes, (0, COMPONENTS - axes.shape[1]))
        return cls(centre, axes / ((centred @ axes).square().mean().sqrt() + 1e-8))

    def to(self, device: torch.device) -> Self:
        return type(self)(self.centre.to(device), self.axes.to(device))

    def __call__(self, images: Tensor) -> Tensor:
        return (thumbnail(images) - self.centre) @ self.axes


def build_referee(classes: int) -> nn.Module:
    """Return a small network that learns the classifier's decisions from noisy gists.

    The noise is as strong as the signal, so only a plain, coarse change of class convinces it.
    """
    width = 192
    return nn.Sequential(
        nn.Linear(COMPONENTS, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, classes)
    )
