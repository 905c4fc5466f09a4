"""The raw scans that a folder, a BIDS tree or a manifest means, and the manifest of the prepared ones."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from elsewise.core.errors import InputError
from elsewise.files.columns import SUBJECT_COLUMNS, Columns, open_manifest, participant_columns, subjects_of
from elsewise.files.listing import MANIFESTS, list_bids, list_folder, short_names
from elsewise.files.scans import is_scan
from elsewise.files.tables import table_bytes


@dataclass(frozen=True)
class Source:
    name: str
    path: Path
    cells: dict[str, str]


def list_sources(source: Path) -> list[Source]:
    labels: dict[int, str] = {}
    columns: Columns = {}
    if not source.exists():
        raise InputError(f"{source} does not exist. Name a folder, a BIDS tree, a manifest or a NIfTI file.")
    if source.is_dir():
        if not list_bids(source) and not _holds_scans(source):
            raise InputError(f"{source} holds no .nii or .nii.gz files. Convert DICOM first, as with dcm2niix.")
        paths, labels = list_folder(source, own_loader=False, scans_first=True)
        columns = participant_columns(source, paths)
        # Names that stay as they are when scans are added. In BIDS a file's own name says all.
        names = short_names([Path(path).name for path in paths] if list_bids(source) else [*paths, f"{source}/.a"])
    elif is_scan(source):
        paths = [str(source)]
        names = short_names(paths)
    elif source.suffix.lower() in MANIFESTS:
        paths, columns = open_manifest(source)
        names = short_names(paths)
    else:
        raise InputError(f"{source} is not a NIfTI file or a manifest. Convert scans to .nii.gz, and tables to CSV.")
    columns = _with_what_paths_say(columns, paths, labels)
    return [
        Source(name, Path(path), {column: cells[row] for column, cells in columns.items() if column != "path"})
        for row, (name, path) in enumerate(zip(names, paths))
    ]


def manifest_bytes(rows: list[tuple[str, dict[str, str], str]], columns: list[str]) -> bytes:
    """Return a manifest, given each prepared scan's path, its cells and its status."""
    own = "preparation"
    while own in columns:
        own += "_"
    lines = [
        ["path", *columns, own],
        *([path, *map(cells.__getitem__, columns), status] for path, cells, status in rows),
    ]
    return table_bytes(lines)


def _holds_scans(folder: Path) -> bool:
    with warnings.catch_warnings(action="ignore"), suppress(InputError):
        if any(map(is_scan, list_folder(folder, own_loader=True)[0])):
            return True
    return False


def _with_what_paths_say(columns: Columns, paths: list[str], labels: dict[int, str]) -> Columns:
    """Return the columns with the subject, session and label that the raw paths give, since those paths are lost."""
    columns = dict(columns)
    if subjects := subjects_of(paths, columns):
        columns[next((name for name in SUBJECT_COLUMNS if any(columns.get(name, ()))), "subject")] = subjects
    sessions = ["".join(re.findall(r"_(ses-[A-Za-z0-9]+)", Path(path).name)[:1]) for path in paths]
    if any(sessions):
        columns.setdefault("session", sessions)
    if labels and not {"label", "class"} & set(columns):
        columns["label"] = [labels.get(row, "") for row in range(len(paths))]
    return columns
