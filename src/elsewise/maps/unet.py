"""The Born Identity Network's generator: a U-Net decoder on the frozen encoder (Tables S8, S12 and S16)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from elsewise.core.errors import InputError
from elsewise.maps.blueprint import Blueprint
from elsewise.maps.resampling import cropped, per_image
from elsewise.nets.devices import channels_last

MOST_WIDTH = 256  # The paper's widest layer. Each level is as wide as its tap, up to this.


@dataclass(frozen=True)
class UNet:
    """The paper's three decoders differ in these details."""

    conv_after_upsampling: bool
    convs: tuple[int, ...]  # After each concatenation, from the finest level; the last repeats.
    output: Literal["deconvolution, tanh", "normalised, tanh", "linear"]

    def build(self, blueprint: Blueprint) -> nn.Module:
        if not blueprint.taps:
            raise InputError(
                "The paper recipe decodes the classifier's own features, and this network shows none "
                "(it is TorchScript, or has no grid of features). Use the fast recipe."
            )
        return UNetGenerator(self, blueprint)


class UNetGenerator(nn.Module):
    """Adds to each image a map decoded from its taps, with the target tiled onto each skip connection."""

    def __init__(self, design: UNet, blueprint: Blueprint) -> None:
        super().__init__()
        self.design = design
        self.order = sorted(range(len(blueprint.taps)), key=lambda n: math.prod(blueprint.taps[n].grid))
        taps = [blueprint.taps[n] for n in self.order]
        # The deepest features start the decoder and have no skip, unless they are all that there is.
        self.skipped = self.order[1:] or self.order
        self.upsampled, self.tiled, self.merged = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        before = taps[0].channels
        for remaining, tap in zip(reversed(range(len(self.skipped))), taps[1:] or taps):
            width = min(tap.channels, MOST_WIDTH)
            self.upsampled.append(_block(blueprint, before, width) if design.conv_after_upsampling else nn.Identity())
            self.tiled.append(_block(blueprint, tap.channels + blueprint.classes, width))
            joined = width + (width if design.conv_after_upsampling else before)
            further = design.convs[min(remaining, len(design.convs) - 1)] - 1
            blocks = [_block(blueprint, width, width) for _ in range(further)]
            self.merged.append(nn.Sequential(_block(blueprint, joined, width), *blocks))
            before = width
        self.last_grid, self.output = (blueprint.size, nn.Sequential(blueprint.conv(before, blueprint.channels, 1)))
        if design.output == "deconvolution, tanh":
            deconvolution = nn.ConvTranspose2d if blueprint.dims == 2 else nn.ConvTranspose3d
            self.last_grid = blueprint.grid(1)
            self.output = nn.Sequential(deconvolution(before, blueprint.channels, 4, 2, 1))
        if design.output == "normalised, tanh":
            self.output.append(blueprint.batch_norm(blueprint.channels))

    def forward(self, images: Tensor, taps: Sequence[Tensor], target: Tensor, own: Tensor) -> Tensor:
        features = taps[self.order[0]]
        for number, upsampled, tiled, merged in zip(self.skipped, self.upsampled, self.tiled, self.merged):
            tap = taps[number]
            tiles = per_image(target.to(tap.dtype), tap).expand(-1, -1, *tap.shape[2:])
            skip = tiled(channels_last(torch.cat([tap, tiles], 1)))
            features = merged(torch.cat([skip, upsampled(F.interpolate(features, tap.shape[2:]))], 1))
        if features.shape[2:] != self.last_grid:
            features = F.interpolate(features, self.last_grid)
        drawn = cropped(self.output(features), images.shape[2:]).float()
        return images + (drawn if self.design.output == "linear" else drawn.tanh())


def _block(blueprint: Blueprint, before: int, after: int) -> nn.Module:
    return nn.Sequential(blueprint.conv(before, after), blueprint.batch_norm(after), nn.ReLU())
