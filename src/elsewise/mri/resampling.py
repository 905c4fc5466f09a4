"""Carrying values from one grid to another."""

import numpy as np
from scipy import ndimage

from elsewise.core.libraries import required
from elsewise.files.grids import Grid, spacing_of
from elsewise.files.scans import Scan

# Of the Gaussian that precedes a coarser grid, in that grid's voxels. Linear interpolation blurs the rest.
ANTIALIASING = 0.37


def box(centre: np.ndarray, extent: np.ndarray, spacing: float) -> Grid:
    """Return the least grid of cubic voxels in RAS order that covers a box."""
    shape = np.ceil(extent / spacing - 1e-6).astype(int)
    affine = np.diag([spacing, spacing, spacing, 1.0])
    affine[:3, 3] = centre - spacing * (shape - 1) / 2
    return Grid(tuple(shape.tolist()), affine)


def centres(grid: Grid) -> np.ndarray:
    """Return the place of every voxel, shaped (N, 3)."""
    return moved(grid.affine, np.indices(grid.shape).reshape(3, -1).T)


def corners(grid: Grid) -> np.ndarray:
    return moved(grid.affine, np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(grid.shape) - 1))


def moved(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return points, shaped (N, 3), under a 4×4 matrix."""
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def voxel_millilitres(affine: np.ndarray) -> float:
    return abs(float(np.linalg.det(affine[:3, :3]))) / 1000


def placed(scan: Scan, matrix: np.ndarray) -> Scan:
    """Return the same voxels in the space that `matrix` leads to."""
    return Scan(scan.values, matrix @ scan.affine)


def blurred(scan: Scan, millimetres: float) -> Scan:
    return Scan(ndimage.gaussian_filter(scan.values, millimetres / spacing_of(scan.affine), truncate=3), scan.affine)


def resampled(scan: Scan, grid: Grid, outside: float = 0.0) -> Scan:
    """Return a scan on another grid of its space: interpolated linearly, and blurred first where that is coarser."""
    to_source = np.linalg.inv(scan.affine) @ grid.affine
    strides = np.linalg.norm(to_source[:3, :3], axis=1)
    sigmas = ANTIALIASING * np.sqrt(np.maximum(strides**2 - 1, 0))
    values = np.asarray(scan.values, np.float32)
    values = ndimage.gaussian_filter(values, np.where(sigmas > 0.3, sigmas, 0), truncate=3, mode="nearest")
    sitk = required("SimpleITK")
    # ITK sees voxel numbers only, so its LPS convention never enters. It counts an array's axes backwards.
    transform = sitk.AffineTransform(to_source[2::-1, 2::-1].ravel().tolist(), to_source[2::-1, 3].tolist())
    image = sitk.Resample(sitk.GetImageFromArray(values), grid.shape[::-1], transform, defaultPixelValue=outside)
    return Scan(sitk.GetArrayFromImage(image), grid.affine)


def sampled(scan: Scan, points: np.ndarray, outside: float = np.nan) -> np.ndarray:
    """Return a scan's values at points in millimetres."""
    return ndimage.map_coordinates(scan.values, moved(np.linalg.inv(scan.affine), points).T, order=1, cval=outside)


def distance_outside(mask: np.ndarray, spacing: float) -> np.ndarray:
    """Return the millimetres from each cubic voxel to the mask's outermost ones, which is negative inside it."""
    sitk = required("SimpleITK")
    image = sitk.GetImageFromArray(mask.astype(np.uint8))
    return spacing * sitk.GetArrayFromImage(sitk.SignedMaurerDistanceMap(image, squaredDistance=False))
