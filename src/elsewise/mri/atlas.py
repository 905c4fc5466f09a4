"""An atlas: a label image and the names of its regions, checked, and ready to be laid over any scan."""

import math
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from elsewise.core.errors import InputError, dimensions, explained
from elsewise.core.libraries import required
from elsewise.files.grids import is_affine, spacing_of
from elsewise.files.scans import is_scan, read_scan
from elsewise.mri.atlas_names import read_names
from elsewise.mri.atlas_overlap import Overlap, overlap

MOST_REGIONS = 5000
LAST_LABEL = 2**24 - 1  # Scans are read as float32, which holds no more.
GRIDS_KEPT = 4
FEW_LONE_VOXELS, MOST_LONE = 10, 0.05
_SIDES = {-1: re.compile(r"\b(l|lh|left)\b"), 1: re.compile(r"\b(r|rh|right)\b")}
_LABEL_IMAGE = "Give a label image, in which each voxel holds its region's whole number, and 0 is the background."


@dataclass(frozen=True, eq=False)
class Atlas:
    """An atlas with no affine is an array on the images' own grid."""

    title: str
    places: np.ndarray  # Each voxel's place in `labels`, counted from 1. The background is 0.
    affine: np.ndarray | None
    labels: list[int]
    names: list[str]
    _overlaps: dict[bytes, Overlap] = field(default_factory=dict, repr=False)

    @cached_property
    def is_tiling(self) -> bool:
        """Whether the regions fill a box, as halves or octants do, and so take in background by design."""
        return bool(self.places.all())

    def on(self, size: tuple[int, ...], affine: np.ndarray | None) -> Overlap:
        """Return the regions on a scan's grid."""
        if self.affine is None:
            if self.places.shape != size:
                raise InputError(
                    f"The atlas is an array of {dimensions(self.places.shape)}, and the images are {dimensions(size)}. "
                    "Give it on their grid, or as a NIfTI file, whose affine says where it lies."
                )
            to_atlas = np.eye(len(size) + 1)
        elif affine is None:
            raise InputError(
                f"These images have no affines, so {self.title} cannot be laid over them with left and right certain. "
                "Explain the NIfTI files, have load= return each affine, or give the atlas as an array on their grid."
            )
        else:
            to_atlas = np.linalg.solve(self.affine, affine)
        if (key := np.append(to_atlas.round(5) + 0.0, size).tobytes()) not in self._overlaps:
            if len(self._overlaps) == GRIDS_KEPT:
                self._overlaps.clear()
            self._overlaps[key] = overlap(self.places, len(self.labels), to_atlas, size)
        return self._overlaps[key]

    def is_tilted_from(self, affine: np.ndarray) -> bool:
        """Say whether a scan's axes are oblique to the atlas's, as they are in a scanner's own space."""
        assert self.affine is not None
        ours, theirs = (each[:3, :3] / spacing_of(each) for each in (self.affine, affine))
        return bool(np.abs(ours.T @ theirs).max(0).min() < math.cos(math.radians(1)))

    def doubts(self) -> list[str]:
        """Say if left and right look swapped, as they do under a mirrored header or names that are one off."""
        if self.affine is None:
            return []
        voxels = np.nonzero(self.places)
        x = np.array(ndimage.mean(self.affine[0, :3] @ voxels, self.places[voxels], np.arange(len(self.labels)) + 1))
        words = [name.casefold().replace("_", " ") for name in self.names]
        left, right = (x[[bool(_SIDES[side].search(name)) for name in words]] for side in (-1, 1))
        if len(left) and len(right) and np.median(left) > np.median(right):
            return [
                f"In {self.title}, the regions that are named left lie to the right of those named right. Its affine "
                "may be mirrored, or the names another atlas's. Do not trust the sides until you have checked."
            ]
        return []


