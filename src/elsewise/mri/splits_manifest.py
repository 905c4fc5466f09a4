"""A manifest of labelled scans and their subjects, read and written."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from elsewise.core.errors import InputError, explained, listing
from elsewise.files.columns import open_manifest, subject_key, subjects_as_written
from elsewise.files.tables import is_missing, table_bytes

SIDES = TRAIN, VALIDATION, TEST, LONGITUDINAL = "train", "validation", "test", "longitudinal"
STAGES = ("CN", "MCI", "AD")
WHOLE_MANIFEST = "all.csv"
_SPELLINGS = {side: side for side in SIDES} | {
    "training": TRAIN,
    "val": VALIDATION,
    "valid": VALIDATION,
    "dev": VALIDATION,
    "testing": TEST,
}


@dataclass(frozen=True)
class Entry:
    """One row of the manifest."""

    path: Path
    digest: str  # Of the file's content, which shows a copy under another name.
    subject: str
    label: str
    side: str  # Empty until one is chosen.
    cells: dict[str, str]

    @property
    def key(self) -> str:
        return subject_key(self.subject)

    def __str__(self) -> str:
        return f"{self.path} ({self.side or self.subject})"


def read_entries(
    manifest: Path, classes: Sequence[str] | None, column: str | None
) -> tuple[list[Entry], tuple[str, ...]]:
    """Return the rows, and the classes in order."""
    if not manifest.is_file():
        raise InputError(f"{manifest} is not a file. Give a CSV with the columns path, subject and label.")
    paths, columns = open_manifest(manifest)
    column = column.casefold() if column else "class" if "class" in columns and "label" not in columns else "label"
    if column not in columns:
        raise InputError(
            f"{manifest} has no column called {column!r}. Name the one that holds each scan's class with --column: "
            f"{listing(columns, 20)}."
        )
    rows = [{name: cells[row] for name, cells in columns.items()} for row in range(len(paths))]
    for path, cells in zip(paths, rows):
        if is_missing(cells[column]):
            raise InputError(f"{manifest} gives no {column} for {path}. Fill it in, or remove that row.")
    spelled = _classes(manifest, columns[column], classes)
    entries = []
    for path, subject, cells in zip(paths, _subjects(manifest, paths, columns), rows):
        if (label := spelled.get(cells[column].casefold())) is None:
            raise InputError(
                f"{path} is labelled {cells[column]!r}, which is none of {listing(spelled.values())}. "
                "Change its label, remove its row, or add that class to --classes."
            )
        side = _SPELLINGS.get(cells["split"].casefold()) if any(columns.get("split", ())) else ""
        if side is None:
            raise InputError(f"The split of {path} is {cells['split']!r}. Give every row one of {listing(SIDES)}.")
        with explained(f"{path} cannot be read", "Name one file for each scan."), Path(path).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        entries.append(Entry(Path(path), digest, subject, label, side, cells))
    return entries, tuple(spelled.values())


def write_manifests(entries: Sequence[Entry], folder: Path) -> None:
    """Write one manifest of all the scans, and one for each side that has any."""
    for name, side in [(WHOLE_MANIFEST, None), *((f"{side}.csv", side) for side in SIDES)]:
        if rows := [_row(entry, folder) for entry in entries if side in (None, entry.side)]:
            (folder / name).write_bytes(table_bytes([list(rows[0]), *(row.values() for row in rows)]))


def _row(entry: Entry, folder: Path) -> dict[str, str]:
    path = entry.path.parent.resolve() / entry.path.name
    # Relative, so that a study can be moved as a whole. Windows has no such path to another drive.
    written = Path(os.path.relpath(path, folder.resolve())) if path.drive == folder.resolve().drive else path
    ours = {"path": written.as_posix(), "subject": entry.subject, "label": entry.label, "split": entry.side}
    return ours | {name: cell for name, cell in entry.cells.items() if name not in ours}


def _subjects(manifest: Path, paths: list[str], columns: dict[str, list[str]]) -> list[str]:
    written = subjects_as_written(paths, columns)
    if all(written):
        return written
    path = paths[written.index("")]
    raise InputError(
        f"{manifest} does not say whose scan {path} is, so one person could end up on both sides of the split. "
        "Name every scan's subject in a column called subject."
    )


def _classes(manifest: Path, labels: list[str], given: Sequence[str] | None) -> dict[str, str]:
    """Return the classes in order, each under the spelling that its variants share."""
    found = {label.casefold(): label for label in sorted(labels, reverse=True)}
    if given:
        if absent := [name for name in given if name.casefold() not in found]:
            raise InputError(f"No scan in {manifest} is {absent[0]!r}. Its labels are {listing(found.values())}.")
        names = list(given)
    elif set(found) <= set(map(str.casefold, STAGES)):
        names = [stage for stage in STAGES if stage.casefold() in found]
    else:
        names = [found[key] for key in sorted(found, key=lambda key: (int(key) if key.isdecimal() else -1, key))]
    if len(found) < 2:
        raise InputError(f"All scans in {manifest} are {labels[0]!r}. Add scans of another class.")
    return {name.casefold(): name for name in names}
