"""Finding the head in a raw scan, and cutting the neck away."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from elsewise.files.scans import Scan
from elsewise.mri.resampling import box, corners, moved, resampled, voxel_millilitres
from elsewise.mri.template import COARSE

# A brain is some 140 mm high. The rest allows for a large head, and for one that is tilted.
KEPT_BELOW_CROWN = 220.0
CAP_HEIGHT = 110.0
LEAST_CROWN_AREA = 1000.0  # mm²
BACKGROUND_SHARE = 0.3  # A value that fills more of a scan than this was put there by a program.


class UnusableScanError(Exception):
    """A scan that cannot be prepared. The message is a sentence that lacks only the file's name at its start."""

    def __init__(self, fault: str, cure: str = "Give a T1-weighted scan of a whole head or brain.") -> None:
        super().__init__(f"{fault}. {cure}")


@dataclass(frozen=True)
class Head:
    scan: Scan  # Without the neck, on a coarse grid in RAS order, and NaN beyond the field of view.
    centre: np.ndarray  # Of the top of the head, in millimetres.


def zero_based(scan: Scan) -> Scan:
    """Return the scan with air at 0 and bright tissue near 1, whatever its units. Voxels without a value are air."""
    some = scan.values[::2, ::2, ::2]
    known = some[np.isfinite(some)]
    if not known.size or known.min() == known.max():
        raise UnusableScanError("is blank")
    levels, counts = np.unique(known, return_counts=True)
    fill = levels[counts.argmax()]
    low, high = np.percentile(known[known != fill], [2, 98])
    empty, air, below = ~np.isfinite(scan.values), np.percentile(known, 2), low - 0.25 * (high - low)
    if counts.max() > BACKGROUND_SHARE * some.size and fill > low + 0.25 * (high - low):
        # A stripped brain that was standardised: its background is 0, and half of the brain is darker than that.
        empty, air = empty | (scan.values == fill), below
    elif known.size < (1 - BACKGROUND_SHARE) * some.size:  # NaN is the background, so there may be no air to measure.
        air = min(air, 0 if low >= 0 else below)
    if high <= air:
        raise UnusableScanError("is blank")
    values = np.clip((scan.values - float(air)) / float(high - air), 0, 3)
    return Scan(np.where(empty, 0, values).astype(np.float32), scan.affine)


def find_head(scan: Scan) -> Head:
    """Return the head in a `zero_based` scan."""
    low, high = corners(scan.grid).min(0), corners(scan.grid).max(0)
    coarse = resampled(scan, box((low + high) / 2, high - low + COARSE, COARSE), outside=np.nan)
    tissue = largest_part(ndimage.uniform_filter(np.nan_to_num(coarse.values), 3) > 0.2)
    wide = np.flatnonzero(tissue.sum((0, 1)) * COARSE**2 > LEAST_CROWN_AREA)
    if not wide.size or tissue.sum() * voxel_millilitres(coarse.affine) < 200:
        raise UnusableScanError("holds nothing of the size of a head")
    tissue[:, :, : max(0, wide[-1] - round(KEPT_BELOW_CROWN / COARSE))] = False
    voxels = np.argwhere(tissue)
    cap = voxels[voxels[:, 2] > wide[-1] - CAP_HEIGHT / COARSE]
    start, stop = np.maximum(voxels.min(0) - 8, 0), voxels.max(0) + 9
    affine = coarse.affine.copy()
    affine[:3, 3] = moved(coarse.affine, start)
    cropped = np.ascontiguousarray(coarse.values[tuple(map(slice, start, stop))])
    return Head(Scan(cropped, affine), moved(coarse.affine, cap.mean(0)))


def largest_part(mask: np.ndarray) -> np.ndarray:
    parts, count = ndimage.label(mask)
    return parts == 1 + np.bincount(parts[mask])[1:].argmax() if count else mask