def open_atlas(given: Any, names: Any = None) -> Atlas:
    """Read a NIfTI file, a nibabel image, or a .npy file or an array that is on the images' own grid."""
    title = str(given) if isinstance(given, str | os.PathLike) else "the atlas"
    values, affine = _values(given, title)
    if values.ndim not in (2, 3) or (affine is not None and values.ndim != 3):
        raise _not_one_volume(title, values.shape)
    values = np.nan_to_num(values, nan=0, posinf=-1, neginf=-1)  # SPM writes NaN outside its mask.
    if not (boxes := ndimage.find_objects((values != 0).view(np.uint8))):
        raise InputError(f"There is no region in {title}: every voxel is 0. {_LABEL_IMAGE}")
    if affine is not None:
        values, affine = values[boxes[0]], affine.copy()
        affine[:3, 3] += affine[:3, :3] @ [side.start for side in boxes[0]]
    labels, places = _numbered(values, title)
    return Atlas(title, places, affine, labels, read_names(names, labels))


def _values(given: Any, title: str) -> tuple[np.ndarray, np.ndarray | None]:
    with explained(f"Cannot read {title} as an atlas", "Give a .nii or .nii.gz file, a nibabel image or an array."):
        if isinstance(given, str | os.PathLike):
            if not (path := Path(given).expanduser()).is_file():
                raise InputError(f"The atlas {path} does not exist. Name a label image, such as aal.nii.gz.")
            if path.suffix.lower() == ".npy":
                given = np.load(path)
            elif not is_scan(path):
                raise InputError(f"The atlas {path} is not a NIfTI file. Convert it to .nii or .nii.gz.")
            elif math.prod((shape := required("nibabel").load(path).shape)[3:]) > 1:
                raise _not_one_volume(title, shape)
            else:
                scan = read_scan(path)
                return scan.values, scan.affine
        if not hasattr(given, "dataobj"):
            return np.asarray(given, np.float32), None
        if given.affine is None or not is_affine(affine := np.array(given.affine, np.float64)):
            raise InputError("The atlas image has no sound affine. Set one, or give an array on the images' grid.")
        values = np.asarray(given.dataobj, np.float32)
        return values.reshape(values.shape[:3]) if math.prod(values.shape[3:]) == 1 else values, affine


def _not_one_volume(title: str, shape: tuple[int, ...]) -> InputError:
    return InputError(
        f"The shape of {title} is {dimensions(shape)}, which is not one volume. Of a probabilistic atlas, give the "
        "label image of each voxel's likeliest region, which is often called maxprob."
    )


def _numbered(values: np.ndarray, title: str) -> tuple[list[int], np.ndarray]:
    """Return the labels, and each voxel's place among them."""
    whole = values.round()
    if np.abs(values - whole).max() > 0.01 or whole.min() < 0 or not whole.any():
        raise InputError(
            f"There are fractions or negative numbers in {title}, so it is not a label image, or it was resampled "
            f"with interpolation. {_LABEL_IMAGE} It need not be on the scans' grid."
        )
    labels = np.unique(np.append(whole, 0))
    if len(labels) - 1 > MOST_REGIONS or labels[-1] > LAST_LABEL:
        raise InputError(
            f"There are {len(labels) - 1:,} labels up to {labels[-1]:,.0f} in {title}, past the limit of "
            f"{MOST_REGIONS:,} regions numbered up to {LAST_LABEL:,}. If it is an atlas, merge or renumber them."
        )
    places = np.searchsorted(labels, whole).astype(np.uint16)
    if _is_scattered(places):
        raise InputError(
            f"The values in {title} are scattered, as those of a scan are, or of an atlas that was resampled with "
            f"interpolation. {_LABEL_IMAGE} It need not be on the scans' grid."
        )
    return [int(label) for label in labels[1:]], places


def _is_scattered(places: np.ndarray) -> bool:
    """A region's voxels touch one another. Those of one grey value do not, nor those that interpolation made up."""
    accompanied = np.zeros(places.shape, bool)
    for axis in range(places.ndim):
        along, flags = np.moveaxis(places, axis, 0), np.moveaxis(accompanied, axis, 0)
        flags[1:] |= (alike := along[1:] == along[:-1])
        flags[:-1] |= alike
    sizes = np.bincount(places.ravel())[1:]
    # A region that is small, or drawn on a coarse grid, has lone voxels by right.
    lone = np.bincount(places[~accompanied], minlength=len(sizes) + 1)[1:]
    return bool(lone[lone > FEW_LONE_VOXELS].sum() > MOST_LONE * sizes.sum())
