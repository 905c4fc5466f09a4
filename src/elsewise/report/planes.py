"""A volume as three planes through one voxel: sagittal, coronal and axial, with the subject's left on the left."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from elsewise.files.grids import nearest_axes, spacing_of
from elsewise.report.rendering import NEGATIVE, POSITIVE

# For each plane: the body's axis that it cuts, and the letters at its left and right edges.
_PLANES = ((0, "PA"), (1, "LR"), (2, "LR"))
MARGIN, MARK_COLOUR = 10, (255, 255, 255)


def three_planes(
    volume: Any,
    affine: Any,
    overlay: Any = None,
    *,
    at: Sequence[int] | None = None,
    window: tuple[float, float] | None = None,
    scale: float | None = None,
    side: int = 168,
    stacked: bool = False,
) -> np.ndarray:
    """Return an RGB array with three planes of a volume shaped (X, Y, Z), upright and in true proportion.

    Args:
        affine: Of the volume. With None, the planes cut its three axes as they are stored, and no side is marked.
        overlay: Signed values on the same grid, drawn in blue and orange over the volume.
        at: The voxel that the planes meet in. The default is where the overlay is strongest, or the middle.
        window: The values that are black and white. The default is the volume's own range.
        scale: The size of the overlay that gets full colour. The default is its greatest.
        side: The width of each plane's tile, in pixels.
        stacked: Puts the planes one below the other, not side by side.
    """
    volume = np.nan_to_num(np.asarray(volume, np.float32), posinf=0, neginf=0)
    overlay = np.zeros_like(volume) if overlay is None else np.nan_to_num(np.asarray(overlay, np.float32))
    at = strongest_place(overlay) if at is None else at
    low, high = window or (float(volume.min()), float(volume.max()))
    scale = scale or float(np.abs(overlay).max()) or 1.0
    affine = None if affine is None else np.asarray(affine, np.float64)
    extents = np.array(volume.shape) * (1.0 if affine is None else spacing_of(affine))
    sizes = np.maximum(1, np.rint(extents * (side - 2 * MARGIN) / extents.max())).astype(int).tolist()
    tiles = []
    for cut, (down, across), steps, letters in _views(affine):
        grey, signed = (
            values.transpose(cut, down, across)[at[cut], :: steps[0], :: steps[1]] for values in (volume, overlay)
        )
        plane = Image.fromarray(_coloured((grey - low) / (high - low or 1), signed / scale))
        plane = plane.resize((sizes[across], sizes[down]), Image.Resampling.NEAREST)
        tiles.append(_marked(plane, (side, (sizes[down] if stacked else max(sizes)) + 4), letters))
    return np.concatenate(tiles, 0 if stacked else 1)


def strongest_place(change: Any) -> tuple[int, ...]:
    """Return the voxel of greatest change, with its neighbours counted so that a lone one does not decide."""
    sizes = around = np.abs(np.nan_to_num(np.asarray(change, np.float32)))
    if not sizes.any():
        return tuple(side // 2 for side in sizes.shape)
    for axis in range(3):
        padded = np.pad(around.swapaxes(0, axis), ((1, 1), (0, 0), (0, 0)))
        around = (padded[:-2] + 2 * padded[1:-1] + padded[2:]).swapaxes(0, axis)
    return tuple(map(int, np.unravel_index((around * (sizes > 0)).argmax(), sizes.shape)))


def place_text(at: Sequence[int], affine: Any) -> str:
    """Return a voxel's place as a viewer shows it."""
    if affine is None:
        return f"voxel {', '.join(map(str, at))}"
    return ", ".join(str(round(mm)) for mm in (np.asarray(affine) @ [*at, 1])[:3].tolist()) + " mm"


def _views(affine: np.ndarray | None) -> list[tuple[int, tuple[int, int], tuple[int, int], str]]:
    """Return for each plane the voxel axis that it cuts, those that run down and across it, their steps, and marks."""
    if affine is None:
        return [(0, (1, 2), (1, 1), ""), (1, (0, 2), (1, 1), ""), (2, (0, 1), (1, 1), "")]
    along = {body: (axis, 1 if forwards else -1) for axis, (body, forwards) in enumerate(nearest_axes(affine))}
    views = []
    for body, letters in _PLANES:
        (across, rightwards), (down, upwards) = (along[other] for other in range(3) if other != body)
        views.append((along[body][0], (down, across), (-upwards, rightwards), letters))
    return views


def _coloured(grey: np.ndarray, signed: np.ndarray) -> np.ndarray:
    under, signed = 255 * grey.clip(0, 1)[..., None], signed.clip(-1, 1)[..., None]
    colour = np.where(signed > 0, POSITIVE, NEGATIVE)
    return np.rint(under + np.abs(signed) * (colour - under)).astype(np.uint8)


def _marked(plane: Image.Image, size: tuple[int, int], letters: str) -> np.ndarray:
    tile = Image.new("RGB", size)
    tile.paste(plane, ((size[0] - plane.width) // 2, (size[1] - plane.height) // 2))
    pen = ImageDraw.Draw(tile)
    for letter, x in zip(letters, (2, size[0] - MARGIN + 2)):
        pen.text((x, size[1] // 2 - 6), letter, MARK_COLOUR)
    return np.asarray(tile)
