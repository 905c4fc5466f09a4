"""One scan's regions, and the change that a map makes in each."""

from dataclasses import dataclass

import numpy as np

from elsewise.core.errors import InputError
from elsewise.mri.atlas import Atlas
from elsewise.mri.atlas_overlap import Overlap
from elsewise.mri.regions_brain import brain_of

# Shares of the atlas's labelled volume that lie in a scan's brain.
LEAST_COVERED, WELL_COVERED = 0.5, 0.85


@dataclass(frozen=True)
class Placed:
    """An atlas over one scan."""

    overlap: Overlap
    brain: np.ndarray
    voxels: np.ndarray  # Of the brain, in each region.
    covered: float

    def change(self, map: np.ndarray) -> np.ndarray:
        """Return the signed mean and the share of the absolute change, each shaped (channels, regions).

        Both are NaN in a region that holds none of the brain, and the share is NaN where nothing changed.
        """
        inside = np.where(self.brain, map, 0).astype(float)
        size = np.abs(inside)
        with np.errstate(invalid="ignore"):
            mean = self.overlap.sums(inside) / self.voxels
            share = self.overlap.sums(size) / size.reshape(len(size), -1).sum(1, keepdims=True)
        return np.where(self.voxels > 0, [mean, share], np.nan)


def place(atlas: Atlas, scan: np.ndarray, affine: np.ndarray | None, name: str) -> Placed:
    """Lay the atlas over a scan that has its channels first, unless the two are evidently in different spaces."""
    overlap, brain = atlas.on(scan.shape[1:], affine), brain_of(scan)
    voxels = overlap.sums(brain[None].astype(float))[0]
    fullest = min(overlap.atlas_voxels, brain.sum()) if atlas.is_tiling else overlap.atlas_voxels
    placed = Placed(overlap, brain, voxels, float(voxels.sum() / fullest))
    if atlas.affine is not None and placed.covered < LEAST_COVERED:  # An array is in place by the user's word.
        raise InputError(
            f"Only {placed.covered:.0%} of the regions of {atlas.title} lie in the brain of {name}, so the two are not "
            "in one space. Give an atlas in the scans' space (MNI152, after `elsewise mri prepare`), and check the "
            "scan's affine. If the scans show only part of the brain, remove the other regions from the atlas."
        )
    return placed
