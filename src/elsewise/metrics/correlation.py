"""Normalised cross-correlation (NCC) between maps and true maps."""

import torch
from torch import Tensor

from elsewise.core.errors import InputError, dimensions


def ncc(maps: Tensor, true_maps: Tensor, within: Tensor | None = None) -> Tensor:
    """Return Pearson's correlation for each image, over all its values or those in a mask that broadcasts to them.

    A flat map shows nothing and scores zero. A flat truth has nothing to be matched, and gives NaN.
    """
    if maps.shape != true_maps.shape or maps.ndim < 2:
        raise InputError(
            f"The maps are {dimensions(maps.shape)}, and the true maps {dimensions(true_maps.shape)}. "
            "Give two batches of one shape."
        )
    if within is not None:
        masks = within.to(maps.device).bool().expand(maps.shape)
        nothing = maps.new_full((1,), torch.nan, dtype=torch.float32)
        rows = [ncc(a[m][None], b[m][None]) if m.any() else nothing for a, b, m in zip(maps, true_maps, masks)]
        return torch.cat([nothing[:0], *rows])
    drawn, true = (_unit_length(values.flatten(1).double()) for values in (maps, true_maps))
    return (drawn * true).sum(1).clamp(-1, 1).where(true.any(1), torch.nan).float()


def _unit_length(rows: Tensor) -> Tensor:
    # Not by the norm alone, since the mean of equal values may round, and leave a flat row a little length.
    flat = rows.amax(1, keepdim=True) == rows.amin(1, keepdim=True)
    centred = rows - rows.mean(1, keepdim=True)
    return (centred / centred.norm(dim=1, keepdim=True)).masked_fill(flat, 0)
