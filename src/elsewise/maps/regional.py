"""Summing up maps by the regions of an atlas, a batch at a time."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from elsewise.core.errors import InputError, listing
from elsewise.core.status import Status
from elsewise.files.cohorts import Cohort
from elsewise.files.columns import subject_key
from elsewise.files.grids import Grid
from elsewise.maps.answer import MapAnswer
from elsewise.maps.explainer import CounterfactualMaps
from elsewise.maps.regional_answer import RegionTables
from elsewise.maps.regional_refits import answerable, asked_again, checked_refits
from elsewise.maps.regional_tables import Row, tables_of
from elsewise.mri.atlas import Atlas, open_atlas
from elsewise.mri.regions import WELL_COVERED, Placed, place
from elsewise.nets.inputs import Images

FEWEST_CONFIRMED = 0.8
NO_SUBJECTS = "Each scan is taken to be of another subject. If some are not, give the manifest a `subject` column."


def regions(
    answer: MapAnswer,
    atlas: Any,
    names: Any = None,
    *,
    refits: Iterable[CounterfactualMaps] | None = None,
    held_out: bool | None = None,
    subjects: Any = None,
    decisive: bool = True,
) -> RegionTables:
    """Return the signed change in each region of an atlas, for each subject and for the group.

    Args:
        answer: What `explain` or `decisive` returned.
        atlas: A label image: a NIfTI file or a nibabel image on any grid, or an array on the images' own.
        names: The regions' names: a file, a dict from label to name, or a list.
        refits: `maps.refits(images)`, for the group's intervals.
        held_out: Whether none of these subjects was fitted on, which allows narrower intervals. By default it is
            told from the subjects, or else the files, and is False where they do not say.
        subjects: Whose each scan is, if the answer does not know: a manifest, a dict by the scans' names, or one for
            each row of the answer. Without any, each scan is of another subject.
        decisive: Whether to search for the decisive parts, if the answer is not of them already.
    """
    if not isinstance(answer, MapAnswer) or not len(answer):
        raise InputError("Regions are read from an answer with at least one row. Pass what explain() returned.")
    answer, opened = _with_subjects(answer, subjects), open_atlas(atlas, names)
    images = answer.images
    if held_out and (overlap := answer.explainer.fitted.cohort.overlap(images, "those of the fit")):
        raise InputError(f"{overlap} Or leave out held_out=True.")
    check_space(opened, images)
    tally = RegionTally(opened, answer.explainer, refits)
    for rows in images.chunks():
        tally.add(answer.explainer.decisive(answer[rows]) if decisive else answer[rows])
    tables = tally.tables(tally.is_held_out(images) if held_out is None else held_out)
    for doubt in tally.doubts() + ([NO_SUBJECTS] if answer.files and answer.subjects is None else []):
        warnings.warn(doubt, stacklevel=2)
    return tables


def check_space(atlas: Atlas, images: Images) -> None:
    """Refuse a scan that is not in the atlas's space, before any long work."""
    for row in range(len(images)):
        place(atlas, images.read(np.array([row]))[0].numpy(), images.affine(row), images.where(row))


