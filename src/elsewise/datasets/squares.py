"""VAGAN's squares (Baumgartner et al., 2018): the test of maps that differ from subject to subject.

Every image is blurred noise. An ill subject has a bright square at the centre, and a second one near the lower
right or the upper left corner, by subtype.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from elsewise.core.errors import InputError

CLASSES = ("healthy", "ill")
SUBTYPES = ("none", "lower right", "upper left")
SIDE = 112
_SQUARE = 20
_CORNER_OFFSET = 32
_JITTER = 5
_BLUR = 2.5
_EFFECT = 2.0  # In standard deviations of the background.


@dataclass(frozen=True)
class Squares:
    """Images in [−1, 1], shaped (N, 1, 112, 112), with their known answers."""

    images: Tensor
    labels: Tensor
    subtypes: Tensor
    masks: Tensor  # True on the squares.
    true_maps: Tensor  # What takes the squares away and leaves the background: negative on them, zero elsewhere.


def make_squares(count: int, seed: int = 0) -> Squares:
    """Draw `count` subjects. Every run of four holds two healthy ones, and one of each subtype."""
    if count < 1:
        raise InputError(f"The count of subjects is {count}. Ask for at least one.")
    generator = torch.Generator().manual_seed(seed)
    subtypes = torch.tensor([0, 1, 0, 2])[torch.arange(count) % 4]
    offsets = torch.tensor([0, _CORNER_OFFSET, -_CORNER_OFFSET])[subtypes, None]
    offsets = offsets + torch.randint(-_JITTER, _JITTER, (count, 2), generator=generator)
    masks = (_square(offsets) | _square(torch.zeros_like(offsets))) & (subtypes > 0).view(-1, 1, 1, 1)

    images = torch.empty(count, 1, SIDE, SIDE)
    for part, mask in zip(images.split(256), masks.split(256)):
        part.copy_(_background(len(part), generator) + _EFFECT * mask)
    # Each image is stretched by its own extremes, so the squares also dim an ill subject's background.
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    images.sub_(low).div_(high - low).mul_(2).sub_(1)
    return Squares(images, (subtypes > 0).long(), subtypes, masks, masks * (-2 * _EFFECT / (high - low)))


def build(widths: tuple[int, ...] = (8, 16, 32, 32)) -> nn.Module:
    """Return an untrained classifier for the squares."""
    stages = [
        nn.Sequential(nn.Conv2d(before, after, 4, 2, 1), nn.BatchNorm2d(after), nn.ReLU())
        for before, after in zip((1, *widths), widths)
    ]
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(widths[-1] * (SIDE // 2 ** len(widths)) ** 2, len(CLASSES)))


def _square(offsets: Tensor) -> Tensor:
    """Return the mask of a square for each (row, column) offset from the centre."""
    along = torch.arange(SIDE) - (SIDE - _SQUARE) // 2 - offsets[..., None]
    rows, columns = ((along >= 0) & (along < _SQUARE)).unbind(1)
    return rows[:, None, :, None] & columns[:, None, None, :]


def _background(count: int, generator: torch.Generator) -> Tensor:
    """Return white noise under a Gaussian blur that repeats the edge, scaled to a deviation of one."""
    reach = round(4 * _BLUR)
    kernel = torch.exp(-0.5 * (torch.arange(-reach, reach + 1) / _BLUR) ** 2)
    # As a matrix the blur is far quicker than a convolution of one channel.
    blur = F.conv1d(F.pad(torch.eye(SIDE)[:, None], (reach, reach), "replicate"), kernel[None, None])[:, 0]
    noise = blur.T @ torch.randn(count, 1, SIDE, SIDE, generator=generator) @ blur
    return noise / noise.std((2, 3), correction=0, keepdim=True)
