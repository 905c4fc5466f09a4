"""The healthy brain that a simulated cohort is made from. Places are in millimetres, on MNI152's axes."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from elsewise.files.scans import read_scan
from elsewise.mri.template import shipped


@dataclass(frozen=True, eq=False)
class Anatomy:
    """A T1 image with no skull, in [0, 1], and the share of grey matter in each voxel."""

    t1: Tensor
    grey: Tensor
    affine: np.ndarray

    @classmethod
    def mni152(cls) -> Self:
        """Return the template that nilearn ships."""
        t1, grey = shipped("t1", "grey")
        image, share = (torch.from_numpy(scan.values).contiguous() for scan in (t1, grey))
        return cls(image / image.max(), share / share.max(), t1.affine)

    @classmethod
    def of(cls, t1: Path) -> Self:
        """Read a stripped brain in MNI space. Its grey matter is taken from its brightness."""
        scan = read_scan(t1)
        image = torch.tensor(scan.values / scan.values.max())
        relative = image / float(np.percentile(image[image > 0], 85))
        return cls(image, ((relative - 0.45) / 0.05).sigmoid() * ((0.88 - relative) / 0.03).sigmoid(), scan.affine)

    @cached_property
    def rim(self) -> Tensor:
        """The share of each voxel that an erosion of the tissue by two voxels takes away."""
        tissue = torch.maximum(self.grey, (self.t1 / self.t1[self.grey > 0.8].mean() - 0.9).mul(10).clamp(0, 1))
        eroded = tissue
        for axis in (0, 1, 2, 0, 1, 2):
            eroded = eroded.minimum(eroded.roll(1, axis)).minimum(eroded.roll(-1, axis))
        return tissue - eroded

    def at(self, places: Tensor, *volumes: Tensor) -> list[Tensor]:
        """Return the values of volumes on our grid at places shaped (3, X, Y, Z)."""
        sides = np.array(self.t1.shape) - 1
        to_grid = np.linalg.inv(self.affine)[:3] * (2 / sides[:, None]) - np.eye(4)[3]
        matrix = torch.tensor(to_grid[::-1].copy(), dtype=torch.float32)
        grid = torch.addmm(matrix[:, 3], places.flatten(1).T, matrix[:, :3].T).view(1, *places.shape[1:], 3)
        return [F.grid_sample(volume[None, None], grid, align_corners=True)[0, 0] for volume in volumes]
