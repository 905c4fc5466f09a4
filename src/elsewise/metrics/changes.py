"""Small changes that leave an image what it was: a shift, a blur, noise, brightness and contrast."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

LARGE_SIDE = 96


@dataclass(frozen=True)
class Change:
    """Acts on images in [0, 1], in 2D or 3D, and does the same to an image whatever batch it is in."""

    kind: str
    strength: float  # In pixels, or as a share of the range.
    axis: int = 0  # Of a shift, among the image's own axes.

    def __call__(self, images: Tensor) -> Tensor:
        return _KINDS[self.kind](images, self)

    @property
    def shifts(self) -> bool:
        return self.kind in ("shift", "slant")

    def __str__(self) -> str:
        if self.kind == "slant":
            return f"a shift of {self.strength:+g} px along every axis"
        if self.kind == "shift":
            return f"a shift of {self.strength:+g} px along axis {self.axis}"
        if self.kind == "blur":
            return f"a blur of {self.strength:g} px"
        return f"{self.strength:.1%} {self.kind}".replace(".0%", "%")


def ladders(size: Sequence[int]) -> list[list[Change]]:
    """Return each kind of change for images of that size, from its strongest form to its mildest."""
    large = max(size) >= LARGE_SIDE
    shifts = [
        [Change("shift", way * pixels, axis) for pixels in (2.0, 1.0, 0.5)[0 if large else 1 :]]
        for axis, cells in enumerate(size)
        if cells >= 8
        for way in (1, -1)
    ]
    strengths = {
        "blur": (2.0, 1.4, 1.0, 0.7, 0.5)[0 if large else 2 :],
        "noise": (0.1, 0.05, 0.025, 0.01),
        **dict.fromkeys(("darker", "brighter", "more contrast"), (0.2, 0.1, 0.05, 0.02)),
    }
    others = [[Change(kind, strength) for strength in ladder] for kind, ladder in strengths.items()]
    if len(size) == 3:
        # A pass over a volume is dear, so it gets only the kinds that undo noise, and all axes shift at once.
        return [[Change("slant", way * pixels) for pixels in (1.0, 0.5, 0.25)] for way in (1, -1)] + others[:2]
    return shifts + others


def _slant(images: Tensor, change: Change) -> Tensor:
    for axis, cells in enumerate(images.shape[2:]):
        images = _shift(images, Change("shift", change.strength, axis)) if cells >= 8 else images
    return images


def _shift(images: Tensor, change: Change) -> Tensor:
    axis, pixels = 2 + change.axis, max(1, round(abs(change.strength)))
    edge, rest = (
        (images.narrow(axis, 0, 1), images.narrow(axis, 0, images.shape[axis] - pixels))
        if change.strength > 0
        else (images.narrow(axis, -1, 1), images.narrow(axis, pixels, images.shape[axis] - pixels))
    )
    moved = torch.cat([edge] * pixels + [rest] if change.strength > 0 else [rest] + [edge] * pixels, axis)
    return moved if abs(change.strength) >= 1 else images.lerp(moved, abs(change.strength))


def blurred(images: Tensor, deviation: float) -> Tensor:
    for axis, cells in enumerate(images.shape[2:], 2):
        images = (images.movedim(axis, -1) @ _gaussian(cells, deviation).to(images)).movedim(-1, axis)
    return images


@lru_cache(maxsize=64)
def _gaussian(cells: int, deviation: float) -> Tensor:
    """Return a blur as a matrix, which is far quicker than a convolution of few channels."""
    apart = (torch.arange(cells) - torch.arange(cells)[:, None]) / deviation
    weights = (-apart.square() / 2).exp() * (apart.abs() <= 4)
    return weights / weights.sum(0)


@lru_cache(maxsize=2)
def _grain(shape: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(device)


def _in_range(changed: Tensor, images: Tensor) -> Tensor:
    """Clip to [0, 1], but leave room for a value that was outside already."""
    return changed.clamp(images.clamp(max=0), images.clamp(min=1))


_KINDS: dict[str, Callable[[Tensor, Change], Tensor]] = {
    "shift": _shift,
    "slant": _slant,
    "blur": lambda x, change: blurred(x, change.strength),
    "noise": lambda x, change: _in_range(x + change.strength * _grain(x.shape[1:], x.device), x),
    "darker": lambda x, change: _in_range(x - change.strength, x),
    "brighter": lambda x, change: _in_range(x + change.strength, x),
    # That share of the range is cut from each end.
    "more contrast": lambda x, change: _in_range((x - change.strength) / (1 - 2 * change.strength), x),
}
