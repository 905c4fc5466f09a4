"""What is normal in a cohort, and how a scan is read against it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from elsewise.maps.morphometry.fields import inverse, sampled
from elsewise.maps.morphometry.lesions import spots
from elsewise.maps.morphometry.registration import Pose, Registrar
from elsewise.maps.resampling import resize
from elsewise.metrics.changes import blurred

OUTLINE_CELL = 4  # In working voxels.


@dataclass(frozen=True)
class Reading:
    """Scans in the template's space, on the working grid."""

    shade: Tensor  # The brightness, less the template's.
    lesion: Tensor  # The part of that which lies in spots.
    spots: Tensor

    def stacked(self) -> Tensor:
        return torch.cat([self.shade, self.lesion, self.spots], 1)

    @classmethod
    def unstacked(cls, stack: Tensor) -> Self:
        return cls(*stack.split(stack.shape[1] // 2, 1))


def departure(template: Tensor, portrait: Tensor, scans: Tensor, pose: Pose) -> tuple[Tensor, Tensor]:
    """Return the shade, and the same less the scanner's uneven gain.

    It is what the bent portrait leaves unexplained, so that an edit, which bends the portrait, counts nothing twice.
    """
    left = pose.evened(scans) - sampled(portrait, inverse(pose.field), scans.shape[2:])
    shade = sampled(resize(left, template.shape[2:]), pose.field)
    return shade, shade - resize(pose.gain - 1, template.shape[2:]) * template


@dataclass(frozen=True, eq=False)
class Norms:
    """The cohort's template, its background, the template in fine detail, and how far scans usually lie from it."""

    template: Tensor
    floor: Tensor
    portrait: Tensor
    usual: Tensor

    @cached_property
    def registrar(self) -> Registrar:
        return Registrar(self.template, self.floor)

    @property
    def working(self) -> torch.Size:
        return self.template.shape[2:]

    def to(self, device: torch.device) -> "Norms":
        if self.template.device == device:
            return self
        return Norms(*(values.to(device) for values in (self.template, self.floor, self.portrait, self.usual)))

    def read(self, scans: Tensor, pose: Pose) -> Reading:
        shade, misfit = departure(self.template, self.portrait, scans, pose)
        found = spots(misfit, self.usual)
        return Reading(shade, found * misfit, found)

    def coarse(self, volumes: Tensor) -> Tensor:
        return resize(volumes, [math.ceil(cells / OUTLINE_CELL) for cells in self.working])

    def outline(self, field: Tensor, shade: Tensor) -> Tensor:
        """Return shape and shade on one coarse grid, less the broad swells in which any two subjects differ most."""
        both = torch.cat([self.coarse(field), self.coarse(shade)], 1)
        return both - 0.9 * blurred(both, 1.0)
