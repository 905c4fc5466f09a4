"""From one raw scan to a prepared one, in memory."""

from dataclasses import dataclass

import numpy as np

from elsewise.core.errors import dimensions
from elsewise.files.grids import spacing_of
from elsewise.files.scans import Scan
from elsewise.mri import extraction, hd_bet
from elsewise.mri.head import UnusableScanError, find_head, zero_based
from elsewise.mri.quality import HOPELESS_LIKENESS, Quality
from elsewise.mri.registration import bending, likeness, register
from elsewise.mri.resampling import placed, resampled
from elsewise.mri.settings import Settings
from elsewise.mri.shading import evened, grey_level, white_level
from elsewise.mri.template import standard_grid

# Of the field of view, in mm.
NARROWEST, WIDEST = 60.0, 700.0


@dataclass(frozen=True)
class Prepared:
    scan: Scan  # In [0, 1], and 0 outside the brain.
    mask: Scan  # On the same grid.
    raw_mask: Scan  # On the raw scan's grid.
    head: Scan  # Aligned but not stripped, with white matter at 1. It is there to be looked at.
    to_mni: np.ndarray  # From the raw scan's millimetres to MNI152's.
    extracted_by: str  # builtin, hd-bet, or nothing if it came stripped.
    quality: Quality
    doubts: list[str]


def prepared(raw: Scan, settings: Settings) -> Prepared:
    """Crop the neck, align the head, extract the brain, normalise it and resample it."""
    _check_size(raw)
    scan = zero_based(raw)
    head = find_head(scan)
    to_mni = np.eye(4) if settings.registered else register(head)
    looks_stripped = extraction.is_stripped(placed(scan, to_mni))
    extractor = "nothing" if settings.stripped or looks_stripped else hd_bet.chosen_extractor(settings.extractor)
    given = extraction.own_mask(scan) if extractor == "nothing" else None
    if extractor == "hd-bet":
        given = resampled(hd_bet.brain_mask(scan), scan.grid)
        head = find_head(Scan(scan.values * given.values, scan.affine))
        to_mni = to_mni if settings.registered else register(head)
    match = likeness(head, to_mni)
    if match < HOPELESS_LIKENESS:
        if settings.registered:
            raise UnusableScanError("does not lie on MNI152", "Leave out --registered.")
        raise UnusableScanError("holds nothing that looks like a brain")

    aligned = placed(scan, to_mni)
    around_brain = resampled(aligned, extraction.GRID)
    white = white_level(around_brain)
    even = evened(around_brain, white)
    mask = placed(given, to_mni) if given else extraction.brain_mask(even, extraction.outline(bending(head, to_mni)))

    # As in the paper, voxels are normalised at full resolution and only then made larger.
    fine = resampled(aligned, standard_grid(min(settings.spacing, 1.0)))
    fine_even, brain = evened(fine, white), resampled(mask, fine.grid).values > 0.5
    values = normalised((fine if settings.keep_bias else fine_even).values, brain, settings.clip)
    grid = standard_grid(settings.spacing)
    quality = Quality.measured(raw, to_mni, mask, match, grey_level(even))
    not_stripped = settings.stripped and not looks_stripped
    return Prepared(
        scan=Scan(resampled(Scan(values, fine.affine), grid).values.clip(0, 1), grid.affine),
        mask=_binary(resampled(mask, grid)),
        raw_mask=_binary(resampled(placed(mask, np.linalg.inv(to_mni)), raw.grid)),
        head=fine_even,
        to_mni=to_mni,
        extracted_by=extractor,
        quality=quality,
        doubts=["It was said to be stripped, but is not empty around the brain."] * not_stripped + quality.doubts(),
    )


def normalised(values: np.ndarray, brain: np.ndarray, clip: float) -> np.ndarray:
    """Return the brain's values with their `clip` and `100 - clip` percentiles at 0 and 1, and 0 around them.

    Standardising first, as the paper does, would change nothing. A background left at the lower percentile would
    differ from scan to scan, and a classifier could read it.
    """
    low, high = np.percentile(values[brain], [clip, 100 - clip]) if brain.any() else (0, 0)
    if high - low <= 1e-3 * abs(high):
        raise UnusableScanError("has no contrast inside the brain, as if it were a mask")
    return (brain * np.clip((values - float(low)) / float(high - low), 0, 1)).astype(np.float32)


def _binary(mask: Scan) -> Scan:
    return Scan((mask.values > 0.5).astype(np.float32), mask.affine)


def _check_size(raw: Scan) -> None:
    extent = spacing_of(raw.affine) * raw.values.shape
    if extent.min() < NARROWEST or extent.max() > WIDEST:
        raise UnusableScanError(
            f"covers {dimensions(np.rint(extent).astype(int))} mm, which is not the size of a head",
            "Check the voxel size and the units in its header.",
        )
