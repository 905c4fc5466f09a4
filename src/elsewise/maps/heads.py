"""Edit heads: from a decoder's features to an edited image. A generator applies several in turn."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from elsewise.maps.blueprint import Blueprint
from elsewise.maps.resampling import pixel_shuffle, resize


class Head(ABC):
    """One way to change an image in [0, 1], steered by `channels` numbers in each cell of one level."""

    level = 0  # 0 is half the image's resolution, and 1 a quarter.
    starts_quiet = True
    channels: int

    @abstractmethod
    def __init__(self, blueprint: Blueprint) -> None: ...

    @abstractmethod
    def apply(self, image: Tensor, steering: Tensor, spread: Tensor) -> Tensor:
        """`spread` is how far the fitting images lie from their mean."""


class Warp(Head):
    """Moves what is there by a smooth field: a stroke bends, a ventricle widens."""

    level = 1

    def __init__(self, blueprint: Blueprint) -> None:
        self.channels = blueprint.dims

    def apply(self, image: Tensor, steering: Tensor, spread: Tensor) -> Tensor:
        size = image.shape[2:]
        axes = [torch.linspace(-1, 1, cells, device=image.device) for cells in size]
        still = torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1)
        moved = resize(0.5 * (steering / 5).tanh(), size).movedim(1, -1)
        return F.grid_sample(image, still + moved, padding_mode="border", align_corners=True)


class Add(Head):
    """Brightens or darkens and keeps the texture. Half resolution leaves little room for noise."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.channels = blueprint.channels

    def apply(self, image: Tensor, steering: Tensor, spread: Tensor) -> Tensor:
        return image + resize((steering * spread).tanh(), image.shape[2:])


class Repaint(Head):
    """Replaces values behind a gate, at full resolution.

    In colour, each cell also steers a quadratic in the pixel's own colour, which lets the gate follow an outline.
    In grey that would follow the texture instead.
    """

    starts_quiet = False

    def __init__(self, blueprint: Blueprint) -> None:
        self.painting = (blueprint.channels + 1) * 2**blueprint.dims
        self.channels = self.painting + (2 * blueprint.channels if blueprint.channels > 1 else 0)

    def apply(self, image: Tensor, steering: Tensor, spread: Tensor) -> Tensor:
        colours, size = image.shape[1], image.shape[2:]
        gate, value = pixel_shuffle(steering[:, : self.painting], size).split([1, colours], 1)
        if colours > 1:
            linear, square = resize(steering[:, self.painting :], size).chunk(2, 1)
            colour = 2 * image.detach() - 1
            gate = gate + (torch.addcmul(linear, square, colour) * colour).sum(1, keepdim=True) * (3 / colours**0.5)
        # The value goes a little past the range, to reach pure black and white. The gate starts the more
        # nearly shut the less the images differ, so that its first random strokes do not swamp them.
        return torch.lerp(image, 1.1 * value.sigmoid() - 0.05, (gate + (spread / 2).log()).sigmoid())


HEADS: dict[str, type[Head]] = {"warp": Warp, "add": Add, "repaint": Repaint}


class Heads(nn.Module):
    """Heads in turn. Those on one level share a convolution, which is much quicker than one each."""

    def __init__(self, blueprint: Blueprint, names: Sequence[str], width: int) -> None:
        super().__init__()
        self.heads = [HEADS[name](blueprint) for name in names]
        self.by_level = {level: [h for h in self.heads if h.level == level] for level in (0, 1)}
        self.convs = nn.ModuleDict()
        for level, heads in self.by_level.items():
            if heads:
                conv = self.convs[str(level)] = blueprint.conv(width, sum(head.channels for head in heads))
                assert conv.bias is not None
                conv.bias.data.zero_()
                for head, weight in zip(heads, conv.weight.data.split([head.channels for head in heads])):
                    weight *= 0.1 if head.starts_quiet else 1.0

    def forward(self, image: Tensor, features: Sequence[Tensor], spread: Tensor) -> Tensor:
        steering: dict[Head, Tensor] = {}
        for level, conv in self.convs.items():
            heads = self.by_level[int(level)]
            drawn = conv(features[int(level)]).to(torch.float32, memory_format=torch.contiguous_format)
            steering.update(zip(heads, drawn.split([head.channels for head in heads], 1)))
        with torch.autocast(image.device.type, enabled=False):
            for head in self.heads:
                image = head.apply(image, steering[head], spread)
        return image
