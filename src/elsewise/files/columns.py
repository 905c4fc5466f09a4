"""What is known of each image besides its values: a manifest's columns, and whose it is."""

import re
from pathlib import Path

from elsewise.files.tables import read_table

Columns = dict[str, list[str]]
SUBJECT_COLUMNS = ("subject", "subject_id", "participant_id", "ptid")
_BIDS_SUBJECT = re.compile(r"(?:^|[/\\_])(sub-[A-Za-z0-9]+)(?=[/\\_.]|$)")


def manifest_columns(manifest: Path) -> Columns:
    """Return each named column, with a cell for every row."""
    return _by_column([cells for _, cells in read_table(manifest, "path")])


def participant_columns(folder: Path, paths: list[str]) -> Columns:
    """Return the columns of a BIDS tree's participants.tsv, with a cell for each of its scans."""
    table = folder / "participants.tsv"
    if not table.is_file() or (subjects := subjects_of(paths, {})) is None:
        return {}
    rows = {subject_key(cells.get("participant_id", "")): cells for _, cells in read_table(table, "participant_id")}
    return _by_column([rows.get(subject_key(subject), {}) for subject in subjects])


def subjects_of(paths: list[str], columns: Columns) -> list[str] | None:
    """Return each image's subject, from a column or else from `sub-XX` in its path; None unless all have one."""
    named = next((columns[name] for name in SUBJECT_COLUMNS if any(columns.get(name, ()))), [""] * len(paths))
    subjects = [cell or "".join(_BIDS_SUBJECT.findall(path)[-1:]) for cell, path in zip(named, paths)]
    return subjects if all(subjects) else None


def subject_key(subject: str) -> str:
    """Return what two spellings of one subject share."""
    return subject.casefold().removeprefix("sub-")


def _by_column(rows: list[dict[str, str]]) -> Columns:
    names = dict.fromkeys(name for cells in rows for name in cells if name)
    return {name: [cells.get(name, "") for cells in rows] for name in names}
