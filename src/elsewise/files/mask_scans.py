"""Masks in NIfTI files. They are placed by their affines, so that one stored in another order is not mirrored."""

import os
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elsewise.core.errors import InputError, dimensions
from elsewise.files.cohorts import grid_of
from elsewise.files.columns import open_manifest
from elsewise.files.grids import Grid
from elsewise.files.listing import MANIFESTS, list_folder, short_names
from elsewise.files.scans import is_scan, read_grid, read_scan
from elsewise.nets.inputs import Images


def mask_files(given: Any, images: Images) -> list[str] | None:
    """Return the NIfTI files that `given` names, if it names such masks for volumes."""
    paths = list(given) if isinstance(given, list | tuple) else [given]
    if len(images.layout.shape) != 4 or not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        return None
    first = Path(paths[0]).expanduser()
    if first.is_dir():
        paths = list_folder(first, own_loader=False, scans_first=True)[0]
    elif first.is_file() and first.suffix.lower() in MANIFESTS:
        paths = open_manifest(first)[0]
    return [str(Path(path).expanduser()) for path in paths] if is_scan(paths[0]) else None


def laid_on(images: Images, given: Any) -> Any:
    """Return the values of a NIfTI file, such as an atlas, in the order of the images' axes. All else stays."""
    if not (isinstance(given, str | os.PathLike) and is_scan(given)):
        return given
    if len(images.layout.shape) != 4:
        raise InputError(f"{given} is a volume, and the images are not. Give an array of their shape.")
    volume = MaskScans([str(Path(given).expanduser())], images)
    volume.check_places(np.zeros(len(images), int))
    return volume.read_checked(np.zeros(1, int))[0, 0]


class MaskScans(Images):
    """Mask files, with their axes put in the order of the images' own."""

    paths: list[str]

    def __init__(self, paths: list[str], images: Images) -> None:
        super().__init__(len(paths), (1, *images.layout.shape[1:]), torch.float32)
        self.paths, self.images, self.like = paths, images, grid_of(images, 0)
        if self.like is None:
            warnings.warn(
                f"The images have no affine, so {paths[0]} is used in the order that it is stored in. "
                "If theirs is another, left and right may be swapped.",
                stacklevel=2,
            )

    @cached_property
    def _names(self) -> list[str]:
        return short_names(self.paths)

    def name(self, row: int) -> str:
        return self._names[row]

    def check_places(self, rows: np.ndarray) -> None:
        """Refuse a mask that does not cover the voxels of its image. `rows` gives each image's mask."""
        grids = {row: self._reordered(read_grid(self.paths[row])[0])[0] for row in np.unique(rows).tolist()}
        for image, row in enumerate(rows.tolist()):
            own = grid_of(self.images, image)
            if own is not None and (difference := grids[row].difference_from(own)):
                raise InputError(
                    f"{self.paths[row]} is not on the grid of {self.images.where(image)}, as the classifier "
                    f"sees it: {difference}. Resample it to that grid, with nearest neighbours."
                )

    def fetch(self, rows: np.ndarray) -> Tensor:
        return torch.stack([self._mask(self.paths[row]) for row in rows.tolist()])[:, None]

    def _mask(self, path: str) -> Tensor:
        scan, size = read_scan(path), self.layout.shape[1:]
        grid, order, flipped = self._reordered(scan.grid)
        if grid.shape != size:
            raise InputError(f"{path} is {dimensions(grid.shape)}. Give one of {dimensions(size)}.")
        mask = torch.from_numpy(scan.values).permute(order).flip(flipped)
        # A header's slope turns a stored 255 into 1.00000006.
        return mask.round() if mask.max() > 0.5 and torch.allclose(mask, mask.round(), 0, 1e-4) else mask

    def _reordered(self, grid: Grid) -> tuple[Grid, list[int], list[int]]:
        return (grid, [0, 1, 2], []) if self.like is None else grid.reordered(self.like)
