"""The template in fine detail. Each scan samples it at other places, so together they show more than one can."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from elsewise.maps.morphometry.fields import inverse, sampled
from elsewise.maps.morphometry.registration import Pose
from elsewise.maps.resampling import resize

MOST_DOUBLED_VOXELS = 400_000  # Larger scans have voxels small enough to show the detail themselves.
ROUNDS = 3


def draw_portrait(template: Tensor, size: tuple[int, ...], sitters: Sequence[tuple[Tensor, Pose, Tensor]]) -> Tensor:
    """Fit it by least squares to batches of scans, each with its poses and its lesions' spots."""
    finer = 2 if math.prod(size) <= MOST_DOUBLED_VOXELS else 1
    portrait = resize(template, [finer * cells for cells in size]).contiguous()
    seen = torch.full_like(portrait, 0.5)
    backs = [inverse(pose.field) for _, pose, _ in sitters]
    for done in range(ROUNDS):
        missed = torch.zeros_like(portrait)
        for (scans, pose, spots), back in zip(sitters, backs):
            sound = (1 - sampled(spots, back, size)).expand_as(scans)
            even = pose.evened(scans) / resize(sampled(pose.gain, back), size).clamp(min=0.2)
            with torch.enable_grad():
                # The gradient of sampling hands each voxel's error back to the places that it was taken from.
                drawn = sampled(portrait.requires_grad_(), back, size)
                if not done:
                    seen += torch.autograd.grad(drawn, portrait, sound, retain_graph=True)[0]
                missed += torch.autograd.grad(drawn, portrait, sound * (even - drawn.detach()))[0]
        portrait = portrait.detach() + missed / seen
    return portrait
