"""`elsewise mri split`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from elsewise.cli.options import Outcome, Overwrite, Seed, command, names
from elsewise.core.storage import check_folder, new_folder

Manifest = Annotated[Path, Argument(metavar="MANIFEST", help="A CSV with the columns path, subject and label.")]
Stages = Annotated[str | None, Option(help="The classes in order. [default: CN,MCI,AD, or alphabetical]")]
Column = Annotated[str | None, Option(help="The column that holds each scan's class. [default: label]")]
Longitudinal = Annotated[
    str | None,
    Option(
        help="Of the subjects with scans in every class, set apart all, none, a number, or table-s4. [default: all]"
    ),
]


@command
def split(
    manifest: Manifest,
    *,
    out: Annotated[Path, Option(help="The folder for a manifest of each side.")],
    longitudinal: Longitudinal = None,
    classes: Stages = None,
    column: Column = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> Outcome:
    """Split scans by subject, 8:1:1, or check the manifest's own split column."""
    check_folder(out, overwrite, [manifest])

    from elsewise.mri.splits import split_manifest
    from elsewise.mri.splits_manifest import write_manifests

    made = split_manifest(manifest, seed=seed, longitudinal=longitudinal, classes=names(classes or ""), column=column)
    with new_folder(out, overwrite) as draft:
        write_manifests(made.entries, draft)
    return Outcome({"kind": "split"} | made.summary(), f"{split_text(made.summary())}\nThe manifests are in {out}.")


def split_text(summary: dict[str, Any]) -> str:
    lines = ["The manifest's own split keeps every subject on one side."] if summary["split_by_manifest"] else []
    for side, counts in summary["sides"].items():
        scans = ", ".join(f"{count:,} {name}" for name, count in counts["scans"].items())
        lines.append(f"{side:<13}{counts['subjects']:>6,} subjects; scans: {scans}")
    return "\n".join(lines)
