"""Splitting labelled scans by subject, so that nobody is both trained on and tested on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from elsewise.core.errors import InputError, listing
from elsewise.mri.splits_manifest import LONGITUDINAL, SIDES, TEST, TRAIN, VALIDATION, Entry, read_entries
from elsewise.mri.splits_paper import in_table_s4, is_papers_scan

HELD_OUT_SHARE = 0.1  # For validation, and as much again for test.
EVERY, NOBODY, TABLE_S4 = "all", "none", "table-s4"


@dataclass(frozen=True)
class Split:
    """Every scan of a manifest with its side, and the classes in the order of a classifier's outputs."""

    entries: tuple[Entry, ...]
    classes: tuple[str, ...]
    given: bool  # Whether the manifest chose the sides.

    def on(self, side: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.side == side]

    def courses(self) -> list[tuple[Entry, ...]]:
        """Return a scan of each stage for every longitudinal subject, or else every test subject, who has them all.

        Of several scans in one stage it is that of Table S4, or else the first in the manifest.
        """
        found = []
        for scans in by_subject(self.on(LONGITUDINAL) or self.on(TEST)).values():
            chosen = {scan.label: scan for scan in [*reversed(scans), *filter(is_papers_scan, scans)]}
            if len(chosen) == len(self.classes):
                found.append(tuple(chosen[name] for name in self.classes))
        return found

    def summary(self) -> dict[str, Any]:
        def counts(scans: list[Entry]) -> dict[str, Any]:
            labels = Counter(scan.label for scan in scans)
            return {"subjects": len(by_subject(scans)), "scans": {name: labels[name] for name in self.classes}}

        sides = {side: counts(self.on(side)) for side in SIDES}
        return {"classes": list(self.classes), "split_by_manifest": self.given, "sides": sides}


def split_manifest(
    manifest: Path,
    *,
    seed: int = 0,
    longitudinal: str | None = None,
    classes: Sequence[str] | None = None,
    column: str | None = None,
) -> Split:
    """Split the subjects 8:1:1 within each class, or check the split that the manifest's `split` column gives.

    Args:
        longitudinal: Whom to set apart first, of the subjects with scans in every class: `all` (the default), a
            number of them, `none`, or `table-s4` for the paper's twelve.
        classes: The classes in order. The default is CN, MCI, AD for those, and alphabetical for others.
        column: The column of labels, if it is not `label` or `class`.
    """
    entries, names = read_entries(manifest, classes, column)
    _refuse_copies(entries)
    subjects = by_subject(entries)
    if any(entry.side for entry in entries):
        if longitudinal is not None:
            raise InputError(f"{manifest} has a split of its own. Leave out --longitudinal, or remove that column.")
        _refuse_shared_subjects(subjects)
        return Split(tuple(entries), names, True)
    random = np.random.default_rng(seed)
    sides = dict.fromkeys(_set_apart(subjects, len(names), (longitudinal or EVERY).lower(), random), LONGITUDINAL)
    usual = {key: max(sorted(names), key=[scan.label for scan in scans].count) for key, scans in subjects.items()}
    for name in sorted(names):
        members = [key for key in subjects if usual[key] == name and key not in sides]
        held = max(1, round(HELD_OUT_SHARE * len(members))) if len(members) >= 3 else 0
        for place, key in enumerate(random.permutation(members).tolist()):
            sides[key] = TEST if place < held else VALIDATION if place < 2 * held else TRAIN
    split = Split(tuple(replace(entry, side=sides[entry.key]) for entry in entries), names, False)
    check_complete(split, manifest)
    return split


def check_complete(split: Split, manifest: Path) -> None:
    """Refuse a split on which a classifier cannot be trained, chosen and tested for every class."""
    for side in (TRAIN, VALIDATION, TEST):
        if absent := [name for name in split.classes if all(scan.label != name for scan in split.on(side))]:
            cure = "Give each class at least three subjects."
            if split.given:
                cure = "Change its split column, or remove it to have the subjects split."
            elif apart := by_subject(split.on(LONGITUDINAL)):
                cure += f" {len(apart)} with scans in every class were set apart; take fewer with --longitudinal."
            raise InputError(f"{manifest} leaves no scan of {listing(absent)} for {side!r}. {cure}")


def by_subject(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    """Return each subject's scans. The subjects are sorted, so that the order of a manifest's rows changes no split."""
    subjects: dict[str, list[Entry]] = {}
    for entry in entries:
        subjects.setdefault(entry.key, []).append(entry)
    return dict(sorted(subjects.items()))


def _set_apart(subjects: dict[str, list[Entry]], classes: int, wanted: str, random: np.random.Generator) -> list[str]:
    complete = [key for key, scans in subjects.items() if len({scan.label for scan in scans}) == classes]
    if wanted == TABLE_S4:
        return in_table_s4(complete)
    if wanted in (EVERY, NOBODY):
        return complete if wanted == EVERY else []
    if not wanted.isdecimal() or int(wanted) > len(complete):
        raise InputError(
            f"--longitudinal is {wanted!r}. Give {EVERY}, {NOBODY}, {TABLE_S4}, or a number up to {len(complete)}, "
            "which is how many subjects have scans in every class."
        )
    return random.permutation(complete).tolist()[: int(wanted)]


def _refuse_copies(entries: Sequence[Entry]) -> None:
    seen: dict[str, Entry] = {}
    for entry in entries:
        if (first := seen.setdefault(entry.digest, entry)) is not entry:
            crossing = ", on both sides of the split" if first.side != entry.side else ""
            raise InputError(f"One scan is listed twice{crossing}: as {first} and as {entry}. Remove one of them.")


def _refuse_shared_subjects(subjects: dict[str, list[Entry]]) -> None:
    shared = [scans for scans in subjects.values() if len({scan.side for scan in scans}) > 1]
    if shared:
        files = listing({scan.side: scan for scan in shared[0]}.values())
        others = f" So are {listing(scans[0].subject for scans in shared[1:])}." if shared[1:] else ""
        raise InputError(
            f"Subject {shared[0][0].subject} is on both sides of the split: {files}.{others} A classifier would be "
            "tested on brains that it knows. Put all scans of a subject on one side, or remove the split column."
        )
