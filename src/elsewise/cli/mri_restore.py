"""`elsewise mri restore`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from elsewise.cli.options import Outcome, Overwrite, command
from elsewise.core.errors import InputError


@command
def restore(
    maps: Annotated[Path, Argument(metavar="MAPS", help="The folder that `maps explain` wrote, or one NIfTI map.")],
    *,
    prepared: Annotated[Path, Option(help="The folder that `mri prepare` wrote.")],
    out: Annotated[Path, Option(help="A folder, or for one map a .nii.gz file.")],
    scan: Annotated[str | None, Option(help="The name of the prepared scan, if the map is not named after it.")] = None,
    overwrite: Overwrite = False,
) -> Outcome:
    """Take maps of prepared scans back to the raw scans' own grids."""
    from elsewise.files.scans import is_scan
    from elsewise.mri.owners import Owners, maps_in
    from elsewise.mri.restoring import restore_all, restore_one

    owners = Owners(prepared, scan)
    if not is_scan(out):
        entries = restore_all(maps, owners, out, overwrite)
    elif maps.is_dir():
        raise InputError(f"{maps} is a folder, and {out} names one file. Give --out a folder.")
    elif out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another name, or replace it with --overwrite.")
    else:
        entries = [restore_one(file, owners.of(file), out, overwrite) for file in maps_in(maps)]
    return Outcome({"kind": "restoration", "maps": entries}, f"{len(entries):,} restored to the raw grid, in {out}")
