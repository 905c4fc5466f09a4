"""Bending each scan onto the cohort's own template, which tells its shape from its brightness."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from elsewise.maps.morphometry.fields import chained, inverse, sampled
from elsewise.maps.resampling import resize
from elsewise.metrics.changes import blurred

MOST_WORKING_VOXELS = 280_000
CELL = 2  # Working voxels between the points of a field.
STIFFNESS = 0.2  # Against the mean pull of the template's edges.
# How far off an edge may still be in each round, in that scale's voxels. A larger misfit is taken for a lesion.
ROUGH_ROUNDS, FINE_ROUNDS = (2.0, 2.0, 1.5, 1.0, 1.0, 0.7, 0.5, 0.5), (0.7, 0.5, 0.4, 0.3, 0.3)
STRIDE = 1.6  # Longer than a plain step, which overrates how hard the edges pull.
MOST_RECALLED = 128
SPACE = (2, 3, 4)
GAIN_BLUR, PATCH_BLUR = 3.5, 0.6  # In cells.


def working_grid(size: Sequence[int]) -> tuple[int, ...]:
    """Return the grid that scans are measured on: their own, or a coarser one if they are large."""
    # By a whole number, so that every voxel is blurred alike.
    shrink = math.ceil((math.prod(size) / MOST_WORKING_VOXELS) ** (1 / 3))
    return tuple(max(min(cells, 16), cells // shrink) for cells in size)


@dataclass(frozen=True)
class Pose:
    """A scan, once evened and sampled through `field`, is about `gain` times the template."""

    field: Tensor
    gain: Tensor
    floor: Tensor  # The background's value.
    level: Tensor  # How bright the whole scan is above that.

    def evened(self, scans: Tensor) -> Tensor:
        return (scans - self.floor) / self.level

    def __getitem__(self, rows: Any) -> "Pose":
        return Pose(*(values[rows].float() for values in vars(self).values()))

    def packed(self) -> "Pose":
        return Pose(self.field.half().cpu(), self.gain.half().cpu(), self.floor.cpu(), self.level.cpu())

    @classmethod
    def joined(cls, poses: Sequence["Pose"]) -> "Pose":
        return cls(*map(torch.cat, zip(*(vars(pose).values() for pose in poses))))


class Registrar:
    """Fits smooth fields by Gauss-Newton steps, with weights that leave lesions out."""

    def __init__(self, template: Tensor, floor: Tensor) -> None:
        self.template, self.floor, self.working = template, floor, template.shape[2:]
        self.grid = [math.ceil(cells / CELL) for cells in self.working]
        self.rough = _Scale(blurred(resize(template, self.grid), 0.5), self.grid)
        self.fine = _Scale(template, self.grid)
        self._recent: dict[bytes, Pose] = {}

    @property
    def support(self) -> Tensor:
        """How well the template's edges hold each point of a field, from 0 to 1."""
        return self.fine.support

    def __call__(self, scans: Tensor) -> Pose:
        scans = resize(scans.detach(), self.working)
        sizes = [volumes.square().mean(SPACE, keepdim=True) + 1e-8 for volumes in (scans - self.floor, self.template)]
        field, gain = scans.new_zeros(len(scans), 3, *self.grid), scans.new_ones(*scans.shape[:2], *self.grid)
        pose = Pose(field, gain, self.floor.expand_as(sizes[0]), (sizes[0] / sizes[1]).sqrt().clamp(0.1, 10))
        scans = pose.evened(scans)
        small = blurred(resize(scans, self.rough.size), 0.5)
        for scale, images, rounds in ((self.rough, small, ROUGH_ROUNDS), (self.fine, scans, FINE_ROUNDS)):
            for slack in rounds:
                pose = scale.improved(images, pose, slack)
        # The first guess at the level took a large head for a bright one.
        weights = self.fine.brightness / self.fine.brightness.sum(SPACE, keepdim=True)
        mean_gain = (pose.gain * weights).sum(SPACE, keepdim=True).clamp(min=0.1)
        return replace(pose, gain=pose.gain / mean_gain, level=pose.level * mean_gain)

    def recalled(self, scans: Tensor) -> Pose:
        """The same, for scans that may be asked about again: for another target, or by another refit."""
        poses = []
        for scan in scans.detach():
            key = hashlib.sha1(scan.cpu().contiguous().numpy(), usedforsecurity=False).digest()
            poses.append(self._recent.pop(key) if key in self._recent else self(scan[None]))
            self._recent[key] = poses[-1]
            if len(self._recent) > MOST_RECALLED:
                del self._recent[next(iter(self._recent))]
        return Pose.joined(poses)


