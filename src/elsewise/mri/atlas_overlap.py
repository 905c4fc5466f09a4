"""How much of each of a scan's voxels lies in each region of an atlas."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import sparse

POINTS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Overlap:
    """An atlas on a scan's grid. Fractions keep a region that is smaller than the scan's voxels."""

    fractions: sparse.csr_array  # Regions by voxels.
    atlas_voxels: float  # The size of all regions together in the scan's voxels, with what lies off its grid.

    def sums(self, volumes: np.ndarray) -> np.ndarray:
        """Return the sum of each of some volumes in each region."""
        return (self.fractions @ volumes.reshape(len(volumes), -1).T).T


def overlap(places: np.ndarray, regions: int, to_atlas: np.ndarray, size: tuple[int, ...]) -> Overlap:
    """Look the atlas up at points spread evenly through each voxel of a scan.

    `places` holds each atlas voxel's region, counted from 1, and `to_atlas` takes the scan's indices to its own.
    """
    axes = len(size)
    turn, shift = to_atlas[:axes, :axes], to_atlas[:axes, axes]
    voxels = _voxels_near(places.shape, to_atlas, size)
    # The border of zeros answers for every point outside the atlas.
    padded, offsets = np.pad(places, 1), (turn @ _points_in_a_voxel(turn, shift)).astype(np.float32)
    points = offsets.shape[1]
    rows, columns, counts = [np.zeros(0, int)], [np.zeros(0, int)], [np.zeros(0, int)]
    for start in range(0, len(voxels), step := max(1, POINTS_AT_ONCE // points)):
        some = voxels[start : start + step]
        centres = (turn @ np.unravel_index(some, size) + shift[:, None] + 1.5).astype(np.float32)
        flat = np.zeros((len(some), points), np.int32)
        for side, centre, offset in zip(padded.shape, centres, offsets):
            flat *= side
            flat += (centre[:, None] + offset).clip(0, side - 1).astype(np.int32)
        found = padded.take(flat)
        pure = (found == found[:, :1]).all(1)
        keys, repeats = np.unique(some[~pure, None] * (regions + 1) + found[~pure], return_counts=True)
        rows += [found[pure, 0], keys % (regions + 1)]
        columns += [some[pure], keys // (regions + 1)]
        counts += [np.full(pure.sum(), points), repeats]
    entries = np.concatenate(counts) / points, (np.concatenate(rows), np.concatenate(columns))
    fractions = sparse.csr_array(entries, shape=(regions + 1, int(np.prod(size))))[1:]
    return Overlap(fractions, np.count_nonzero(places) / abs(float(np.linalg.det(turn))))


def _points_in_a_voxel(turn: np.ndarray, shift: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(turn, axis=0)
    if np.allclose(lengths, 1, atol=1e-4) and all(np.allclose(x, x.round(), atol=1e-4) for x in (turn, shift)):
        return np.zeros((len(turn), 1))  # The same voxels, in whatever order.
    # Two points to each of the atlas's voxels, so that none is missed. An even number keeps them off its faces.
    counts = 2 * np.ceil(lengths - 1e-3).clip(1).astype(int)
    return np.array(list(itertools.product(*((np.arange(count) + 0.5) / count - 0.5 for count in counts)))).T


def _voxels_near(atlas_size: tuple[int, ...], to_atlas: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Return the flat indices of the scan's voxels in a box around the atlas."""
    corners = np.array([(*corner, 1) for corner in itertools.product(*((-0.5, side - 0.5) for side in atlas_size))])
    corners = np.linalg.solve(to_atlas, corners.T)[:-1]
    low, high = (ends.clip(0, size).astype(int) for ends in (np.floor(corners.min(1)), np.ceil(corners.max(1)) + 1))
    return np.arange(np.prod(size)).reshape(size)[tuple(map(slice, low, high))].ravel()
