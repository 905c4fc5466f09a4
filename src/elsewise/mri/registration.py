"""Aligning a head with the template, by Gauss-Newton steps from many starts.

The scan is modelled as the template times a smooth gain, plus an offset, so that a bias field does not pull on the
result. Only the template's brain and a thin rim are compared, and large residuals count for little. That is what
lets a head with skull, eyes and neck meet a template that has none.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from elsewise.files.scans import Scan
from elsewise.mri.head import Head, UnusableScanError
from elsewise.mri.resampling import blurred, moved, resampled, sampled
from elsewise.mri.template import CENTRE, Probes, polynomials, probes

# Where the centre of the top of a head falls in the template.
CAP_CENTRE = np.array([0.0, -18.0, 25.0])
SIZES = (0.55, 1.5)  # Of a brain that is still believed, against the template's, which is itself large.
START_SIZES = (0.75, 0.92, 1.1)
START_TURNS = (
    *((pitch, 0, 0) for pitch in (0, -20, 20, -40, 40)),
    *itertools.product((-20, 20), (-20, 20), (-20, 20)),
    # A header that has front and back the wrong way round is then found out, rather than fitted nearly well.
    *((pitch, 0, 180) for pitch in (-15, 15)),
)
BENDING_DEGREE = 4


def _about_centre(linear: np.ndarray) -> np.ndarray:
    return np.block([[linear, -(linear @ CENTRE)[:, None]], [np.zeros((1, 4))]]) / 80


# The small motions that a step is made of, each of which moves the brain's edge by about a millimetre.
_SHIFTS = [np.outer(axis, [0, 0, 0, 1]) for axis in np.eye(4)[:3]]
_TURNS = [_about_centre(np.cross(np.eye(3), axis)) for axis in np.eye(3)]
SIMILAR = np.array([*_SHIFTS, *_TURNS, _about_centre(np.eye(3))])
AFFINE = np.array([*_SHIFTS, *map(_about_centre, np.eye(9).reshape(9, 3, 3))])


@dataclass(frozen=True)
class Level:
    blur: float
    count: int
    steps: int
    gain_degree: int
    rim: float = 4.0

    @property
    def probes(self) -> Probes:
        return probes(self.blur, self.count, self.rim)


SEARCH = Level(blur=4.0, count=2000, steps=25, gain_degree=1, rim=6.0)
MIDDLE = Level(blur=2.5, count=8000, steps=25, gain_degree=2)
FINE = Level(blur=1.5, count=20000, steps=15, gain_degree=2)
# The last steps leave the rim out. Thick slices blur the scalp into it and atrophy widens it, which both shift the fit.
INNER = Level(blur=FINE.blur, count=40000, steps=20, gain_degree=3, rim=0.0)
BENDING = Level(blur=1.5, count=25000, steps=12, gain_degree=2)


def register(head: Head) -> np.ndarray:
    """Return the affine matrix from the scan's millimetres to MNI152's. It never mirrors."""
    flat = _flattened(head.scan)
    scan = _blurred(flat, SEARCH.blur)
    starts = (_start(head.centre, turn, size) for turn in START_TURNS for size in START_SIZES)
    fits = sorted((_refined(scan, start, SEARCH, SIMILAR) for start in starts), key=lambda fit: -fit[0])
    scan = _blurred(flat, MIDDLE.blur)
    _, best = max((_refined(scan, start, MIDDLE, AFFINE) for _, start in fits[:3]), key=lambda fit: fit[0])
    scan = _blurred(head.scan, FINE.blur)
    for level in (FINE, INNER):
        score, best = _refined(scan, best, level, AFFINE)
    if score <= 0:
        raise UnusableScanError("holds nothing that looks like a brain")
    return np.linalg.inv(best)


def likeness(head: Head, to_mni: np.ndarray) -> float:
    """Return the correlation of an aligned head with the template, once a smooth gain is allowed for."""
    seen = sampled(_blurred(head.scan, FINE.blur), moved(np.linalg.inv(to_mni), FINE.probes.points))
    return _Comparison(FINE).likeness(seen)


def bending(head: Head, to_mni: np.ndarray) -> np.ndarray:
    """Return the smooth shift, as weights of `polynomials`, from each template point to its place in the aligned head.

    It serves only to fit the template's outline to this head. Prepared scans are never bent.
    """
    scan, to_scan = _blurred(head.scan, BENDING.blur), np.linalg.inv(to_mni)
    points, comparison = BENDING.probes.points, _Comparison(BENDING)
    terms = polynomials(points, BENDING_DEGREE)
    effects = (terms[:, :, None] * BENDING.probes.slopes[:, None, :]).reshape(len(points), -1).astype(np.float32)
    weights = np.zeros((terms.shape[1], 3))
    for _ in range(BENDING.steps):
        weights -= comparison.step(sampled(scan, moved(to_scan, points + terms @ weights)), effects).reshape(-1, 3)
    return weights


class _Comparison:
    """Values seen in a scan, set against the template's at the same probes."""

    def __init__(self, level: Level) -> None:
        self.values = level.probes.values
        self.smooth = polynomials(level.probes.points, level.gain_degree)
        self.shading = np.column_stack([self.smooth * self.values[:, None], np.ones(level.count)]).astype(np.float32)
        self.trust = np.ones(level.count, np.float32)

    def step(self, seen: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """Return how much of each motion would turn the template into what is seen, given what each does to it."""
        inside, seen = np.isfinite(seen), np.nan_to_num(seen)
        if inside.mean() < 0.3:
            return np.zeros(effects.shape[1])
        shades = _least_squares(self.shading, seen, self.trust * inside)
        residuals = seen - self.shading @ shades
        spread = 1.4826 * np.median(np.abs(residuals[inside])) + 1e-6
        self.trust = 1 / (1 + (residuals / (2.4 * spread)) ** 2)  # Cauchy's weights.
        gain = np.maximum(self.smooth @ shades[:-1], 0.05).astype(np.float32)
        columns = np.hstack([effects * gain[:, None], self.shading])
        return _least_squares(columns, residuals, self.trust * inside)[: effects.shape[1]]

    def likeness(self, seen: np.ndarray) -> float:
        inside = np.isfinite(seen)
        if inside.mean() < 0.5 or np.ptp(seen[inside]) == 0:
            return 0.0
        pair, smooth = np.column_stack([seen, self.values])[inside], self.smooth[inside, :10]
        gain = smooth @ _least_squares(smooth * pair[:, 1:], pair[:, 0], np.ones(len(pair)))
        pair[:, 0] /= np.maximum(gain, 0.3 * np.abs(gain).mean())
        return float(np.corrcoef(pair.T)[0, 1])


def _refined(scan: Scan, to_scan: np.ndarray, level: Level, motions: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the likeness and the matrix, from template to scan, of the nearest fit."""
    points, comparison = level.probes.points, _Comparison(level)
    effects = np.stack(
        [(moved(motion, points) * level.probes.slopes).sum(1) for motion in motions], 1, dtype=np.float32
    )
    for _ in range(level.steps):
        step = comparison.step(sampled(scan, moved(to_scan, points)), effects)
        length = np.abs(step).max()
        if length < 0.01 * level.blur:
            break
        # An exponential has a positive determinant, so left and right cannot swap.
        to_scan = to_scan @ expm(-np.tensordot(step * min(1, level.blur / length), motions, 1))
    sizes = np.linalg.svd(to_scan[:3, :3], compute_uv=False)
    if sizes.min() < SIZES[0] or sizes.max() > SIZES[1]:
        return 0.0, to_scan
    seen = sampled(scan, moved(to_scan, points))
    # A fit must not gain by sliding out of view.
    return comparison.likeness(seen) * float(np.isfinite(seen).mean()) ** 0.5, to_scan


def _start(centre: np.ndarray, degrees: tuple[int, ...], size: float) -> np.ndarray:
    start = np.eye(4)
    start[:3, :3] = size * Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    start[:3, 3] = centre - size * (CAP_CENTRE - CENTRE) - start[:3, :3] @ CENTRE
    return start


def _flattened(scan: Scan) -> Scan:
    """Return a head divided by the mean of the tissue around each voxel.

    Many coils leave the middle of a head far darker than its surface. A coarse fit cannot allow for that itself,
    since a gain that falls outwards would explain the brain's edge away.
    """
    tissue = scan.values > 0.1
    total, share = (
        ndimage.gaussian_filter(part[::3, ::3, ::3], 7) for part in (np.where(tissue, scan.values, 0), tissue * 1.0)
    )
    mean = Scan((total + 1e-3) / (share + 1e-3), scan.affine @ np.diag([3, 3, 3, 1]))
    return Scan(0.7 * scan.values / resampled(mean, scan.grid, outside=1).values, scan.affine)


def _blurred(scan: Scan, millimetres: float) -> Scan:
    """Return a blurred scan, into which the NaN beyond its field of view has not spread."""
    inside = np.isfinite(scan.values)
    total, share = (blurred(Scan(np.nan_to_num(part), scan.affine), millimetres).values
                    for part in (scan.values, inside.astype(np.float32)))  # fmt: skip
    return Scan(np.where(inside, total / (share + 1e-6), np.nan), scan.affine)


def _least_squares(columns: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = columns.T * weights.astype(columns.dtype)
    normal = (weighted @ columns).astype(np.float64)
    normal += np.diag(1e-5 * normal.diagonal() + 1e-9)
    return np.linalg.solve(normal, weighted @ values.astype(columns.dtype))
