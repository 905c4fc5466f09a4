"""A head as other scanners and other people would give it, with the true brain mask and the true motion."""

from dataclasses import dataclass

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform
from scipy import ndimage
from scipy.spatial.transform import Rotation

ORDERS = ("RAS", "LPS", "LAS", "PSR", "LIA")


@dataclass(frozen=True)
class Variant:
    image: nib.Nifti1Image
    brain: np.ndarray
    motion: np.ndarray  # From the original's millimetres to the variant's.
    description: str


def variant(head, brain, affine, seed):
    """Return a variant of a 1 mm head in RAS order. The seed's remainders choose its kind, so any run has all kinds."""
    random = np.random.default_rng(seed)
    order, thickness = ORDERS[seed % 5], (1, 3, 4, 5)[seed % 4]
    in_voxels, long_neck, atrophy = seed % 3 > 0, seed % 2 == 0, seed % 7 in (1, 4)
    if atrophy:
        head, brain = atrophied(head, brain)
    if long_neck:
        head, brain, affine = with_neck(head, brain, affine)

    degrees = random.uniform(-20, 20, 3)
    sizes = random.uniform(0.87, 1.1) * random.uniform(0.96, 1.04, 3)
    motion = from_matvec(
        Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * sizes, random.uniform(-80, 80, 3)
    )
    affine = motion @ affine
    if in_voxels:
        corners = apply_affine(affine, np.argwhere(head[::4, ::4, ::4] > 0) * 4)
        upright = from_matvec(np.eye(3), corners.min(0) - 4)
        shape = tuple(np.ceil(np.ptp(corners, axis=0) + 8).astype(int))
        back = np.linalg.inv(affine) @ upright
        head, brain = (
            ndimage.affine_transform(v, back, output_shape=shape, order=n) for v, n in ((head, 1), (brain, 0))
        )
        affine = upright

    axis = random.integers(3)
    head, brain = (thick_slices(values.astype(np.float32), axis, thickness) for values in (head, brain))
    stretch = np.where(np.arange(3) == axis, thickness, 1)
    affine = affine @ from_matvec(np.diag(stretch), (stretch - 1) / 2)

    noise = random.uniform(0, 0.06)  # Rician, against white matter.
    real, imaginary = (
        noise * np.percentile(head[brain > 0.5], 85) * random.standard_normal((2, *head.shape), np.float32)
    )
    head = np.hypot(head * bias_field(head.shape, random) + real, imaginary) * 10 ** random.uniform(-2, 2)

    turn = ornt_transform(io_orientation(affine), axcodes2ornt(order))
    image, mask = (nib.Nifti1Image(v.astype(np.float32), affine).as_reoriented(turn) for v in (head, brain))
    turned = f"{np.round(degrees).astype(int).tolist()} in {'voxels' if in_voxels else 'header'}"
    description = (
        f"{order}, {thickness} mm, turned {turned}, "
        f"size {sizes.mean():.2f}, noise {noise:.0%}{', neck' * long_neck}{', atrophy' * atrophy}"
    )
    return Variant(image, mask.get_fdata(dtype=np.float32) > 0.5, motion, description)


def bias_field(shape, random):
    """Return a gain of up to about 30% either way. It is made of waves, where preparation fits a polynomial."""
    axes = np.ix_(*(np.linspace(-1, 1, side, dtype=np.float32) for side in shape))
    waves = sum(
        np.cos(sum(float(random.normal(0, 1.2)) * axis for axis in axes) + random.uniform(0, 7)) for _ in range(3)
    )
    return np.exp(0.6 * (waves - waves.mean()) / np.ptp(waves))


def thick_slices(values, axis, thickness):
    values = np.moveaxis(values, axis, 0)
    slices = values[: len(values) // thickness * thickness].reshape(-1, thickness, *values.shape[1:])
    return np.moveaxis(slices.mean(1), 0, axis)


def with_neck(head, brain, affine, length=110):
    """Return the head above a neck, which repeats its lowest 8 mm, narrows and then widens into shoulders."""
    neck = head[:, :, np.abs(np.arange(length) % 14 - 7)].copy()
    x, y, z = np.ix_(*(np.arange(side) for side in neck.shape))
    width = np.interp(z, [0, 25, 45, length - 15, length], [130, 110, 60, 60, 100])
    neck *= ((x - head.shape[0] / 2) / width) ** 2 + ((y - 0.4 * head.shape[1]) / np.maximum(width, 65)) ** 2 < 1
    lowered = affine @ from_matvec(np.eye(3), [0, 0, -length])
    return np.concatenate([neck, head], 2), np.pad(brain, [(0, 0), (0, 0), (length, 0)]), lowered


def atrophied(head, brain):
    """Return the head with all fluid a millimetre wider, the ventricles three, and the brain shrunk to match."""
    white = np.percentile(head[brain], 85)
    fluid = ~brain | (head < 0.45 * white)
    deep = ndimage.minimum_filter(brain, 31)
    lost = brain & (ndimage.binary_dilation(fluid) | ndimage.binary_dilation(fluid & deep, iterations=3))
    return np.where(lost, np.minimum(head, 0.28 * white), head), ndimage.binary_erosion(brain)
