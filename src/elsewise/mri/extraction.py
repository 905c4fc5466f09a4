"""Telling the brain from the rest of an aligned head.

The template says roughly where the brain ends, and the scan says exactly where: at the dark gap of fluid and bone.
"""

import numpy as np
from scipy import ndimage

from elsewise.files.scans import Scan
from elsewise.mri.head import largest_part
from elsewise.mri.registration import BENDING_DEGREE
from elsewise.mri.resampling import box, centres, distance_outside, moved, resampled, sampled
from elsewise.mri.shading import grey_level
from elsewise.mri.template import CENTRE, polynomials, template

SPACING = 1.5
GRID = box(CENTRE, np.array([170.0, 206.0, 176.0]), SPACING)
# In millimetres.
REACH = 4.0  # How far a brain may stand out from the template's outline.
SURE_DEPTH = 10.0  # Below that outline, all is brain, however dark or bright.
BRIDGE = 3.0  # Half the width of the links to dura, nerves and muscle that are cut.
SULCUS = 4.0  # Half the width of the clefts that count as brain.
# Against white matter.
FAT = 1.3
EMPTY = 0.02  # Not 0, because a scan that was stripped and then resampled has faint ripples around it.


def outline(bending: np.ndarray) -> np.ndarray:
    """Return the millimetres from each voxel of `GRID` to the template's surface, once that is bent to this head."""
    coarse = box(CENTRE, SPACING * np.array(GRID.shape) + 6, 3.0)
    points = centres(coarse)
    # The shift is small and smooth, so its negative undoes it. Away from the brain it is not to be trusted.
    shift = (polynomials(points, BENDING_DEGREE) @ bending).clip(-8, 8)
    outside = sampled(template().outside, points - shift, outside=50).reshape(coarse.shape)
    return resampled(Scan(outside, coarse.affine), GRID).values


def brain_mask(even: Scan, outside: np.ndarray) -> Scan:
    """Return the brain in an `evened` head on `GRID`, given its `outline`. Its surface lies at 0.5."""
    head = ndimage.gaussian_filter(even.values, 0.5)
    gap, grey = np.percentile(head[(outside > 0) & (outside < REACH)], 25), grey_level(even)
    deep, possible = outside < -SURE_DEPTH, (head < FAT) & (outside < REACH)
    # A strict level parts the brain from its neighbours. It then grows back to where half of a voxel is cortex.
    core = largest_part(_shrunk(possible & (head > gap + 0.7 * (grey - gap)) | deep, BRIDGE))
    brain = _grown(core, BRIDGE + SPACING) & possible & (head > (gap + grey) / 2) | deep
    brain = ndimage.binary_fill_holes(_shrunk(_grown(brain, SULCUS), SULCUS) | brain)
    return Scan(ndimage.gaussian_filter(brain.astype(np.float32), 0.6), GRID.affine)


def is_stripped(aligned: Scan) -> bool:
    """Say whether a `zero_based` scan in MNI space is empty where the skull and scalp would be."""
    outside = template().outside
    shell = moved(outside.affine, np.argwhere((outside.values > 6) & (outside.values < 14))[::10])
    return bool((sampled(aligned, shell, outside=0) > EMPTY).mean() < 0.1)


def own_mask(stripped: Scan) -> Scan:
    """Return all that a stripped, `zero_based` scan holds."""
    return Scan(ndimage.binary_fill_holes(stripped.values > EMPTY).astype(np.float32), stripped.affine)


def _grown(mask: np.ndarray, millimetres: float) -> np.ndarray:
    return distance_outside(mask, SPACING) <= millimetres


def _shrunk(mask: np.ndarray, millimetres: float) -> np.ndarray:
    return ~_grown(~mask, millimetres)
