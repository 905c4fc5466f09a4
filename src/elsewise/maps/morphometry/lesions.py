"""Lesions: spots far from what the cohort has in that place, which lie elsewhere in each subject."""

import torch
from torch import Tensor

from elsewise.metrics.changes import blurred

BLUR = 0.7
FAINT, PLAIN = 3.5, 5.0  # In deviations.
HAUNT_BLUR = 1.5  # In an outline's cells. Lesions that were seen in a place vouch for others this near it.


def usual_misfit(misfits: Tensor) -> Tensor:
    """Return the deviation of each voxel from some scans' misfits, in a way that their lesions do not raise."""
    # A low quantile, as a lesion may cover a place in half of the scans. 0.4 of a normal lies within 0.524.
    low = blurred(misfits, BLUR).abs().kthvalue(max(1, round(0.4 * len(misfits))), 0, keepdim=True).values
    deviation = blurred(low, 0.7) / 0.524
    return deviation + 0.25 * deviation.square().sum() / (deviation.sum() + 1e-12) + 1e-4


def spots(misfits: Tensor, usual: Tensor) -> Tensor:
    """Return how surely each voxel lies in a lesion or on its rim, from 0 to 1."""
    deviations = (blurred(misfits, BLUR) / usual).abs_().amax(1, keepdim=True)
    core = deviations.sub_(FAINT).div_(PLAIN - FAINT).clamp_(0, 1)
    # A lone voxel blurs to less than the cut, and a true spot gains its rim.
    return blurred(core, 0.8).sub_(0.1).mul_(4).clamp_(0, 1)


def excess(spotted: Tensor, members: Tensor) -> Tensor:
    """Return, for each pair of classes and each place, the share of the first's lesions that the second lacks.

    Lesions that all classes have alike, such as a subject's own odd folds, are none of a map's business.
    """
    loads, counts = blurred(spotted, HAUNT_BLUR)[:, 0], members.sum(0).view(-1, 1, 1, 1)
    rates = torch.tensordot(members.T, loads, 1) / counts
    squares = (torch.tensordot(members.T, loads.square(), 1) - counts * rates.square()).clamp(min=0)
    variance = (squares[:, None] + squares) / (counts[:, None] + counts - 2).clamp(min=1)
    more = rates[:, None] - rates
    share = (more / (rates[:, None] + 1e-12)).clamp(min=0)
    errors = more / (variance * (1 / counts[:, None] + 1 / counts) + 1e-20).sqrt()
    # A few lesions against none are evidence enough. Where both classes have many, chance often favours one.
    return (errors - 1.5 - 3 * (1 - share)).clamp(0, 1) * (1.25 * share - 0.125).clamp(0, 1)


def typical_lesion(often: Tensor, mean: Tensor, share: float) -> Tensor:
    """Return a lesion of some subjects' usual depth, in the `share` of the volume where they most often have one.

    Their plain mean would be a faint haze, which nobody has.
    """
    ranked = blurred(often, 1.0)
    if not (voxels := int(share * ranked.numel())):
        return torch.zeros_like(mean)
    chosen = blurred((ranked >= ranked.flatten().topk(voxels).values[-1]).float(), 0.6)
    return chosen * blurred(mean, 0.6) / (blurred(often, 0.6) + 1e-3)
