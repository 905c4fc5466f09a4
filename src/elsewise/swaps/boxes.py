"""The part of an image that a cell stands for, and pasting one part over another."""

from collections.abc import Sequence

import torch
from torch import Tensor

Box = tuple[tuple[int, int], ...]  # Along each axis, the first pixel and the one past the last.


def box_of(cell: Sequence[int], grid: Sequence[int], size: Sequence[int]) -> Box:
    """Return a cell's tile, when the grid is laid evenly over an image."""
    starts = [at * side // cells for at, cells, side in zip(cell, grid, size)]
    ends = [(at + 1) * side // cells for at, cells, side in zip(cell, grid, size)]
    return tuple((start, max(end, start + 1)) for start, end in zip(starts, ends))


def paste(image: Tensor, box: Box, other: Tensor, source: Box) -> None:
    """Copy a tile of `other` into `image`, both with channels first. Tiles may differ by a pixel."""
    other = other[(slice(None), *(slice(*ends) for ends in source))]
    for axis, (start, end) in enumerate(box, 1):
        if other.shape[axis] != end - start:
            other = other.index_select(axis, torch.arange(end - start) * other.shape[axis] // (end - start))
    image[(slice(None), *(slice(*ends) for ends in box))] = other
