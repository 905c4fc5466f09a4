"""Where a volume's voxels lie. An affine leads from voxel numbers to mm towards the right, front and top (RAS+)."""

from dataclasses import dataclass
from itertools import permutations, product
from typing import Any, Self

import numpy as np

from elsewise.core.errors import dimensions

_LETTERS = ("LR", "PA", "IS")
MOST_SHIFT = 0.02  # Of a voxel. Headers hold float32, and a qform rounds its rotation.


def spacing_of(affine: np.ndarray) -> np.ndarray:
    """Return a voxel's sides in mm."""
    return np.linalg.norm(affine[:3, :3], axis=0)


def is_affine(matrix: np.ndarray) -> bool:
    """Say whether a matrix gives every voxel a place of its own."""
    sound = matrix.shape == (4, 4) and np.isfinite(matrix).all() and np.allclose(matrix[3], (0, 0, 0, 1))
    return bool(sound and np.linalg.matrix_rank(matrix[:3, :3]) == 3)


def nearest_axes(affine: np.ndarray) -> list[tuple[int, bool]]:
    """Return for each voxel axis the nearest axis of the body, and whether it runs towards R, A or S."""
    cosines = _cosines(affine)
    order = max(permutations(range(3)), key=lambda body: np.abs(cosines[body, range(3)]).sum())
    return [(body, bool(cosines[body, axis] > 0)) for axis, body in enumerate(order)]


def axis_letters(affine: np.ndarray) -> str:
    """Return where each voxel axis points, such as RAS or LPS."""
    return "".join(_LETTERS[body][forwards] for body, forwards in nearest_axes(affine))


def _cosines(affine: np.ndarray) -> np.ndarray:
    return affine[:3, :3] / spacing_of(affine)


@dataclass(frozen=True, eq=False)
class Grid:
    """The size of a volume, and its affine."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        return cls(tuple(stored["shape"]), np.array(stored["affine"], np.float64))

    def stored(self) -> dict[str, Any]:
        return {"shape": list(self.shape), "affine": self.affine.tolist()}

    def reordered(self, like: Self) -> tuple[Self, list[int], list[int]]:
        """Return the same voxels with their axes running as those of `like` do; the axes' order; and those to flip."""
        ours = {body: (axis, forwards) for axis, (body, forwards) in enumerate(nearest_axes(self.affine))}
        wanted = nearest_axes(like.affine)
        order = [ours[body][0] for body, _ in wanted]
        flipped = [axis for axis, (body, forwards) in enumerate(wanted) if ours[body][1] != forwards]
        shape, affine = tuple(self.shape[axis] for axis in order), self.affine[:, [*order, 3]]
        for axis in flipped:
            affine[:, 3] += (shape[axis] - 1) * affine[:, axis]
            affine[:, axis] *= -1
        return type(self)(shape, affine), order, flipped

    def turned_from(self, other: Self) -> str | None:
        """Say how our axes run another way than those of `other`, if they do. A tilted head does not count."""
        ours, theirs = axis_letters(self.affine), axis_letters(other.affine)
        if ours == theirs or (_cosines(self.affine) * _cosines(other.affine)).sum(0).min() > 0.5:
            return None
        return f"its axes run {ours}, not {theirs}"

    def difference_from(self, other: Self) -> str | None:
        """Say how this grid differs from `other`, if it does."""
        if turned := self.turned_from(other):
            return turned
        if self.shape != other.shape:
            return f"it has {dimensions(self.shape)} voxels, not {dimensions(other.shape)}"
        corners = np.array([(*corner, 1) for corner in product(*((0, side) for side in self.shape))])
        shift = np.linalg.norm(corners @ (self.affine - other.affine).T, axis=1).max()
        spacings = spacing_of(self.affine), spacing_of(other.affine)
        if shift <= MOST_SHIFT * spacings[1].min():
            return None
        if not np.allclose(*spacings, rtol=1e-3):
            ours, theirs = ("×".join(f"{side:.4g}" for side in spacing) for spacing in spacings)
            return f"its voxels are {ours} mm, not {theirs}"
        return f"its affine puts voxels up to {shift:.3g} mm elsewhere"
