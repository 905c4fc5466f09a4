"""Resizing and rearranging batches in 2D and 3D."""

from collections.abc import Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor


def resize(batch: Tensor, size: Sequence[int], corners: bool = False) -> Tensor:
    """Interpolate linearly, and average where an axis shrinks. `corners` keeps the outermost cells' centres in place.

    One matrix product an axis is quicker than `F.interpolate`, and its gradient repeats exactly on a GPU.
    """
    for axis, cells in enumerate(size, 2):
        if batch.shape[axis] != cells:
            matrix = _weights(batch.shape[axis], cells, corners, batch.device, batch.dtype)
            batch = (batch.movedim(axis, -1) @ matrix).movedim(-1, axis)
    return batch


@lru_cache(maxsize=128)
def _weights(before: int, after: int, corners: bool, device: torch.device, dtype: torch.dtype) -> Tensor:
    identity = torch.eye(before).view(before, 1, 1, before)
    weights = F.interpolate(identity, (1, after), mode="bilinear", antialias=not corners, align_corners=corners)
    return weights.view(before, after).to(device, dtype)


def pixel_shuffle(batch: Tensor, size: Sequence[int]) -> Tensor:
    """Spread each run of 2^dims channels over a block of cells: a pixel shuffle, cropped to `size`."""
    dims, grid = len(size), batch.shape[2:]
    blocks = batch.reshape(len(batch), -1, *[2] * dims, *grid)
    interleaved = [axis for dim in range(dims) for axis in (2 + dims + dim, 2 + dim)]
    doubled = blocks.permute(0, 1, *interleaved).reshape(len(batch), -1, *[2 * cells for cells in grid])
    return cropped(doubled, size)


def cropped(batch: Tensor, size: Sequence[int]) -> Tensor:
    for axis, cells in enumerate(size, 2):
        batch = batch if batch.shape[axis] == cells else batch.narrow(axis, 0, cells)
    return batch


def per_image(values: Tensor, like: Tensor) -> Tensor:
    """Return (N,) or (N, C) values shaped to combine with a batch."""
    return values.view(*values.shape, *[1] * (like.ndim - values.ndim))
