"""A folder of prepared scans: where each file lies, and the record that is kept beside each scan."""

import json
import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from elsewise.core.drafts import clear_leftovers
from elsewise.core.errors import InputError, explained, listing
from elsewise.core.storage import INVENTORY, as_json, check_file, check_folder, write_file

# Raise it when the same settings would give another scan, so that no folder mixes the two.
FORMAT = 1
RECORD_ENDING = ".transform.json"
# Holds masks and pictures. Its own inventory keeps `maps fit` from taking them for scans.
CHECKS = "checks"
SHARED_FILES = ("manifest.csv", "summary.json", "report.html", f"{CHECKS}/{INVENTORY}")
_MARK = f"{CHECKS}/{INVENTORY}"

Record = dict[str, Any]


def files_of(name: str) -> dict[str, str]:
    """Return the files of one scan. Its record comes first, because it vouches for the rest."""
    return {
        "transform": name + RECORD_ENDING,
        "scan": f"{name}.nii.gz",
        "mask": f"{CHECKS}/masks/{name}.nii.gz",
        "raw_mask": f"{CHECKS}/raw-masks/{name}.nii.gz",
        "picture": f"{CHECKS}/pictures/{name}.png",
    }


def without_ending(path: str | Path) -> str:
    return re.sub(r"(\.nii(\.gz)?|\.transform\.json)$", "", str(path), flags=re.IGNORECASE)


def record_beside(scan: Path) -> Path:
    return Path(without_ending(scan) + RECORD_ENDING)


def read_record(path: Path) -> Record:
    with explained(f"{path} cannot be read as the transform of a prepared scan", "Run `elsewise mri prepare` again."):
        record: Record = json.loads(path.read_bytes())
        if missing := {"format", "source", "sha256", "settings", "raw", "prepared", "to_mni"} - set(record):
            raise KeyError(min(missing))
    return record


@dataclass(frozen=True)
class PreparedFolder:
    """It is filled scan by scan and run by run, so its inventory lists each file before that is written."""

    path: Path

    def check(self, names: list[str], inputs: list[Path], overwrite: bool) -> None:
        """Refuse a folder in which we would replace what is not ours."""
        if inside := [path for path in inputs if path.resolve().is_relative_to(self.path.resolve())]:
            raise InputError(f"The input {inside[0]} lies in the output {self.path}. Choose another folder.")
        if clashing := [name for name in names if name.casefold().startswith(f"{CHECKS}/")]:
            raise InputError(f"The scan {clashing[0]} would lie among our own files. Rename its folder.")
        clear_leftovers(self.path)
        ours = self._inventory()
        if _MARK not in ours:
            check_folder(self.path, overwrite)
        check_file(self.path / INVENTORY, overwrite=True)
        if taken := [file for file in _all_files(names) if file not in ours and (self.path / file).exists()]:
            raise InputError(
                f"{self.path} holds other files ({listing(taken, 3)}), which are never overwritten. Move them, or "
                "choose another folder."
            )

    def names(self) -> list[str]:
        """Return the scans that earlier runs wrote, wholly or in part."""
        planned = (file.removesuffix(RECORD_ENDING) for file in self._inventory() if file.endswith(RECORD_ENDING))
        return sorted(name for name in planned if any((self.path / file).exists() for file in files_of(name).values()))

    def record(self, name: str) -> Record | None:
        """Return a scan's record, if all its files are there."""
        try:
            whole = all((self.path / file).is_file() for file in files_of(name).values())
            return read_record(self.path / files_of(name)["transform"]) if whole else None
        except InputError:
            return None

    def claim(self, names: list[str], kept: Collection[str]) -> None:
        """Remove all of ours but the scans that are `kept`, so that old and new never mix, and list what will come."""
        keep = {file for name in kept for file in files_of(name).values()}
        # The manifest and the report stay true as long as no scan that they list goes.
        recorded = [name for name in self.names() if (self.path / files_of(name)["transform"]).exists()]
        outdated = self._inventory() - keep - ({_MARK} if set(recorded) - set(kept) else set(SHARED_FILES))
        # Only files that a walk finds, so that no entry in an inventory can lead out of the folder.
        found = list(self.path.rglob("*"))
        for path in sorted(found, key=lambda path: (path.name not in SHARED_FILES, RECORD_ENDING not in path.name)):
            if path.is_dir():
                clear_leftovers(path)
            elif path.relative_to(self.path).as_posix() in outdated:
                path.unlink(missing_ok=True)
        self.write(INVENTORY, as_json(sorted(_all_files(names))).encode())
        self.write(_MARK, b"[]")

    @property
    def aside(self) -> "PreparedFolder":
        """Where scans wait that will replace earlier ones, until all are made."""
        return PreparedFolder(self.path / ".replacing")

    def take_in(self, names: list[str], kept: Collection[str]) -> None:
        """Let the scans that wait aside take the place of all but those that are `kept`."""
        self.claim(names, kept)
        for name in names:
            if name not in kept and self.aside.record(name):
                for file in reversed(files_of(name).values()):
                    (self.path / file).parent.mkdir(parents=True, exist_ok=True)
                    (self.aside.path / file).replace(self.path / file)
        shutil.rmtree(self.aside.path)

    def write(self, file: str, content: bytes) -> None:
        write_file(self.path / file, content, overwrite=True)

    def _inventory(self) -> set[str]:
        inventory = self.path / INVENTORY
        with explained(f"{inventory} is damaged", "Choose a new or empty folder."):
            return set(json.loads(inventory.read_bytes())) if inventory.is_file() else set()


def _all_files(names: list[str]) -> list[str]:
    return [*SHARED_FILES, *(file for name in names for file in files_of(name).values())]
