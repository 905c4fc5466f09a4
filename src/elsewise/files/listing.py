"""Which files a folder or a manifest means, and what each is called."""

import hashlib
import os
import re
import warnings
from collections import Counter
from pathlib import Path
from unicodedata import normalize

from elsewise.core.errors import InputError, listing
from elsewise.core.storage import INVENTORY
from elsewise.files import pictures, scans

SCANS = (*scans.ENDINGS, ".dcm", ".dicom", ".nrrd", ".mha", ".mgz")
MANIFESTS = (".csv", ".tsv", ".txt")
_NEVER_IMAGES = (*MANIFESTS, ".md", ".html", ".xlsx", ".json", ".xml", ".yaml", ".toml", ".db", ".ini", ".py")
_NEVER_LOOKED_IN = (".", "__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")
_LONGEST_NAME = 200  # In bytes. File systems take 255, and we add endings.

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
        folders[:] = sorted(name for name in folders if not name.startswith(_NEVER_LOOKED_IN))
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


def short_names(paths: list[str]) -> list[str]:
    """Return names that differ even in letter case: the path below the common folder, less its ending."""
    whole = [Path(os.path.normpath(Path(path).absolute())) for path in paths]
    common = os.path.commonpath({path.parent for path in whole})
    endings = [path.relative_to(common) for path in whole]
    stems = [_usable(Path(re.sub(r"(?i)(?<=[^/])\.gz$", "", str(path))).with_suffix("")) for path in endings]
    uses = Counter(stem.casefold() for stem in stems)
    names: list[str] = []
    taken = set()
    copies: Counter[str] = Counter()
    for stem, path in zip(stems, endings):
        name = wanted = stem if uses[stem.casefold()] == 1 else _usable(path)
        while name.casefold() in taken:
            copies[wanted] += 1
            name = f"{wanted}-{copies[wanted] + 1}"
        taken.add(name.casefold())
        names.append(name)
    return names


def _usable(path: Path) -> str:
    """Return a name that is text, is spelled alike on every system, and leaves room for an ending."""
    # Old archives unpack to names that are not UTF-8. Each such byte becomes %E9, as in an address.
    text = re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) & 255:02X}", path.as_posix())
    folder, slash, name = normalize("NFC", text).rpartition("/")
    if len(long := name.encode()) > _LONGEST_NAME:
        name = f"{long[: _LONGEST_NAME - 9].decode(errors='ignore')}-{hashlib.sha256(long).hexdigest()[:8]}"
    return folder + slash + name
