"""Which prepared scan a map was made from. A map on another person's head would look quite plausible."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from elsewise.core.errors import InputError, listing
from elsewise.files.scans import Scan, is_scan, read_scan
from elsewise.mri.records import RECORD_ENDING, without_ending
from elsewise.mri.resampling import resampled

# The correlation of a prepared scan with the input of its answer. It lets a loader shift and scale the values.
SAME_SCAN = 0.9995
_ANSWER_KINDS = ("maps", "decisive", "counterfactuals", "paths")


def maps_in(source: Path) -> list[Path]:
    """Return a file itself; a results folder's maps, decisive parts and paths; or any other folder's NIfTI files."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Name a NIfTI map, or the folder that `maps explain` wrote.")
    patterns = ("maps/**/*", "decisive/**/*", "paths/**/map-*") if _is_results(source) else ("**/*",)
    found = sorted(path for pattern in patterns for path in source.glob(pattern)) if source.is_dir() else [source]
    if not (maps := [path for path in found if is_scan(path) and not path.name.startswith(".")]):
        raise InputError(f"{source} holds no NIfTI maps. Name one, or the folder that `maps explain` wrote for scans.")
    return maps


class Owners:
    """The scans of a prepared folder. Every map belongs to the `chosen` one, if there is one."""

    def __init__(self, folder: Path, chosen: str | None = None) -> None:
        self.folder, self.chosen = folder, chosen
        self._names: dict[str, list[Path]] = defaultdict(list)
        for record in sorted(folder.rglob(f"*{RECORD_ENDING}")):
            name = Path(record.relative_to(folder).as_posix().removesuffix(RECORD_ENDING))
            self._names[name.name].append(name)
        if not self._names:
            raise InputError(f"{folder} holds no transforms. Name the folder that `elsewise mri prepare` wrote.")

    def of(self, map: Path) -> Path:
        """Return the scan that has the map's name. Where the answer's input is known, it must be that too."""
        name, seen = (Path(without_ending(self.chosen)), None) if self.chosen else _name_and_input(map)
        named = self._names.get(name.name, [])
        best = [each for each in named if _shared(each, name) == max(_shared(other, name) for other in named)]
        scans = [self.folder / f"{each}.nii.gz" for each in best]
        if not scans:
            raise InputError(
                f"{self.folder} has no scan called {name.name!r}, for {map}. Say whose it is with --scan NAME."
            )
        if seen and not (scans := [scan for scan in scans if is_same(read_scan(scan), seen)]):
            raise InputError(
                f"{map} was not made from {listing(best, 3)} as that is now in {self.folder}. Name the folder that was "
                "explained. If your loader changes the scans, restore one map at a time with --scan NAME."
            )
        if len(scans) > 1:
            raise InputError(f"{map} could belong to {listing(best, 3)}. Say which with --scan NAME.")
        return scans[0]


def _name_and_input(map: Path) -> tuple[Path, Scan | None]:
    """Return the name of a map's scan and, in a results folder, that scan as the counterfactual less the map."""
    map = map.absolute()
    name, pair = Path(without_ending(map)), []
    kind = next((above for above in map.parents if above.name in _ANSWER_KINDS and _is_results(above.parent)), None)
    if kind and kind.name == "paths":
        name, frame = map.parent.relative_to(kind), map.name.rpartition("-")[2]
        pair = [map.with_name(f"{role}-{frame}") for role in ("counterfactual", "map")]
    elif kind:
        name = name.relative_to(kind)
        pair = [kind.with_name(role) / map.relative_to(kind) for role in ("counterfactuals", "maps")]
    name = Path(re.sub(r"(\.to-\d+)?(\.row-\d+)?$", "", name.as_posix()))
    if not pair or not all(path.is_file() for path in pair):
        return name, None
    counterfactual, whole = (read_scan(path) for path in pair)
    return name, Scan(counterfactual.values - whole.values, whole.affine)


def _is_results(folder: Path) -> bool:
    return (folder / "summary.json").is_file()


def _shared(first: Path, second: Path) -> int:
    """Return how many parts two names have in common at their ends."""
    same = [one == other for one, other in zip(first.parts[::-1], second.parts[::-1])]
    return [*same, False].index(False)


def is_same(scan: Scan, seen: Scan) -> bool:
    return bool(np.corrcoef(resampled(scan, seen.grid).values.ravel(), seen.values.ravel())[0, 1] > SAME_SCAN)
