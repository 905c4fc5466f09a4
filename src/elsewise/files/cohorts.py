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
    # Digests of each subject, and of each scan's path.
    subjects: frozenset[str] = frozenset()
    files: frozenset[str] = frozenset()

    @classmethod
    def of(cls, images: Images, own_loader: bool = False) -> Self:
        return cls(grid_of(images, 0), _as_stored(images), own_loader, *map(frozenset, _digests(images)))

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        grid = stored["grid"] and Grid.from_stored(stored["grid"])
        known = (frozenset(stored.get(kind, ())) for kind in ("subjects", "files"))
        return cls(grid, stored["as_stored"], stored["own_loader"], *known)

    def stored(self) -> dict[str, Any]:
        return vars(self) | {
            "grid": self.grid and self.grid.stored(),
            "subjects": sorted(self.subjects),
            "files": sorted(self.files),
        }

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
        ours = self.subjects | self.files
        rows = sorted({row for kind in _digests(images) for row, digest in enumerate(kind) if digest in ours})
        if not rows:
            return None
        others = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        return (
            f"The subject of {images.where(rows[0])}{others} is also among {whose}, so these figures may flatter. "
            "Split by subject, with all scans of one person on one side."
        )

    def shares_nobody_with(self, other: Self) -> bool:
        """Say whether the two are known to be apart: by their subjects, or by their files if neither names any."""
        known = (self.subjects and other.subjects) if self.subjects or other.subjects else (self.files and other.files)
        return bool(known) and (self.subjects | self.files).isdisjoint(other.subjects | other.files)


def grid_of(images: Images, row: int) -> Grid | None:
    affine = images.affine(row)
    return None if affine is None else Grid(images.layout.shape[1:], np.array(affine))


def _as_stored(images: Images) -> bool:
    return isinstance(getattr(images, "source", images), ScanImages)  # A spool stands for its source.


def _digests(images: Images) -> list[list[str]]:
    """Return those of each image's subject, and of each scan's path. Either is empty if it is not known."""
    subjects = [f"subject {subject_key(subject)}" for subject in images.subjects or ()]
    paths = images.paths if images.paths and images.affine(0) is not None else ()
    files = [f"file {os.path.realpath(path)}" for path in paths]
    return [
        [hashlib.sha256(key.encode(errors="replace")).hexdigest()[:16] for key in keys] for keys in (subjects, files)
    ]
