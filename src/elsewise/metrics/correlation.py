"""Normalised cross-correlation (NCC) between maps and true maps."""

import torch
from torch import Tensor

from elsewise.core.errors import InputError, dimensions


def ncc(maps: Tensor, true_maps: Tensor) -> Tensor:
    """Return Pearson's correlation for each image, over all its values.

    A flat map shows nothing and scores zero. A flat truth has nothing to be matched, and gives NaN.
    """
    if maps.shape != true_maps.shape or maps.ndim < 2:
        raise InputError(
            f"The maps are {dimensions(maps.shape)}, and the true maps {dimensions(true_maps.shape)}. "
            "Give two batches of one shape."
        )
    drawn, true = (_unit_length(values.flatten(1).double()) for values in (maps, true_maps))
    return (drawn * true).sum(1).clamp(-1, 1).where(true.any(1), torch.nan).float()


def _unit_length(rows: Tensor) -> Tensor:
    # Not by the norm alone, since the mean of equal values may round, and leave a flat row a little length.
    flat = rows.amax(1, keepdim=True) == rows.amin(1, keepdim=True)
    centred = rows - rows.mean(1, keepdim=True)
    return (centred / centred.norm(dim=1, keepdim=True)).masked_fill(flat, 0)
