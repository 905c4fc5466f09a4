"""What the networks of a fit are sized from, and the layers that suit 2D and 3D alike."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from elsewise.nets.devices import channels_last
from elsewise.nets.taps import Tap

Grid = tuple[int, ...]


@dataclass(frozen=True)
class Blueprint:
    """The images' shape with channels first, the classifier's taps, and how many classes the data holds."""

    shape: tuple[int, ...]
    taps: tuple[Tap, ...]
    classes: int

    @property
    def channels(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> Grid:
        return self.shape[1:]

    @property
    def dims(self) -> int:
        return len(self.size)

    def grid(self, halvings: int) -> Grid:
        return tuple(-(-cells // 2**halvings) for cells in self.size)

    def pyramid(self, coarsest: int) -> list[Grid]:
        """Return grids from half the resolution down, until no side is longer than `coarsest`."""
        levels = max(2, math.ceil(math.log2(max(self.size) / coarsest)))
        return [self.grid(level + 1) for level in range(levels)]

    def conv(self, before: int, after: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d | nn.Conv3d:
        kind = nn.Conv2d if self.dims == 2 else nn.Conv3d
        return kind(before, after, kernel, stride, (kernel - 1) // 2)

    def batch_norm(self, channels: int) -> nn.Module:
        return nn.BatchNorm2d(channels) if self.dims == 2 else nn.BatchNorm3d(channels)


class Halving(nn.Module):
    """A convolution of kernel 4 and stride 2 that rounds odd sizes up, so that no edge goes unseen."""

    def __init__(self, blueprint: Blueprint, before: int, after: int) -> None:
        super().__init__()
        self.conv = blueprint.conv(before, after, 4, 2)

    def forward(self, batch: Tensor) -> Tensor:
        padding = [amount for cells in reversed(batch.shape[2:]) for amount in (0, cells % 2)]
        return self.conv(nn.functional.pad(batch, padding) if any(padding) else batch)


class Standardise(nn.Module):
    """Takes away the mean image, so that what all images share does not drown what differs."""

    mean: Tensor
    spread: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(blueprint.shape))
        self.register_buffer("spread", torch.ones(()))

    def forward(self, batch: Tensor) -> Tensor:
        return channels_last((batch - self.mean) / self.spread)


def widths_for(levels: int, widths: tuple[int, ...]) -> list[int]:
    """Return a width for each level, repeating the last."""
    return [widths[min(level, len(widths) - 1)] for level in range(levels)]
