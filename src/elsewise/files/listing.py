"""Which files a folder or a manifest means, and what each is called."""

import os
import warnings
from collections import Counter
from pathlib import Path

from elsewise.core.errors import InputError, listing
from elsewise.core.storage import INVENTORY
from elsewise.files import pictures, scans
from elsewise.files.tables import read_table

SCANS = (*scans.ENDINGS, ".dcm", ".dicom", ".nrrd", ".mha", ".mgz")
MANIFESTS = (".csv", ".tsv", ".txt")
_NEVER_IMAGES = (*MANIFESTS, ".md", ".html", ".xlsx", ".json", ".xml", ".yaml", ".toml", ".db", ".ini", ".py")

Listing = tuple[list[str], dict[int, str]]  # Paths, and the label of each that has one.


def list_folder(folder: Path, own_loader: bool, scans_first: bool = False) -> Listing:
    """Return the images in a folder at any depth, each labelled by its first subfolder; or a BIDS tree's scans."""
    if anatomical := list_bids(folder):
        return anatomical, {}
    found = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited or (INVENTORY in names and parent != str(folder)):  # A loop, or our own results.
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX", "__pycache__")))
        found += [f"{parent}{os.sep}{name}" for name in sorted(names) if not name.startswith(".")]

    def ending_in(*endings: str) -> list[str]:
        return [path for path in found if path.lower().endswith(endings)]

    volumes = ending_in(*(SCANS if own_loader else scans.ENDINGS))
    others = ending_in(*pictures.ENDINGS) or ending_in(".npy")
    paths = (volumes or others) if own_loader or scans_first else (others or volumes)
    if not paths and own_loader:
        paths = [path for path in found if not path.lower().endswith(_NEVER_IMAGES)]
    if not paths:
        raise InputError(
            f"{folder} holds no images. Put pictures (such as .png or .jpg), NIfTI scans or .npy files in it; "
            "other formats need a factory that returns Classifier(net, load=...)."
        )
    if skipped := [path for path in set(found).difference(paths) if not path.lower().endswith(_NEVER_IMAGES)]:
        kinds = listing(sorted({Path(path).suffix.lower() or "no ending" for path in skipped}))
        warnings.warn(f"Left out of {folder}: {len(skipped):,} files of other kinds ({kinds}).", stacklevel=2)
    parts = (Path(path[len(str(folder)) :].lstrip(os.sep)).parts for path in paths)
    return paths, {row: part[0] for row, part in enumerate(parts) if len(part) > 1}


def list_bids(folder: Path) -> list[str]:
    """Return the T1-weighted scans of a BIDS tree, or its only kind of anatomical scan. Other folders give none."""
    found = sorted(path for inner in ("sub-*/anat/sub-*", "sub-*/ses-*/anat/sub-*") for path in folder.glob(inner))
    kinds: dict[str, list[str]] = {}
    for path in filter(scans.is_scan, found):
        kinds.setdefault(path.name.partition(".")[0].rpartition("_")[2], []).append(str(path))
    if len(kinds) > 1 and "T1w" not in kinds:
        raise InputError(
            f"{folder} holds several kinds of anatomical scan ({listing(kinds)}), and none is T1w. "
            "List those that you mean in a manifest."
        )
    return kinds.get("T1w") or next(iter(kinds.values()), [])


def list_manifest(manifest: Path) -> Listing:
    """Return the files in a manifest's `path` column, which may be relative to it, and its labels."""
    paths: list[str] = []
    labels = {}
    for line, cells in read_table(manifest, "path"):
        written = cells.get("path", "")
        spellings = (manifest.parent / Path(text).expanduser() for text in (written, written.replace("\\", "/")))
        path = next((path for path in spellings if written and path.exists()), None)
        if path is None:
            raise InputError(
                f"Line {line} of {manifest} names {written!r}, which does not exist. "
                "Give each path in full, or relative to the manifest."
            )
        if label := cells.get("label") or cells.get("class"):
            labels[len(paths)] = label
        paths.append(str(path))
    if not paths:
        raise InputError(f"{manifest} lists no images. Add a row for each, below the header.")
    return paths, labels


def short_names(paths: list[str]) -> list[str]:
    """Return names that differ even in letter case: the path below the common folder, less its ending."""
    whole = [Path(os.path.normpath(Path(path).absolute())) for path in paths]
    common = os.path.commonpath({path.parent for path in whole})
    endings = [path.relative_to(common) for path in whole]
    stems = [Path(str(path).removesuffix(".gz")).with_suffix("").as_posix() for path in endings]
    uses = Counter(stem.casefold() for stem in stems)
    names: list[str] = []
    taken = set()
    copies: Counter[str] = Counter()
    for stem, path in zip(stems, endings):
        name = wanted = stem if uses[stem.casefold()] == 1 else path.as_posix()
        while name.casefold() in taken:
            copies[wanted] += 1
            name = f"{wanted}-{copies[wanted] + 1}"
        taken.add(name.casefold())
        names.append(name)
    return names