class RegionTally:
    """Keeps a few numbers for each region of each answer, and none of the maps."""

    def __init__(self, atlas: Atlas, maps: CounterfactualMaps, refits: Any = None) -> None:
        self.atlas, self.layout, self.refits = atlas, maps.fitted.anatomy.layout, checked_refits(refits, maps)
        self._rows: list[Row] = []
        self._decisive, self._subjects_known = False, True
        self._covered: dict[str, float] = {}
        self._grid: Grid | None = None
        self._other_grids = False
        self._confirmed: list[bool] = []

    def is_held_out(self, images: Images) -> bool:
        """Say whether the refits are known to have seen none of these subjects."""
        return bool(self.refits) and self.refits[0].fitted.cohort.shares_nobody_with(Cohort.of(images))

    def add(self, answer: MapAnswer) -> None:
        """Take in whole maps or their decisive parts."""
        whole, subjects = answer.whole or answer, answer.subjects
        self._decisive |= answer.whole is not None
        self._subjects_known &= subjects is not None
        placed = [self._placed(whole, row) for row in range(len(whole))]
        maps, parts = self._volumes(whole.maps), self._volumes(answer.maps)
        found = np.flatnonzero([status == Status.FOUND for status in whole.status])
        # Searching again for each refit would cost too much, so each scan keeps its own decisive share of the map.
        shares = [
            np.divide(part, map, out=np.zeros_like(map), where=map != 0).clip(0, 1)
            if answer.whole is not None and status == Status.FOUND
            else None
            for part, map, status in zip(parts, maps, answer.status)
        ]
        values = np.stack([_measured(*each) for each in zip(placed, maps, shares)])
        refitted = np.full((len(whole), len(self.refits), *values.shape[1:]), np.nan, np.float32)
        for number, refit in enumerate(self.refits):
            if len(rows := np.intersect1d(found, answerable(refit, whole))):
                again = asked_again(refit, whole[rows])
                # A refit's misses stay in. Leaving them out would hide the refits that differ most.
                self._confirmed += [status == Status.FOUND for status in again.status]
                for row, map in zip(rows, self._volumes(again.maps)):
                    refitted[row, number] = _measured(placed[row], map, shares[row])
        for row, (name, status) in enumerate(zip(whole.names, whole.status)):
            subject, person = (subjects[row], subject_key(subjects[row])) if subjects else (name, name)
            direction = _direction(whole, row)
            self._rows.append(
                Row(name, subject, person, direction, status, placed[row].voxels, values[row], refitted[row])
            )

    def tables(self, held_out: bool) -> RegionTables:
        remarks = self.doubts() + ([] if self._subjects_known else [NO_SUBJECTS])
        return tables_of(self._rows, self.atlas, self._decisive, held_out, remarks)

    def doubts(self) -> list[str]:
        doubts = self.atlas.doubts()
        if poor := [f"{name} ({share:.0%})" for name, share in self._covered.items() if share < WELL_COVERED]:
            doubts.append(
                f"Only part of the atlas lies in the brain of {listing(poor, 3)}. Such a scan may not be in the "
                "atlas's space, and its regions then misplaced. Lay one over the other in a viewer."
            )
        if self._other_grids:
            doubts.append(
                "The scans lie on differing or tilted grids, as those do that were never registered. The atlas suits "
                "them only if their affines all lead to its space."
            )
        if self._confirmed and (share := np.mean(self._confirmed)) < FEWEST_CONFIRMED:
            doubts.append(f"Only {share:.0%} of the refits' maps reached their target, so the intervals are rough.")
        return doubts

    def _placed(self, answer: MapAnswer, row: int) -> Placed:
        scan, name = self._volumes(answer.inputs[row : row + 1])[0], answer.names[row]
        affine = None if answer.affines is None else answer.affines[row].numpy()
        placed = place(self.atlas, scan, affine, name)
        if affine is not None and self.atlas.affine is not None:
            self._covered[name] = placed.covered
            self._grid = self._grid or Grid(scan.shape[1:], affine)
            self._other_grids |= Grid(scan.shape[1:], affine).difference_from(self._grid) is not None
            self._other_grids |= self.atlas.is_tilted_from(affine)
        return placed

    def _volumes(self, batch: Tensor) -> np.ndarray:
        return self.layout.to_standard(batch).float().numpy()


def _measured(placed: Placed, map: np.ndarray, decisive_share: np.ndarray | None) -> np.ndarray:
    whole = placed.change(map)
    part = np.full_like(whole, np.nan) if decisive_share is None else placed.change(map * decisive_share)
    return np.concatenate([whole, part])


def _direction(answer: MapAnswer, row: int) -> tuple[str, str]:
    """Each mixture is a direction of its own, since half the way is not the whole way."""
    names = answer.classes
    shares = {names[k]: share for k, share in enumerate(answer.mixture[row].tolist()) if share}
    end = next(iter(shares)) if len(shares) == 1 else ", ".join(f"{name}={share:.3g}" for name, share in shares.items())
    return names[int(answer.predicted_before[row])], end


def _with_subjects(answer: MapAnswer, subjects: Any) -> MapAnswer:
    if subjects is None:
        return answer
    owners = _owners(subjects, answer)
    return replace(answer, subjects=owners, whole=answer.whole and replace(answer.whole, subjects=owners))


def _owners(subjects: Any, answer: MapAnswer) -> list[str]:
    """Return the subject of each row."""
    keys = answer.names
    if isinstance(subjects, str | os.PathLike):
        listed = answer.explainer.opened(subjects)
        if not (listed.subjects and listed.paths and answer.files):
            raise InputError(f"{subjects} does not say whose each of these files is. Give every row a `subject`.")
        subjects = dict(zip(map(os.path.realpath, listed.paths), listed.subjects))
        keys = [os.path.realpath(file) for file in answer.files]
    if isinstance(subjects, Mapping):
        if missing := [key for key in dict.fromkeys(keys) if key not in subjects]:
            raise InputError(f"subjects= does not say whose {listing(missing, 3)} is. Name a subject for every scan.")
        return [str(subjects[key]) for key in keys]
    owners = [str(owner) for owner in (subjects.tolist() if hasattr(subjects, "tolist") else subjects)]
    if len(owners) != len(answer):
        raise InputError(f"subjects= has {len(owners)} entries. Give one for each of the answer's {len(answer)} rows.")
    return owners
