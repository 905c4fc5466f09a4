"""Which voxels count in a score. A scan's background is most of it, and would be matched by any map."""

import numpy as np
import torch
from torch import Tensor

from elsewise.nets.inputs import Images


def scored_voxels(images: Images, *batches: Tensor) -> Tensor | None:
    """Return for scans where any of the batches, with channels first, is not background; None for other images."""
    if images.affine(0) is None:
        return None
    from elsewise.mri.regions_brain import brain_of  # scipy is slow to import, and pictures do not need it.

    masks = [np.logical_or.reduce([brain_of(scan.float().numpy()) for scan in scans]) for scans in zip(*batches)]
    return torch.from_numpy(np.stack(masks))[:, None]


def mean_size(maps: Tensor, inside: Tensor | None) -> Tensor:
    """Return each map's absolute change for each value that counts. Change outside still adds to it."""
    return maps.abs().flatten(1).mean(1) / share_of(inside)


def share_of(inside: Tensor | None) -> Tensor | float:
    return 1.0 if inside is None else inside.flatten(1).float().mean(1)
