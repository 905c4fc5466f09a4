"""The slow change of brightness across a scan that its coils cause: the bias field."""

import numpy as np

from elsewise.files.scans import Scan
from elsewise.mri.head import UnusableScanError
from elsewise.mri.resampling import box, centres, resampled, sampled
from elsewise.mri.template import CENTRE, EXTENT, places_of, polynomials, template

# Any more supple, and the field would follow disease.
DEGREE = 2


def white_level(aligned: Scan) -> Scan:
    """Return how bright white matter would be at each place, on a coarse grid, for a scan in MNI space."""
    points = places_of(template().white)
    seen = sampled(aligned, points, outside=0)
    points, seen = points[seen > 0], np.log(seen[seen > 0])
    if len(seen) < 1000:
        raise UnusableScanError("is empty where the brain should be")
    terms, trust = polynomials(points, DEGREE), np.ones(len(points))
    stiffness = 1e-4 * np.diag(np.arange(terms.shape[1]) > 0)
    for _ in range(15):
        weighted = terms.T * trust / trust.sum()
        weights = np.linalg.solve(weighted @ terms + stiffness, weighted @ seen)
        # Where the template's white matter is not this brain's, it meets darker things: cortex, ventricles, lesions.
        residuals = seen - terms @ weights
        spread = 1.4826 * np.median(residuals[residuals >= 0]) + 1e-3 if (residuals >= 0).any() else 1.0
        trust = 1 / (1 + (residuals / (np.where(residuals < 0, 1.5, 3.0) * spread)) ** 2) ** 2
    grid = box(CENTRE, EXTENT + 16, 8.0)
    field = polynomials(centres(grid), DEGREE) @ weights
    fitted = terms @ weights
    field = field.clip(fitted.min() - 0.2, fitted.max() + 0.2)  # A polynomial runs wild far from its data.
    return Scan(np.exp(field).reshape(grid.shape).astype(np.float32), grid.affine)


def grey_level(even: Scan) -> float:
    """Return how bright grey matter is in an `evened` scan."""
    seen = sampled(even, places_of(template().grey), outside=0)
    return float(np.median(seen[seen > 0])) if seen.any() else 0.0


def evened(scan: Scan, level: Scan) -> Scan:
    """Return a scan in MNI space with its white matter at 1 everywhere."""
    return Scan(scan.values / resampled(level, scan.grid, outside=1).values, scan.affine)
