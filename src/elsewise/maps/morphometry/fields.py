"""Displacement fields over volumes. A field is shaped (N, 3, X, Y, Z), and counts in shares of each side."""

from collections.abc import Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from elsewise.maps.resampling import resize

LOBES = 3


def sampled(volumes: Tensor, field: Tensor, size: Sequence[int] | None = None) -> Tensor:
    """Return the values that lie one displacement away from each cell of a grid of that size."""
    size = tuple(size or volumes.shape[2:])
    places = resize(2 * field.flip(1), size) + _centres(size, field.device)
    volumes = volumes.expand(len(field), -1, -1, -1, -1)
    return F.grid_sample(volumes, places.movedim(1, -1), padding_mode="border", align_corners=False)


def inverse(field: Tensor) -> Tensor:
    """Return the field that undoes a smooth one."""
    back = -field
    for _ in range(6):
        back = back.lerp(-sampled(field, back), 0.7)
    return back


def chained(first: Tensor, second: Tensor) -> Tensor:
    """Return the field that follows `first`, and from there `second`."""
    return first + sampled(second, first)


def moved(volumes: Tensor, field: Tensor) -> Tensor:
    """Sample volumes without blurring them, which would show in a map as an outline of every edge."""
    doubled = volumes
    for axis, cells in enumerate(volumes.shape[2:], 2):
        doubled = (doubled.movedim(axis, -1) @ _doubling(cells).to(volumes)).movedim(-1, axis)
    # Against the same path with no displacement, so that what does not move keeps its value exactly.
    size = volumes.shape[2:]
    return volumes + (sampled(doubled, field, size) - sampled(doubled, torch.zeros_like(field), size))


@lru_cache(maxsize=8)
def _centres(size: tuple[int, ...], device: torch.device) -> Tensor:
    axes = [(2 * torch.arange(cells, device=device) + 1) / cells - 1 for cells in size]
    return torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1])


@lru_cache(maxsize=16)
def _doubling(cells: int) -> Tensor:
    """Return Lanczos interpolation to twice as many cells, as a matrix."""
    apart = torch.arange(cells)[:, None] - (torch.arange(2 * cells) - 0.5) / 2
    weights = apart.sinc() * (apart / LOBES).sinc() * (apart.abs() < LOBES)
    return weights / weights.sum(0)
