"""VAGAN (Baumgartner et al., 2018) as a recipe for our trainer. One model turns one class into one other.

The networks and settings are those of the authors' experiment on the squares. Their experiment on ADNI has the
same layers in 3D, and differs in its batch alone: six gradients of two scans each. VAGAN never consults the
classifier, which here only sorts the images into the two classes and checks the result.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import nn

import elsewise as ew
from elsewise.maps.critics import Critic
from elsewise.maps.recipes import Recipe, Weights
from elsewise.maps.resampling import cropped
from elsewise.nets.devices import channels_last

GRADIENT_PENALTY = 10.0


def signed(images):
    """The trainer works in [0, 1], and VAGAN in [−1, 1]."""
    return channels_last(2 * images - 1)


def he_initialised(network):
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Conv3d | nn.ConvTranspose3d):
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
    return network


def halving(blueprint):
    """Rounds up, as the authors' pooling does, so that any size will do."""
    return (nn.MaxPool2d if blueprint.dims == 2 else nn.MaxPool3d)(2, ceil_mode=True)


@dataclass(frozen=True)
class MapUNet:
    """A U-Net of four levels with an encoder of its own."""

    width: int = 16

    def build(self, blueprint):
        return he_initialised(_MapUNet(blueprint, self.width))


class _MapUNet(nn.Module):
    def __init__(self, blueprint, w):
        super().__init__()
        channels, deconvolution = blueprint.channels, nn.ConvTranspose2d if blueprint.dims == 2 else nn.ConvTranspose3d

        def normalised(layer):
            return nn.Sequential(layer, blueprint.batch_norm(layer.out_channels), nn.ReLU())

        def convs(*widths):
            return nn.Sequential(*(normalised(blueprint.conv(a, b)) for a, b in pairwise(widths)))

        self.halving = halving(blueprint)
        self.down = nn.ModuleList(convs(a, b, b) for a, b in [(channels, w), (w, 2 * w), (2 * w, 4 * w)])
        self.bottom = convs(4 * w, 8 * w, 8 * w)
        self.up = nn.ModuleList(normalised(deconvolution(a, w, 4, 2, 1)) for a in (8 * w, 4 * w, 2 * w))
        self.merge = nn.ModuleList([convs(5 * w, 4 * w, 4 * w), convs(3 * w, 2 * w, 2 * w), convs(2 * w, w)])
        self.output = blueprint.conv(w, channels)

    def forward(self, images, taps, target, own):
        features = images = signed(images)
        skips = []
        for down in self.down:
            skips.append(down(features))
            features = self.halving(skips[-1])
        features = self.bottom(features)
        for up, merge in zip(self.up, self.merge):
            skip = skips.pop()
            features = merge(torch.cat([cropped(up(features), skip.shape[2:]), skip], 1))
        return (torch.tanh(images + self.output(features).float()) + 1) / 2


@dataclass(frozen=True)
class WassersteinCritic:
    """Convolutions with no normalisation, pooled between stages and averaged at the end."""

    stages: tuple[tuple[int, ...], ...] = ((16,), (32,), (64, 64), (128, 128), (256, 256, 256))
    # The authors' code takes the gradient's norm down each column of pixels; their paper, over the whole image.
    norm_by_column: bool = True

    def build(self, blueprint):
        return he_initialised(_WassersteinCritic(self, blueprint))


class _WassersteinCritic(Critic):
    def __init__(self, design, blueprint):
        super().__init__()
        self.design, self.body = design, nn.Sequential()
        before = blueprint.channels
        for number, widths in enumerate(design.stages):
            if number:
                self.body.append(halving(blueprint))
            for width in widths:
                self.body.extend([blueprint.conv(before, width), nn.ReLU()])
                before = width
        self.body.append(blueprint.conv(before, 1, 1))

    def forward(self, images, classes=None):
        return self.body(signed(images)).float().mean(tuple(range(1, images.ndim)))

    def fooling_loss(self, fake, target):
        return -self(fake)

    def telling_loss(self, real, real_classes, fake, target):
        on_real, on_fake = self(torch.cat([real, fake])).chunk(2)
        return on_fake - on_real + GRADIENT_PENALTY * self.penalty(real, fake)

    def penalty(self, real, fake):
        image = tuple(range(1, real.ndim))
        between = torch.lerp(real, fake, torch.rand(len(real), *[1] * len(image)).to(real)).requires_grad_()
        # Halved, to be the slope in VAGAN's range.
        slope = torch.autograd.grad(self(between).sum(), between, create_graph=True)[0] / 2
        norms = torch.linalg.vector_norm(slope, dim=2 if self.design.norm_by_column else image, keepdim=True)
        return (norms - 1).square().mean(image)


VAGAN = Recipe(
    "vagan",
    MapUNet(),
    WassersteinCritic(),
    Weights(l1=200.0, critic=1.0, adversarial=1.0),  # Its 100, on a range that is twice as wide as the trainer's.
    rate=1e-3,
    betas=(0.0, 0.9),
    batch=32,
    decay=1.0,
    sees_target=False,
    own_share=0.0,
    critic_steps=5,
)
VAGAN_ADNI = replace(VAGAN, batch=12)  # At once, where its authors add up six gradients.


def fit_vagan(net, images, labels, source, target, recipe=VAGAN, **budget):
    """Fit the model that turns `source` into `target`. `budget` goes to `fit`."""
    pair = images[(labels == source) | (labels == target)]
    return ew.CounterfactualMaps(net, recipe).fit(pair, targets=[target], **budget)
