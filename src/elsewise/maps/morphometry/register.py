"""Registering the scans of a fit, and keeping what was read from them on disk."""

import math
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from elsewise.core.progress import Progress
from elsewise.files.spool import Spool
from elsewise.maps.budget import Budget
from elsewise.maps.morphometry.lesions import spots, usual_misfit
from elsewise.maps.morphometry.norms import Norms, Reading, departure
from elsewise.maps.morphometry.portrait import draw_portrait
from elsewise.maps.morphometry.registration import Pose, Registrar, build_template, working_grid
from elsewise.maps.pool import Pool
from elsewise.maps.resampling import resize
from elsewise.metrics.correlation import ncc
from elsewise.nets.devices import CPU
from elsewise.nets.inputs import Images
from elsewise.nets.team import Team

TEMPLATE_SCANS, PORTRAIT_VOXELS = 36, 2**23
LEAST_LIKENESS = 0.8  # The correlation of a usual scan with the median of them all.
FEWEST_REGISTERED, REGISTERING_SHARE = 96, 0.7  # Past that many scans, registering stops at this share of the minutes.


def find_template(pool: Pool, rows: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor] | None:
    """Return the template of the first scans and their background, or None if they are not aligned."""
    working = working_grid(pool.images.layout.shape[1:])
    scans = torch.cat([resize(part, working) for part in pool.read_in_parts(rows[:TEMPLATE_SCANS], device)])
    # Coarsely, so that noise does not count against them.
    rough = resize(scans, [cells // 2 for cells in working])
    if not ncc(rough, rough.median(0).values.expand_as(rough)).median() > LEAST_LIKENESS:
        return None
    template, floor = build_template(scans)
    return template.cpu(), floor.cpu()


def find_poses(
    pool: Pool, rows: np.ndarray, registrar: Registrar, budget: Budget, team: Team, progress: Progress
) -> Pose:
    """Register as many of `rows` as there is time for, in their order."""
    poses: list[Pose] = []
    device, done = registrar.template.device, 0
    each = 2 if device == CPU else 16
    with progress.task("Registering") as show:
        for part in pool.images.chunks(rows, 4 * each * team.size):
            if done >= FEWEST_REGISTERED and team.agreed(budget.has_spent(REGISTERING_SHARE)):
                break
            ours = [registrar(pool.read(few, device)) for few in pool.images.chunks(team.share(part), each)]
            poses += chain.from_iterable(team.everyones([pose.packed() for pose in ours]))
            done += len(part)
            show(done / len(rows), "")
    return Pose.joined(poses)


def find_norms(pool: Pool, rows: np.ndarray, template: Tensor, floor: Tensor, poses: Pose) -> Norms:
    """Complete a template from the first scans that were registered to it."""
    size = pool.images.layout.shape[1:]
    places = np.arange(min(len(rows), max(TEMPLATE_SCANS, min(96, PORTRAIT_VOXELS // math.prod(size)))))
    batches = [(pool.read(rows[part], CPU), poses[part]) for part in pool.images.chunks(places)]

    def misfits(portrait: Tensor) -> list[Tensor]:
        return [departure(template, portrait, *batch)[1] for batch in batches]

    rough = misfits(template)
    usual = usual_misfit(torch.cat(rough))
    portrait = draw_portrait(template, size, [(*batch, spots(misfit, usual)) for batch, misfit in zip(batches, rough)])
    return Norms(template, floor, portrait, usual_misfit(torch.cat(misfits(portrait))))


class Register:
    """The registered scans, numbered by their place in `rows`. Only their poses and outlines stay in memory."""

    def __init__(self, pool: Pool, rows: np.ndarray, norms: Norms, poses: Pose) -> None:
        self.norms, self.poses = norms, poses
        self._readings = Spool(_Readings(pool, rows, norms, poses))
        coarse = torch.cat([norms.coarse(self.read(part).stacked()) for part in self._readings.chunks()])
        self.coarse = Reading.unstacked(coarse)
        self.coarse_fields = torch.cat([norms.coarse(poses[part].field) for part in self._readings.chunks()])

    def read(self, places: np.ndarray | Tensor) -> Reading:
        return Reading.unstacked(self._readings.fetch(np.asarray(places)))

    def summed(self, places: Tensor, weights: Tensor) -> tuple[Tensor, Reading]:
        """Return the sums of the fields and the readings at `places`, under each row of `weights`."""
        distinct, repeats = places.unique(return_inverse=True)
        weights = weights.new_zeros(len(weights), len(distinct)).index_add_(1, repeats, weights)
        fields = torch.zeros(len(weights), *self.poses.field.shape[1:])
        stack = torch.zeros(len(weights), *self._readings.layout.given)
        for part, shares in zip(distinct.split(16), weights.split(16, 1)):
            fields.flatten(1).addmm_(shares, self.poses[part].field.flatten(1))
            stack.flatten(1).addmm_(shares, self._readings.fetch(part.numpy()).flatten(1))
        return fields, Reading.unstacked(stack)


class _Readings(Images):
    def __init__(self, pool: Pool, rows: np.ndarray, norms: Norms, poses: Pose) -> None:
        super().__init__(len(rows), (2 * norms.template.shape[1] + 1, *norms.working), torch.float32)
        self.pool, self.rows, self.norms, self.poses = pool, rows, norms, poses

    def fetch(self, rows: np.ndarray) -> Tensor:
        return self.norms.read(self.pool.read(self.rows[rows], CPU), self.poses[rows]).stacked()
