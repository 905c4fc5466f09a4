"""The fast recipe's generator: a light pyramid over the image and the classifier's taps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from elsewise.maps.blueprint import Blueprint, Grid, Standardise, widths_for
from elsewise.maps.heads import Heads
from elsewise.maps.resampling import per_image, resize
from elsewise.nets.devices import channels_last

MOST_CODE_WIDTH = 32
MOST_ATLAS_CELLS = 1024


@dataclass(frozen=True)
class Pyramid:
    """Widths from half resolution down, and the edit heads in the order in which they act."""

    widths: tuple[int, ...] = (24, 48, 64)
    volume_widths: tuple[int, ...] = (8, 16, 32)
    heads: tuple[str, ...] = ("warp", "add", "repaint")
    volume_heads: tuple[str, ...] | None = None  # In place of `heads`, for volumes.

    def build(self, blueprint: Blueprint) -> nn.Module:
        return PyramidGenerator(self, blueprint)


class PyramidGenerator(nn.Module):
    """Takes images in [0, 1], their taps, the targets and their own classes to edited images."""

    def __init__(self, design: Pyramid, blueprint: Blueprint) -> None:
        super().__init__()
        grids = blueprint.pyramid(coarsest=4 if max(blueprint.size) <= 32 else 7)
        widths = widths_for(len(grids), design.widths if blueprint.dims == 2 else design.volume_widths)
        code = min(blueprint.classes, MOST_CODE_WIDTH)
        self.standardise = Standardise(blueprint)
        self.code = nn.Identity() if code == blueprint.classes else nn.Linear(blueprint.classes, code, bias=False)
        if isinstance(self.code, nn.Linear):
            nn.init.normal_(self.code.weight, std=code**-0.5)
        # Its own way down shows the generator what the classifier ignores, and what coarse taps cannot.
        steps_down = zip((blueprint.channels, *widths), widths)
        self.down = nn.ModuleList(blueprint.conv(before, after, stride=2) for before, after in steps_down)
        self.tap_levels = [_nearest(grids, tap.grid) for tap in blueprint.taps]
        self.lateral = nn.ModuleList(
            Lateral(blueprint, tap.channels, widths[level], grids[level])
            for tap, level in zip(blueprint.taps, self.tap_levels)
        )
        self.up = nn.ModuleList(Level(blueprint, width, grid, code) for width, grid in zip(widths, grids))
        self.narrow = nn.ModuleList(blueprint.conv(wide, narrow) for narrow, wide in pairwise(widths))
        heads = design.heads if blueprint.dims == 2 else design.volume_heads or design.heads
        self.heads = Heads(blueprint, heads, widths[0])

    def calibrate(self, taps: Sequence[Tensor]) -> None:
        """Scale the taps, which differ in size by orders of magnitude. A wide one would also learn too fast."""
        for lateral, tap in zip(self.lateral, taps):
            size = tap.float().square().mean().sqrt()
            lateral.get_buffer("scale").copy_(min(1.0, (64 / tap.shape[1]) ** 0.5) / (size + 1e-6))

    def forward(self, images: Tensor, taps: Sequence[Tensor], target: Tensor, own: Tensor) -> Tensor:
        skips = []
        features = self.standardise(images)
        for level, down in enumerate(self.down):
            features = down(F.leaky_relu(features, 0.2) if level else features)
            for tap, lateral, tap_level in zip(taps, self.lateral, self.tap_levels):
                if tap_level == level:
                    features = features + lateral(tap)
            skips.append(features)
        wanted = self.code(target)
        condition = torch.cat([wanted, self.code(own), (target * own).sum(1, keepdim=True)], 1)
        for level in reversed(range(1, len(skips))):
            coarse = self.narrow[level - 1](self.up[level](features, wanted, condition))
            features = skips[level - 1] + F.interpolate(coarse, skips[level - 1].shape[2:])
        return self.heads(images, [self.up[0](features, wanted, condition), coarse], self.standardise.spread)


class Lateral(nn.Module):
    """Brings one tap to a level's width and grid."""

    scale: Tensor

    def __init__(self, blueprint: Blueprint, channels: int, width: int, grid: Grid) -> None:
        super().__init__()
        self.grid = grid
        self.conv = blueprint.conv(channels, width, 1)
        self.register_buffer("scale", torch.ones(()))

    def forward(self, tap: Tensor) -> Tensor:
        weight = self.conv.weight * self.scale  # Cheaper than scaling the tap.
        convolve = F.conv2d if tap.ndim == 4 else F.conv3d
        return channels_last(resize(convolve(tap, weight, self.conv.bias), self.grid))


class Level(nn.Module):
    """Mixes one resolution's features under the target."""

    def __init__(self, blueprint: Blueprint, width: int, grid: Grid, code: int) -> None:
        super().__init__()
        self.grid = grid
        self.film = nn.Linear(2 * code + 1, 2 * width)
        self.mix = blueprint.conv(width, width)
        # Where each class keeps what: convolutions alone do not know their place in the image.
        has_atlas = math.prod(grid) <= MOST_ATLAS_CELLS and grid != blueprint.grid(1)
        self.atlas = nn.Parameter(torch.zeros(code, math.prod(grid) * width)) if has_atlas else None

    def forward(self, features: Tensor, wanted: Tensor, condition: Tensor) -> Tensor:
        if self.atlas is not None:
            features = features + (3 * wanted @ self.atlas).view(len(features), *self.grid, -1).movedim(-1, 1)
        scale, shift = per_image(self.film(condition), features).chunk(2, 1)
        features = F.leaky_relu(torch.addcmul(shift, F.group_norm(features, 4), 1 + scale), 0.2)
        return features + F.leaky_relu(self.mix(features), 0.2)


def _nearest(grids: list[Grid], grid: Grid) -> int:
    return min(range(len(grids)), key=lambda level: abs(math.log(math.prod(grids[level]) / math.prod(grid))))
