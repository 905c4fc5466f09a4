"""The way back: from the space of prepared scans to a raw scan's own grid."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from elsewise.core.errors import InputError, dimensions
from elsewise.core.progress import Progress
from elsewise.core.storage import check_folder, new_folder, write_file
from elsewise.files.grids import Grid, spacing_of
from elsewise.files.scans import Scan, read_scan, scan_bytes
from elsewise.mri.owners import Owners, is_same, maps_in
from elsewise.mri.records import RECORD_ENDING, read_record, record_beside, without_ending
from elsewise.mri.resampling import corners, placed, resampled


def restore_map(
    map: Any, scan: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, *, overwrite: bool = False
) -> Scan:
    """Return a map's `.values` and `.affine` on the grid of the raw scan that `scan` was prepared from.

    Args:
        map: One row of an answer, such as `answer[0]`; a NIfTI file; or an array in the prepared scan's own order.
        scan: The prepared scan, or its transform.
        out: A .nii.gz file to write the result to.
    """
    if out is not None and not os.fspath(out).lower().endswith(".nii.gz"):
        raise InputError(f"{out} does not end in .nii.gz. Give such a name.")
    record = read_record(beside := record_beside(Path(scan)))
    grid, raw = Grid.from_stored(record["prepared"]), Grid.from_stored(record["raw"])
    if isinstance(map, str | os.PathLike):
        given = _checked(read_scan(map), grid, str(map))
    elif hasattr(map, "affines"):
        prepared = beside.with_name(beside.name.removesuffix(RECORD_ENDING) + ".nii.gz")
        given = _checked(_from_answer(map, prepared), grid, "The answer")
    else:
        given = _from_array(map, grid)
    restored = resampled(placed(given, np.linalg.inv(record["to_mni"])), raw)
    if out is not None:
        write_file(Path(out), scan_bytes(restored.values, raw.affine, like=record["source"]), overwrite)
    return restored


def restore_all(maps: Path, owners: Owners, out: Path, overwrite: bool) -> list[dict[str, str]]:
    """Restore a file, or the maps in a folder, into the folder `out`. Return an entry for each."""
    check_folder(out, overwrite, [maps, owners.folder])
    scans = {file: owners.of(file) for file in maps_in(maps)}  # Every refusal comes before the long work.
    entries = []
    with new_folder(out, overwrite) as draft, Progress().task("Restoring") as show:
        for file, scan in scans.items():
            name = without_ending(file.relative_to(maps if maps.is_dir() else maps.parent)) + ".nii.gz"
            entries.append(restore_one(file, scan, draft / name, overwrite=False) | {"restored": str(out / name)})
            show(len(entries) / len(scans), name)
    return entries


def restore_one(file: Path, scan: Path, out: Path, overwrite: bool) -> dict[str, str]:
    raw = read_record(record_beside(scan))["source"]
    if out.resolve() in (file.resolve(), scan.resolve(), Path(raw).resolve()):
        raise InputError(f"The output {out} would replace an input. Choose another name.")
    restore_map(file, scan, out, overwrite=overwrite)
    return {"map": str(file), "scan": str(scan), "raw": raw, "restored": str(out)}


def _from_answer(answer: Any, scan: Path) -> Scan:
    """An answer knows its affine and its input, so its map is neither mirrored nor laid on another person."""
    if len(answer) != 1 or answer.affines is None or answer.maps.squeeze().ndim != 3:
        raise InputError("Give one row of an answer about NIfTI scans with one channel, such as answer[0].")
    map, seen = (
        Scan(part.squeeze().float().numpy(), answer.affines[0].numpy()) for part in (answer.maps, answer.inputs)
    )
    if not is_same(read_scan(scan), seen):
        raise InputError(
            f"The answer is about {answer.names[0]}, which is not {scan} as that is now. Name the scan that was "
            "explained. If your loader changes the scans, save the results and restore the map's file."
        )
    return map


def _checked(given: Scan, grid: Grid, what: str) -> Scan:
    # A loader may have reordered, cropped or resized the prepared scan. Anything else is in some other space.
    steps = np.linalg.inv(grid.affine) @ given.affine
    same_voxels = np.allclose(steps, np.rint(steps), atol=1e-3) and np.allclose(spacing_of(steps), 1, atol=1e-3)
    ours, theirs = (np.sort(corners(each), 0) for each in (grid, given.grid))
    if not same_voxels and not np.allclose(ours, theirs, rtol=0, atol=max(spacing_of(grid.affine))):
        raise InputError(
            f"{what} is not on the grid of the prepared scans: {given.grid.difference_from(grid)}. "
            "Give a map that was made from them."
        )
    return given


def _from_array(map: Any, grid: Grid) -> Scan:
    values = np.asarray(map.detach().cpu().float() if hasattr(map, "detach") else map, np.float32)
    if values.squeeze().shape != grid.shape:
        raise InputError(
            f"The map is {dimensions(values.shape)}, and the prepared scan is {dimensions(grid.shape)}. Give one map."
        )
    return Scan(values.squeeze(), grid.affine)
