"""NIfTI files, read as they are stored and written as floats. Voxels never travel without their affine."""

import gzip
import math
import os
import warnings
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from elsewise.core.errors import InputError, dimensions, explained
from elsewise.core.libraries import required
from elsewise.core.limits import MOST_BYTES_BESIDE_VOXELS, MOST_VOXELS, check_size
from elsewise.files.grids import Grid, is_affine, spacing_of

ENDINGS = (".nii", ".nii.gz")
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # Metres and microns. A file that names no unit is in mm, as viewers take it.
_PLACING_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "xyzt_units"),
)


@dataclass(frozen=True, eq=False)
class Scan:
    """One volume."""

    values: np.ndarray  # float32, shaped (X, Y, Z) as stored, with the header's slope applied. NaN stays NaN.
    affine: np.ndarray  # From voxel numbers to mm, in RAS+.

    @property
    def grid(self) -> Grid:
        return Grid(self.values.shape, self.affine)


def is_scan(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(ENDINGS)


def read_scan(path: str | os.PathLike[str], *, warn: bool = True) -> Scan:
    """Return a file's one volume. It is placed by its sform, or by its qform if it has none."""
    with _reading(path):
        image, grid = _opened(path)
        if warn and _forms_mirror(image.header):
            warnings.warn(mirrored_forms_warning([path]), stacklevel=2)
        if os.fspath(path).lower().endswith(".gz"):
            # nibabel stops at the last voxel, and so may never reach the checksum that shows damage.
            with gzip.open(path) as stream:
                values = type(image).from_stream(stream).get_fdata(dtype=np.float32)
                if len(stream.read(MOST_BYTES_BESIDE_VOXELS + 1)) > MOST_BYTES_BESIDE_VOXELS:
                    raise _padded(path)
        else:
            values = image.get_fdata(dtype=np.float32)
        return Scan(np.ascontiguousarray(values.reshape(grid.shape)), grid.affine)


def read_result(path: str | os.PathLike[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return what `scan_bytes` wrote as (C, X, Y, Z), with its axes turned to the nearest of RAS+, and its affine."""
    with _reading(path):
        nibabel = required("nibabel")
        stored = nibabel.load(Path(path), mmap=False)
        check_size(stored.shape, path)
        placed = nibabel.Nifti1Image(stored.get_fdata(dtype=np.float32), _affine_in_mm(stored.header, path))
        turned = nibabel.as_closest_canonical(placed)
        return np.moveaxis(np.reshape(turned.dataobj, (*turned.shape[:3], -1)), -1, 0), turned.affine


def read_grid(path: str | os.PathLike[str]) -> tuple[Grid, bool]:
    """Return from the header alone a file's grid, and whether its qform is the mirror image of its sform."""
    with _reading(path):
        image, grid = _opened(path)
        return grid, _forms_mirror(image.header)


def mirrored_forms_warning(paths: list[Any]) -> str:
    others = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
    return (
        f"In {paths[0]}{others}, the qform and the sform disagree about left and right. The sform is used, as "
        "nibabel uses it. Check the side against a known landmark, and set both forms to the right one."
    )


def scan_bytes(values: np.ndarray, affine: np.ndarray, like: str | os.PathLike[str] | None = None) -> bytes:
    """Return a float32 .nii.gz of values shaped (X, Y, Z), or (X, Y, Z, channels).

    If the file `like` is on this grid, both its forms are kept: viewers differ in which one they follow.
    """
    affine = np.asarray(affine, np.float64)
    image = required("nibabel").Nifti1Image(np.asarray(values, np.float32), None)
    header = image.header
    if (source := _header_on(Grid(image.shape[:3], affine), like)) is not None:
        for field in _PLACING_FIELDS:
            header[field] = source[field]
        header["pixdim"][:4] = source["pixdim"][:4]
    else:
        header.set_xyzt_units("mm")
        header.set_sform(affine, "aligned")
        cosines = affine[:3, :3] / spacing_of(affine)
        # A qform cannot hold a shear, and a wrong one is worse than none.
        header.set_qform(affine, "aligned" if np.allclose(cosines.T @ cosines, np.eye(3), atol=1e-4) else "unknown")
    return gzip.compress(image.to_bytes(), compresslevel=1, mtime=0)


def _header_on(grid: Grid, path: str | os.PathLike[str] | None) -> Any:
    if path is not None and is_scan(path):
        with suppress(InputError), _reading(path):  # The user's own loader may read what we do not.
            image, own = _opened(path)
            if own.difference_from(grid) is None:
                return image.header
    return None


def _reading(path: str | os.PathLike[str]) -> AbstractContextManager[None]:
    return explained(f"{path} cannot be read as NIfTI, and may be damaged or cut short", "Copy or convert it again.")


def _opened(path: str | os.PathLike[str]) -> tuple[Any, Grid]:
    nibabel = required("nibabel")
    # nibabel reads all that lies before the voxels as it opens a file.
    with nibabel.openers.ImageOpener(os.fspath(path)) as file:
        start = file.read(nibabel.Nifti2Header.sizeof_hdr)
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        if kind.may_contain_header(start):
            header = kind(start[: kind.sizeof_hdr], check=False)
            if header["vox_offset"] > MOST_BYTES_BESIDE_VOXELS:
                raise _padded(path)
    image = nibabel.load(Path(path), mmap=False)
    if not isinstance(image, nibabel.Nifti1Image):
        raise InputError(f"{path} is not a NIfTI volume. Convert it to .nii or .nii.gz.")
    shape = image.shape
    if math.prod(shape[3:]) != 1:
        raise InputError(
            f"{path} is a time series or holds several volumes ({dimensions(shape)}). Save the one volume that "
            "you mean as a file of its own, or leave this file out."
        )
    if len(shape) < 3:
        raise InputError(f"{path} is a single slice ({dimensions(shape)}). Give a volume.")
    if math.prod(shape) > MOST_VOXELS:
        raise InputError(f"{path} is {dimensions(shape)}, past the limit of {MOST_VOXELS:,} voxels. Resample it.")
    if image.get_data_dtype().kind not in "iuf":
        raise InputError(f"{path} holds colours or complex numbers. Save one real number for each voxel.")
    return image, Grid(tuple(map(int, shape[:3])), _affine_in_mm(image.header, path))


def _padded(path: str | os.PathLike[str]) -> InputError:
    return InputError(
        f"{path} holds more besides its voxels than the limit of {MOST_BYTES_BESIDE_VOXELS // 2**20} MB. "
        "Convert it again."
    )


def _affine_in_mm(header: Any, path: str | os.PathLike[str]) -> np.ndarray:
    if not header["sform_code"] and not header["qform_code"]:  # nibabel would guess LAS.
        raise InputError(
            f"{path} has neither a qform nor an sform, so its left and right are unknown. Convert it again from "
            "the scanner's files, or set its affine if you know it."
        )
    affine = np.array(header.get_best_affine(), np.float64)
    if not is_affine(affine):
        raise InputError(f"{path} has an affine that is flat or holds NaN. Convert it again, or set its affine.")
    affine[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    return affine


def _forms_mirror(header: Any) -> bool:
    """Say whether the two forms differ in handedness, or in which way the voxels run from left to right."""
    if not (header["sform_code"] and header["qform_code"]):
        return False
    first, second = (form[:3, :3] for form in (header.get_sform(), header.get_qform()))
    return bool(np.linalg.det(first) * np.linalg.det(second) < 0 or first[0] @ second[0] < 0)
