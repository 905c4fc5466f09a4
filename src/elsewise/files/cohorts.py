"""What one set of images must share with another (a grid), and what it must not (a subject)."""

import hashlib
import os
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from elsewise.core.errors import InputError
from elsewise.files.columns import subject_key
from elsewise.files.grids import Grid
from elsewise.files.images import ONE_GRID, REORIENT, FileImages, ScanImages
from elsewise.nets.inputs import Images


@dataclass(frozen=True)
class Cohort:
    """What is remembered of some images, with no name in clear."""

    grid: Grid | None = None  # Of the first scan.
    as_stored: bool = False  # Whether we read the scans ourselves, so that all are on that grid.
    own_loader: bool = False  # Whether the user's load= read them.
    members: frozenset[str] = frozenset()  # A digest of each subject, and of each scan's path.

    @classmethod
    def of(cls, images: Images, own_loader: bool = False) -> Self:
        return cls(grid_of(images, 0), _as_stored(images), own_loader, frozenset().union(*_members(images)))

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        grid = stored["grid"] and Grid.from_stored(stored["grid"])
        return cls(grid, stored["as_stored"], stored["own_loader"], frozenset(stored["members"]))

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"grid": self.grid and self.grid.stored(), "members": sorted(self.members)}

    def check_grid(self, images: Images, whose: str) -> None:
        """Refuse scans that lie otherwise than ours. Those of one set agree already, so the first speaks for all."""
        grid = grid_of(images, 0)
        if grid is None or self.grid is None:
            if (grid or self.grid) and isinstance(images, FileImages):
                warnings.warn(
                    f"It cannot be checked that {images.where(0)} and the rest lie as {whose} do, since "
                    f"{'those' if grid else 'these'} have no affines. If they do not, left and right may be swapped.",
                    stacklevel=3,
                )
        elif self.as_stored and _as_stored(images):
            if difference := grid.difference_from(self.grid):
                raise InputError(f"{images.where(0)} is not on the grid of {whose}: {difference}. {ONE_GRID}")
        elif turned := grid.turned_from(self.grid):
            raise InputError(f"{images.where(0)} does not lie as {whose} do: {turned}. {REORIENT}")

    def overlap(self, images: Images, whose: str) -> str | None:
        """Say which of `images` are of our subjects, if any are."""
        rows = [row for row, marks in enumerate(_members(images)) if not self.members.isdisjoint(marks)]
        if not rows:
            return None
        others = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        return (
            f"The subject of {images.where(rows[0])}{others} is also among {whose}, so these figures may flatter. "
            "Split by subject, with all scans of one person on one side."
        )


def grid_of(images: Images, row: int) -> Grid | None:
    affine = images.affine(row)
    return None if affine is None else Grid(images.layout.shape[1:], np.array(affine))


def _as_stored(images: Images) -> bool:
    return isinstance(getattr(images, "source", images), ScanImages)  # A spool stands for its source.


def _members(images: Images) -> list[tuple[str, ...]]:
    """Return for each image the digests that it can be known by."""
    kinds = [[f"subject {subject_key(subject)}" for subject in images.subjects]] if images.subjects else []
    if images.paths and images.affine(0) is not None:
        kinds.append([f"file {os.path.realpath(path)}" for path in images.paths])
    return [
        tuple(hashlib.sha256(key.encode(errors="replace")).hexdigest()[:16] for key in keys) for keys in zip(*kinds)
    ]
