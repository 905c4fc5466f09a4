"""What is known of each image besides its values: a manifest's columns, and whose it is."""

import os
import re
from pathlib import Path
from unicodedata import normalize

from elsewise.core.errors import InputError
from elsewise.core.storage import INVENTORY
from elsewise.files.tables import MISSING, is_missing, read_table

Columns = dict[str, list[str]]
SUBJECT_COLUMNS = ("subject", "subject_id", "participant_id", "ptid")
_BIDS_SUBJECT = re.compile(r"(?:^|[/\\_])(sub-[A-Za-z0-9]+)(?=[/\\_.]|$)")


def open_manifest(manifest: Path) -> tuple[list[str], Columns]:
    """Return the files in the `path` column, which may be relative to the manifest, and each named column."""
    if not (rows := read_table(manifest, "path", SUBJECT_COLUMNS)):
        raise InputError(f"{manifest} lists no images. Add a row for each, below the header.")
    paths = [_file_named(cells.get("path", ""), manifest, line) for line, cells in rows]
    return paths, _by_column([cells for _, cells in rows])


def _file_named(written: str, manifest: Path, line: int) -> str:
    # Windows writes backslashes, and macOS stores an accent apart from its letter.
    for slashed in (written, written.replace("\\", "/")) if written else ():
        for text in (slashed, normalize("NFC", slashed), normalize("NFD", slashed)):
            # Unlike Path's, these raise nothing for a name such as ~1.png, or one that is too long.
            if os.path.exists(path := manifest.parent / os.path.expanduser(text)):  # noqa: PTH110, PTH111
                return str(path)
    raise InputError(
        f"Line {line} of {manifest} names {written!r}, which does not exist. "
        "Give each path in full, or relative to the manifest."
    )


def labels_in(columns: Columns) -> dict[int, str]:
    """Return the label of each row that has one. Only a program's own spelling is missing: `na` is a syllable."""
    cells = next(filter(any, (columns.get(name, []) for name in ("label", "class"))), [])
    return {row: cell for row, cell in enumerate(cells) if not (cell in MISSING and is_missing(cell))}


def participant_columns(folder: Path, paths: list[str]) -> Columns:
    """Return the columns of a BIDS tree's participants.tsv, with a cell for each of its scans."""
    table = folder / "participants.tsv"
    if not table.is_file() or (subjects := subjects_of(paths, {})) is None:
        return {}
    listed = {cells.get("participant_id", ""): cells for _, cells in read_table(table, "participant_id")}
    # The exact spelling comes first, since BIDS lets sub-1 and sub-01 be two people.
    rows = {subject_key(name): cells for name, cells in listed.items()}
    return _by_column([listed.get(subject) or rows.get(subject_key(subject), {}) for subject in subjects])


def folder_columns(folder: Path, paths: list[str]) -> Columns:
    """Return what a folder says of its images: in participants.tsv, or in the manifest that we wrote into it."""
    manifest = folder / "manifest.csv"
    if not (manifest.is_file() and (folder / INVENTORY).is_file()):
        return participant_columns(folder, paths)
    rows = {folder / cells.get("path", ""): cells for _, cells in read_table(manifest, "path")}
    return _by_column([rows.get(Path(path), {}) for path in paths])


def subjects_of(paths: list[str], columns: Columns) -> list[str] | None:
    """Return each image's subject, from a column or else from `sub-XX` in its path; None unless all have one."""
    subjects = subjects_as_written(paths, columns)
    return subjects if all(subjects) else None


def subjects_as_written(paths: list[str], columns: Columns) -> list[str]:
    """Return each image's subject, which is empty where nothing says it."""
    filled = (["" if is_missing(cell) else cell for cell in columns.get(name, ())] for name in SUBJECT_COLUMNS)
    named = next(filter(any, filled), [""] * len(paths))
    return named if all(named) else [cell or written for cell, written in zip(named, _written_in(paths))]


def _written_in(paths: list[str]) -> list[str]:
    found = ["".join(_BIDS_SUBJECT.findall(path)[-1:]) for path in paths]
    # A folder above them all may be called sub-set, and be nobody.
    return found if len(set(found)) > 1 or found[0] in Path(paths[0]).name else [""] * len(paths)


def subject_key(subject: str) -> str:
    """Return what two spellings of one subject share. A spreadsheet drops the zeros before a number."""
    return re.sub(r"^0+(?=\d+$)", "", normalize("NFKC", subject).casefold().removeprefix("sub-"))


def _by_column(rows: list[dict[str, str]]) -> Columns:
    names = dict.fromkeys(name for cells in rows for name in cells if name)
    return {name: [normalize("NFC", cells.get(name, "")) for cells in rows] for name in names}
