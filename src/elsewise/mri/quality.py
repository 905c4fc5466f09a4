"""Figures that show whether a scan was prepared well, and the doubts that they raise."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import polar
from scipy.spatial.transform import Rotation

from elsewise.files.grids import spacing_of
from elsewise.files.scans import Scan
from elsewise.mri.resampling import moved, placed, resampled, sampled, voxel_millilitres
from elsewise.mri.template import template

HOPELESS_LIKENESS = 0.25


@dataclass(frozen=True)
class Quality:
    likeness: float  # The correlation with the template.
    overlap: float  # The Dice of the mask and the template's brain.
    brain_ml: float  # The mask's volume in the raw scan.
    out_of_view: float  # The share of the template's brain that the raw scan does not cover.
    without_value: float  # The share of the mask that is NaN or infinite in the raw scan.
    grey_to_white: float
    turn_degrees: float
    stretch: float  # The greatest scale of the transform over its least.
    thickest_mm: float

    @classmethod
    def measured(cls, raw: Scan, to_mni: np.ndarray, mask: Scan, likeness: float, grey_to_white: float) -> "Quality":
        """Return the figures for a raw scan, given its mask in MNI space."""
        outside = template().outside
        expected, found = outside.values < 0, resampled(mask, outside.grid).values > 0.5
        has_value = placed(Scan(np.isfinite(raw.values).astype(np.uint8), raw.affine), to_mni)
        in_expected, in_found = (moved(outside.affine, np.argwhere(part)[::5]) for part in (expected, found))
        turn, stretch = polar(to_mni[:3, :3])
        figures = (
            likeness,
            2 * (expected & found).sum() / (expected.sum() + found.sum()),
            found.sum() * voxel_millilitres(np.linalg.inv(to_mni) @ outside.affine),
            np.mean(sampled(has_value, in_expected, outside=2) == 2),
            np.sum(sampled(has_value, in_found, outside=1) == 0) / max(1, len(in_found)),
            grey_to_white,
            np.degrees(Rotation.from_matrix(turn).magnitude()),
            np.linalg.cond(stretch),
            spacing_of(raw.affine).max(),
        )
        return cls(*(round(float(figure), 4) for figure in figures))

    def doubts(self) -> list[str]:
        checks = (
            (self.likeness < 0.66, f"It is a poor match for the template (correlation {self.likeness:.2f})."),
            (self.overlap < 0.87, f"Its mask is unlike the template's brain (Dice {self.overlap:.2f})."),
            (not 750 < self.brain_ml < 2500, f"Its brain measures {self.brain_ml:,.0f} ml. Check the voxel size."),
            (self.out_of_view > 0.02, f"{self.out_of_view:.0%} of the brain lies outside the scan."),
            (self.without_value > 0.001, f"{self.without_value:.1%} of the brain is NaN, and was taken as dark."),
            (self.grey_to_white > 0.93, "Its grey matter is not darker than its white. It may not be T1-weighted."),
            (self.turn_degrees > 45, f"It had to be turned by {self.turn_degrees:.0f}°. Check its axes and sides."),
            (self.stretch > 1.3, f"It had to be stretched {self.stretch:.2f} times as much one way as another."),
            (self.thickest_mm > 6, f"Its slices are {self.thickest_mm:.3g} mm thick."),
        )
        return [doubt for raised, doubt in checks if raised]
