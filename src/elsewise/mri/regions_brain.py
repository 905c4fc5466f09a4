"""Telling a scan's brain from its background, whatever value the background has."""

import numpy as np
from scipy import ndimage

CLOSING_SIDE = 5  # In voxels.
NOISE_DEVIATIONS, DARK_SHARE = 5.0, 0.3
DUST_SHARE = 0.02  # Of the range of values. Resampling leaves faint ripples all over the background.


def brain_of(scan: np.ndarray) -> np.ndarray:
    """Return where a scan, with channels first, is not background. That is everywhere if it shows none."""
    brain = np.logical_or.reduce([_foreground(channel) for channel in scan])
    if brain.all() or not brain.any():
        return np.ones_like(brain)
    # Clipped fluid has the background's value, and is just where atrophy shows, so sulci and ventricles are kept.
    padded = np.pad(brain, CLOSING_SIDE)
    closed = ndimage.minimum_filter(ndimage.maximum_filter(padded, CLOSING_SIDE), CLOSING_SIDE)
    pieces = ndimage.label(~closed)[0]
    return (pieces != pieces.flat[0])[(slice(CLOSING_SIDE, -CLOSING_SIDE),) * brain.ndim]


def _foreground(values: np.ndarray) -> np.ndarray:
    border = np.concatenate([values.take([0, -1], axis).ravel() for axis in range(values.ndim)])
    level = np.median(border)
    noise = 1.4826 * np.median(np.abs(border - level))
    low, high = np.percentile(values, [1, 99.5])
    if NOISE_DEVIATIONS * noise <= (dust := DUST_SHARE * (high - low)):
        return np.abs(values - level) > dust
    # A border that varies is background only if it is dark. Otherwise the field of view cuts through tissue.
    if (ceiling := level + NOISE_DEVIATIONS * noise) > low + DARK_SHARE * (high - low):
        return np.ones(values.shape, bool)
    above = values > ceiling
    return above & (ndimage.uniform_filter(above.astype(np.float32), 3) > 0.25)  # Closing would join up specks.