class _Scale:
    def __init__(self, template: Tensor, grid: Sequence[int]) -> None:
        self.template, self.size, self.grid = template, template.shape[2:], grid
        self.sides = template.new_tensor(self.size).view(3, 1, 1, 1)
        self.slopes = torch.stack(torch.gradient(template[0], dim=(1, 2, 3)), 1)  # By channel, then by axis.
        self.steepness = self.slopes.square().sum(1)
        self.pull = resize(torch.einsum("ca...,cb...->ab...", self.slopes, self.slopes), grid)
        trace = self.pull.diagonal().sum(-1)
        self.stiffness = STIFFNESS * float(trace.square().sum() / (trace.sum() + 1e-12)) + 1e-12
        self.support = trace / (trace + self.stiffness)
        stiff = self.pull.permute(2, 3, 4, 0, 1) + self.stiffness * torch.eye(3, device=template.device)
        self.give = torch.linalg.inv(stiff).permute(3, 4, 0, 1, 2).contiguous()
        self.inside = template.abs() / (template.abs().sum() + 1e-12)
        squares = resize(template.square(), grid) + 1e-4 * template.square().mean() + 1e-12
        self.brightness, self.patches = blurred(squares, GAIN_BLUR), blurred(squares, PATCH_BLUR) + 0.1 * squares.mean()

    def improved(self, scans: Tensor, pose: Pose, slack: float) -> Pose:
        misfit = sampled(scans, pose.field).addcmul_(resize(pose.gain, self.size), self.template, value=-1)
        usual = (misfit.abs() * self.inside).sum((1, 2, 3, 4), keepdim=True)
        allowed = (4 * usual).square() + (2 * slack) ** 2 * self.steepness + 1e-12

        def tempered(misfit: Tensor) -> Tensor:
            return misfit * (allowed / misfit.square().add_(allowed)).square_()

        # Where a whole patch is dimmer, as in a lesion, only its pattern says where it belongs.
        dimming = blurred(resize(misfit * self.template, self.grid), PATCH_BLUR) / self.patches
        pattern = misfit - resize(dimming, self.size) * self.template
        force = resize((tempered(pattern)[:, :, None] * self.slopes).sum(1), self.grid)
        voxels = pose.field * self.sides
        wanted = (self.pull * voxels[:, None]).sum(2) - STRIDE * force
        for _ in range(3):  # Each point gives way to its edges and to its neighbours.
            voxels = (self.give * (wanted + self.stiffness * blurred(voxels, 1.0))[:, None]).sum(2)
        brighter = blurred(resize(tempered(misfit) * self.template, self.grid), GAIN_BLUR) / self.brightness
        return replace(pose, field=voxels / self.sides, gain=pose.gain + brighter)


def build_template(scans: Tensor, rounds: int = 3) -> tuple[Tensor, Tensor]:
    """Return the median of some scans once they are bent onto it, in their mean shape; and their background."""
    median = scans.median(0, keepdim=True).values
    border = torch.cat([median.select(axis, end).flatten(2) for axis in (2, 3, 4) for end in (0, -1)], 2)
    floor = border.median(2, keepdim=True).values
    # A crop from inside the body has none.
    floor = (floor * (((border - floor).abs() < 0.02).float().mean(2, keepdim=True) > 0.7))[..., None, None]
    template = median - floor
    for _ in range(rounds):
        registrar = Registrar(template, floor)
        pose = Pose.joined([registrar(part) for part in scans.split(2)])
        back = inverse(pose.field.mean(0, keepdim=True)).expand_as(pose.field)
        template = sampled(pose.evened(scans), chained(back, pose.field)).median(0, keepdim=True).values
    return template, floor
