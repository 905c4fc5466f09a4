"""Simulated cohorts of brain scans, whose true maps are known. They are for testing methods, never for diagnosis."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from elsewise.datasets.anatomy import Anatomy
from elsewise.maps.resampling import resize
from elsewise.metrics.correlation import ncc

CENTRE, HALF_BOX = (0.0, -18.0, 8.0), (84.0, 98.0, 84.0)
# Gaussian bumps in the right hemisphere: a centre and three radii.
HIPPOCAMPUS = (27.0, -21.0, -15.0), (7.0, 12.0, 7.0)
TEMPORAL_CORTEX = (55.0, -40.0, 5.0), (14.0, 25.0, 22.0)
PARIETAL_CORTEX = (35.0, -55.0, 50.0), (20.0, 20.0, 18.0)
VENTRICLES = (0.0, -15.0, 15.0), (24.0, 40.0, 16.0)
SCAN_NOISE = 0.02
BRAIN = 0.05  # A brighter voxel holds some brain.


@dataclass(frozen=True)
class Stage:
    """How far each sign has come, where 1 is the full disease. Each subject has its own share of each."""

    hippocampus: float = 0.0  # Its grey matter darkens.
    ventricles: float = 0.0  # They widen, and push the rest aside.
    cortex: float = 0.0  # The grey matter of the temporal lobe darkens.
    erosion: float = 0.0  # The parietal cortex is worn away where it meets fluid.
    stroke: float = 0.0  # One large dark lesion, left or right.
    plaques: float = 0.0  # Three small lesions, anywhere in the white matter.
    one_sided: bool = False  # Atrophy strikes one hemisphere, which differs by subject.


HEALTHY = Stage()
DISEASES: dict[str, dict[str, Stage]] = {
    # The middle stage is not halfway to the last.
    "staged": {"CN": HEALTHY, "MCI": Stage(0.8, 0.3), "AD": Stage(1, 1, 1)},
    "eroding": {"CN": HEALTHY, "MCI": Stage(0.8, 0.3, erosion=0.3), "AD": Stage(1, 1, erosion=1)},
    "lesions": {"healthy": HEALTHY, "ill": Stage(stroke=1)},
    "plaques": {"healthy": HEALTHY, "ill": Stage(plaques=1)},
    "one-sided": {"healthy": HEALTHY, "ill": Stage(1, 1, 1, one_sided=True)},
    "mixed": {"healthy": HEALTHY, "ill": Stage(1, 1, 1, stroke=1)},
}


@dataclass(frozen=True, eq=False)
class Brains:
    """Subjects who differ by smooth warps of one anatomy. A subject's number fixes all but the stage.

    `individual` adds folds and texture of each subject's own, which no registration can take away.
    """

    disease: str = "staged"
    shape: tuple[int, int, int] = (48, 56, 48)
    anatomy: Anatomy = field(default_factory=Anatomy.mni152)
    individual: bool = False

    @property
    def classes(self) -> list[str]:
        return list(DISEASES[self.disease])

    @cached_property
    def affine(self) -> np.ndarray:
        step = 2 * np.array(HALF_BOX) / (np.array(self._places.shape[1:]) - 1)
        affine = np.diag([*(step * self._finer), 1.0])
        affine[:3, 3] = np.subtract(CENTRE, HALF_BOX) + step * (self._finer - 1) / 2
        return affine

    def scans(self, subjects: Sequence[int], stages: Sequence[int], noisy: bool = True) -> Tensor:
        """Return a scan of each subject at its stage, shaped (N, 1, X, Y, Z). Those with no noise give true maps."""
        scans = torch.empty(len(subjects), 1, *self.shape)
        for scan, subject, stage in zip(scans, map(int, subjects), map(int, stages)):
            fine = self._brain(subject, list(DISEASES[self.disease].values())[stage])
            scan[:] = F.avg_pool3d(fine[None], self._finer)
        scans.clamp_(0, 1)
        return with_noise(scans, [*map(int, subjects), *map(int, stages)]) if noisy else scans

    def atlas(self) -> tuple[Tensor, dict[int, str]]:
        """Return a label image of the places that the diseases strike, on each side, and the labels' names."""
        places = F.avg_pool3d(self._places, self._finer)
        bumps = {
            "ventricles": VENTRICLES,
            "parietal": PARIETAL_CORTEX,
            "temporal": TEMPORAL_CORTEX,
            "hippocampus": HIPPOCAMPUS,
        }
        region = torch.zeros(self.shape)
        for number, bump in enumerate(bumps.values(), 1):
            region[_squared_distance([places[0].abs(), *places[1:]], *bump) < 1.5] = number
        labels = (2 * region + 1 + (places[0] > 0)) * (self.anatomy.at(places, self.anatomy.t1)[0] > 0)
        names = [f"{side} {name}" for name in ("rest", *bumps) for side in ("left", "right")]
        return labels, dict(enumerate(names, 1))

    @property
    def _finer(self) -> int:
        """Large voxels are means of smaller ones, as a scanner's are."""
        return 2 if max(self.shape) < 80 else 1

    @cached_property
    def _places(self) -> Tensor:
        axes = [torch.linspace(c - h, c + h, self._finer * n) for c, h, n in zip(CENTRE, HALF_BOX, self.shape)]
        return torch.stack(torch.meshgrid(*axes, indexing="ij"))

    def _brain(self, subject: int, stage: Stage) -> Tensor:
        random, anatomy = np.random.default_rng(subject), self.anatomy

        def smooth(channels: int, cells: int, deviation: float) -> Tensor:
            coarse = deviation * _normal(random, 1, channels, cells, cells, cells)
            return resize(coarse, self._places.shape[1:], corners=True)[0]

        places = self._places + smooth(3, 4, 3.0) + smooth(3, 10, 1.5)
        gain = 1 + smooth(1, 3, 0.04)[0]
        if self.individual:
            places += smooth(3, 28, 2.5)
            gain *= 1 + smooth(1, 32, 0.08)[0]
        hippocampus, ventricles, cortex, erosion = 1 + 0.2 * random.standard_normal(4)
        side = float(random.choice([-1, 1]))
        stroke = random.normal((32, -52, 31), (6, 7, 6)) * (random.choice([-1, 1]), 1, 1)
        plaques = random.uniform((-35, -60, 15), (35, 25, 45), (3, 3))
        plaques[:, 0] += 8 * np.sign(plaques[:, 0])

        def struck(bump: tuple[Sequence[float], Sequence[float]]) -> Tensor:
            weight = (-_squared_distance([places[0].abs(), *places[1:]], *bump) / 2).exp()
            return weight * (side * places[0] / 4).sigmoid() if stage.one_sided else weight

        if stage.ventricles:
            outwards = places - torch.tensor(VENTRICLES[0]).view(3, 1, 1, 1)
            places = places - 0.35 * stage.ventricles * ventricles * struck(VENTRICLES) * outwards
        (t1,) = anatomy.at(places, anatomy.t1)
        if stage.hippocampus or stage.cortex:
            loss = 0.55 * stage.hippocampus * hippocampus * struck(HIPPOCAMPUS)
            loss += 0.35 * stage.cortex * cortex * struck(TEMPORAL_CORTEX)
            t1 *= 1 - loss * anatomy.at(places, anatomy.grey)[0]
        if stage.erosion:
            worn = (stage.erosion * erosion * struck(PARIETAL_CORTEX)).clamp(max=1)
            t1 = t1.lerp(t1.clamp(max=0.2), worn * anatomy.at(places, anatomy.rim)[0])
        lesions = [(stage.stroke, stroke, 17.0), *((stage.plaques, centre, 7.0) for centre in plaques)]
        for depth, centre, radius in lesions:
            if depth:
                t1 *= (
                    1
                    - 0.5
                    * depth
                    * ((radius - _squared_distance(places, centre.tolist(), (1, 1, 1)).sqrt()) / 2.5).sigmoid()
                )
        return t1 * gain


def with_noise(scans: Tensor, seed: int | Sequence[int]) -> Tensor:
    return _normal(np.random.default_rng(seed), *scans.shape).mul_(SCAN_NOISE).add_(1).mul_(scans).clamp_(0, 1)


def true_maps_ncc(maps: Tensor, before: Tensor, after: Tensor) -> Tensor:
    """Return each map's correlation, inside the brain, with the change between two scans that have no noise."""
    return ncc(maps, after - before, within=torch.maximum(before, after) > BRAIN)


def _normal(random: np.random.Generator, *shape: int) -> Tensor:
    return torch.from_numpy(random.standard_normal(shape, np.float32))


def _squared_distance(places: Sequence[Tensor] | Tensor, centre: Sequence[float], radii: Sequence[float]) -> Tensor:
    x, y, z = ((along - float(middle)).div_(radius).square_() for along, middle, radius in zip(places, centre, radii))
    return x.add_(y).add_(z)
