"""MNI152 as nilearn ships it (ICBM 2009a, symmetric, brain only): all that preparation knows of brains."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from elsewise.core.libraries import required
from elsewise.files.grids import Grid
from elsewise.files.scans import Scan
from elsewise.mri.resampling import blurred, box, distance_outside, moved, resampled, sampled

# The middle of the box around the template's brain, and the paper's field of view, in millimetres.
CENTRE = np.array([0.0, -17.0, 5.0])
EXTENT = np.array([192.0, 228.0, 192.0])
# Scans are aligned at this spacing.
COARSE = 2.0


@dataclass(frozen=True)
class Template:
    t1: Scan
    outside: Scan  # Millimetres from the brain's surface, negative within it.
    grey: Scan  # The chance of grey matter.
    white: Scan


@dataclass(frozen=True)
class Probes:
    """Points in and just around the template's brain, with its blurred values and their slopes."""

    points: np.ndarray
    values: np.ndarray
    slopes: np.ndarray


def standard_grid(spacing: float) -> Grid:
    """Return the grid of prepared scans, which is 96×114×96 at 2 mm."""
    return box(CENTRE, EXTENT, spacing)


def shipped(*kinds: str) -> list[Scan]:
    """Return the template's `t1` image, or its shares of `grey` or `white` matter, at 1 mm."""
    sets = required("nilearn.datasets")
    loaders = {
        "t1": sets.load_mni152_template,
        "grey": sets.load_mni152_gm_template,
        "white": sets.load_mni152_wm_template,
    }
    images = (loaders[kind](resolution=1) for kind in kinds)
    return [Scan(image.get_fdata(dtype=np.float32), image.affine) for image in images]


@cache
def template() -> Template:
    t1, grey, white = shipped("t1", "grey", "white")
    grid = standard_grid(COARSE)
    brain = resampled(Scan((t1.values > 0).astype(np.float32), t1.affine), grid).values > 0.5
    # The surface lies half a voxel beyond the outermost voxels' centres.
    outside = distance_outside(ndimage.binary_fill_holes(brain), COARSE) - COARSE / 2
    return Template(resampled(t1, grid), Scan(outside, grid.affine), resampled(grey, grid), resampled(white, grid))


def places_of(tissue: Scan) -> np.ndarray:
    """Return points at which one of the template's tissues is likely."""
    return moved(tissue.affine, np.argwhere(tissue.values > 0.7)[::3])


@cache
def probes(blur: float, count: int, rim: float) -> Probes:
    """Return `count` points up to `rim` mm outside the brain. In a T1 scan that rim is dark: it is fluid and bone."""
    t1 = blurred(template().t1, blur)
    voxels = np.argwhere(template().outside.values < rim)
    chosen = np.sort(np.random.default_rng(0).permutation(len(voxels))[:count])
    points = moved(t1.affine, voxels[chosen])
    slopes = [sampled(Scan(slope, t1.affine), points) for slope in np.gradient(t1.values, COARSE)]
    return Probes(points, sampled(t1, points), np.stack(slopes, 1))


def polynomials(points: np.ndarray, degree: int) -> np.ndarray:
    """Return the monomials of points in MNI space, lowest degree first: 1, x, y, z, x², and so on."""
    x, y, z = ([axis**0, *np.cumprod([axis] * degree, axis=0)] for axis in ((points - CENTRE) / 80).T)
    orders = [(i, j, n - i - j) for n in range(degree + 1) for i in range(n, -1, -1) for j in range(n - i, -1, -1)]
    return np.stack([x[i] * y[j] * z[k] for i, j, k in orders], 1)
