"""A synthetic head around the MNI152 template, with a marker in its left hemisphere only."""

from functools import cache

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform
from nibabel.processing import resample_from_to
from nilearn.datasets import load_mni152_template
from scipy import ndimage
from scipy.spatial.transform import Rotation

AFFINE = from_matvec(2 * np.eye(3), [-96, -130, -190])
SHAPE = (97, 114, 149)
MARKER = np.array([-28.0, -20.0, 32.0])  # In white matter. It is dark, since the brightest tenth is clipped.


@cache
def upright():
    """Return the head and its brain mask, in MNI space."""
    t1 = resample_from_to(load_mni152_template(resolution=1), (SHAPE, AFFINE), order=0).get_fdata()
    brain = ndimage.binary_fill_holes(t1 > 0)
    x, y, z = np.moveaxis(apply_affine(AFFINE, np.moveaxis(np.indices(SHAPE), 0, -1)), -1, 0)
    away = 2 * ndimage.distance_transform_edt(~brain)
    head = np.select([brain, away < 3, away < 9, away < 15], [t1, 0.25, 0.08, 1.3])  # Fluid, bone and fat.
    neck = (z < -30) & (np.hypot(x, y + 20) < 58) | (z < -160) & (np.abs(y + 20) < 60)
    head[neck & (away >= 5)] = 0.65
    for side in (-32, 32):
        head[(np.sqrt((x - side) ** 2 + (y - 58) ** 2 + (z + 38) ** 2) < 16) & (away >= 3)] = 1.4
    head[np.sqrt((x - MARKER[0]) ** 2 + (y - MARKER[1]) ** 2 + (z - MARKER[2]) ** 2) < 7] = 0.3
    return head, brain


def scanned(seed, order="RAS", thick=False, stripped=False):
    """Return a turned, shaded, noisy scan, its brain mask, and the matrix from MNI space to its millimetres."""
    random = np.random.default_rng(seed)
    turn = Rotation.from_euler("xyz", random.uniform(-20, 20, 3), degrees=True).as_matrix()
    motion = from_matvec(turn * random.uniform(0.85, 1.0, 3), random.uniform(-60, 60, 3))
    head, brain = upright()
    places = apply_affine(motion @ AFFINE, np.argwhere(head > 0))
    grid = np.ceil(np.ptp(places, axis=0) / 2).astype(int) + 4, from_matvec(2 * np.eye(3), places.min(0) - 4)
    head, brain = (
        resample_from_to(nib.Nifti1Image(values, motion @ AFFINE), grid, order=1).get_fdata()
        for values in (head, brain * 1.0)
    )
    affine = grid[1]
    if thick:
        head, brain = ((values[:, :, :-1:2] + values[:, :, 1::2]) / 2 for values in (head, brain))
        affine = affine @ from_matvec(np.diag([1, 1, 2]), [0, 0, 0.5])
    head = np.abs(head * np.linspace(0.7, 1.3, len(head))[:, None, None] + random.normal(0, 0.03, head.shape))
    head = 900 * head * (brain > 0.5 if stripped else 1)
    renumbering = ornt_transform(io_orientation(affine), axcodes2ornt(order))
    image, mask = (nib.Nifti1Image(v.astype(np.int16), affine).as_reoriented(renumbering) for v in (head, brain > 0.5))
    return image, np.asarray(mask.dataobj) > 0, motion
