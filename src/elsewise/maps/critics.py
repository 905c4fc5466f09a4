"""Critics, which learn to tell real images from counterfactuals. Each gives one score an image."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from elsewise.maps.blueprint import Blueprint, Halving, Standardise, widths_for
from elsewise.nets.devices import channels_last


class Critic(nn.Module):
    """Takes images and their classes to scores. Its two losses, one value an image, are least squares.

    A row of classes holds the weights of the class that the image should have, and then of the one it came from.
    """

    takes_mixed_batches = True

    def fooling_loss(self, fake: Tensor, target: Tensor) -> Tensor:
        """The generator's: counterfactuals should score as real images do."""
        return (self(fake, target) - 1).square() / 2

    def telling_loss(self, real: Tensor, real_classes: Tensor, fake: Tensor, target: Tensor) -> Tensor:
        """The critic's own."""
        if self.takes_mixed_batches:
            on_real, on_fake = self(torch.cat([real, fake]), torch.cat([real_classes, target])).chunk(2)
        else:
            on_real, on_fake = self(real, real_classes), self(fake, target)
        return ((on_real - 1).square() + on_fake.square()) / 2


@dataclass(frozen=True)
class ClassCritic:
    """Asks whether an image looks like a real one of its class, so that a 3 cannot pass for an 8.

    It is told the class that the image came from too, so that what is left of that one is easy to look for.
    """

    widths: tuple[int, ...] = (16, 32, 64, 128)  # Small images, which are halved three times, skip the first.
    volume_widths: tuple[int, ...] = (8, 16, 32)

    def build(self, blueprint: Blueprint) -> Critic:
        return _ClassCritic(self, blueprint)


class _ClassCritic(Critic):
    def __init__(self, design: ClassCritic, blueprint: Blueprint) -> None:
        super().__init__()
        grids = blueprint.pyramid(coarsest=4 if max(blueprint.size) <= 32 else 7)
        widths = widths_for(
            len(grids), design.widths[-max(3, len(grids)) :] if blueprint.dims == 2 else design.volume_widths
        )
        self.body = nn.Sequential(Standardise(blueprint))
        for before, after in zip((blueprint.channels, *widths), widths):
            halving = Halving(blueprint, before, after)
            spectral_norm(halving.conv)
            self.body.extend([halving, nn.LeakyReLU(0.2)])
        self.score = nn.Linear(widths[-1] * math.prod(grids[-1]), 1 + 2 * blueprint.classes)

    def forward(self, images: Tensor, classes: Tensor) -> Tensor:
        scores = self.score(self.body(images).movedim(1, -1).flatten(1)).float()
        # Undecided at first, and halved, since so wide a layer would jump about at the rate of the others.
        return 0.5 + (scores[:, 0] + (scores[:, 1:] * classes).sum(1)) / 2


@dataclass(frozen=True)
class PaperCritic:
    """The paper's discriminator, which does not see the class (Tables S7, S11 and S15)."""

    widths: tuple[int, ...]
    plain_convs: tuple[int, ...]  # Of kernel 3, before each halving.
    norm: Literal["batch", "spectral"]
    pooled: bool = False

    def build(self, blueprint: Blueprint) -> Critic:
        return _PaperCritic(self, blueprint)


class _PaperCritic(Critic):
    def __init__(self, design: PaperCritic, blueprint: Blueprint) -> None:
        super().__init__()
        # Batch statistics are those of the real images or of the counterfactuals, never of both.
        self.takes_mixed_batches = design.norm != "batch"
        self.design, self.body = design, nn.Sequential()
        before = blueprint.channels
        for width, plain in zip(design.widths, design.plain_convs):
            for _ in range(plain):
                self._add(blueprint, blueprint.conv(before, width), width)
                before = width
            self._add(blueprint, Halving(blueprint, before, width), width)
            before = width
        if design.pooled:
            self._add(blueprint, blueprint.conv(before, 64, 1), 64)
        cells = math.prod(blueprint.grid(len(design.widths)))
        self.score = nn.Linear(64 if design.pooled else before * cells, 1)

    def _add(self, blueprint: Blueprint, layer: nn.Module, width: int) -> None:
        first = len(self.body) == 0
        self.body.append(layer)
        if not first and self.design.norm == "batch":
            self.body.append(blueprint.batch_norm(width))
        elif not first:
            spectral_norm(layer.conv if isinstance(layer, Halving) else layer)
        self.body.append(nn.LeakyReLU(0.2))

    def forward(self, images: Tensor, classes: Tensor) -> Tensor:
        cells = self.body(channels_last(images)).flatten(2)
        return self.score(cells.mean(2) if self.design.pooled else cells.flatten(1)).float()[:, 0]
