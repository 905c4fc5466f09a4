"""`elsewise mri prepare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from elsewise.cli.importing import lasting
from elsewise.cli.options import Outcome, command
from elsewise.core.errors import InputError

MOST_NAMED = 20


@command
def prepare(
    scans: Annotated[
        Path, Argument(metavar="SCANS", help="A folder, a BIDS tree, a CSV with a path column, or a file.")
    ],
    *,
    out: Annotated[Path, Option(help="The folder for the prepared scans. A second run does only what is left.")],
    spacing: Annotated[float, Option(help="The side of a prepared voxel in mm. 2 gives 96×114×96.")] = 2.0,
    extractor: Annotated[str, Option(help="builtin, hd-bet, or auto: HD-BET if it is installed.")] = "auto",
    stripped: Annotated[bool, Option("--stripped", help="The scans hold the brain alone. Usually detected.")] = False,
    registered: Annotated[bool, Option("--registered", help="The scans lie on MNI152: do not move them.")] = False,
    clip: Annotated[float, Option(help="The percentage of the brain to clip at either end.")] = 10.0,
    keep_bias: Annotated[bool, Option("--keep-bias", help="Leave the bias field in, as the paper does.")] = False,
    jobs: Annotated[int | None, Option(help="Scans at once; -1 takes every core. [default: that, up to 8]")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Remove prepared scans that are not from SCANS.")] = False,
) -> Outcome:
    """Strip, align and normalise T1-weighted scans, for classifiers trained on the result."""
    with lasting():
        from elsewise.report.preparation import prepare_scans

    summary = prepare_scans(
        scans,
        out,
        jobs=jobs,
        overwrite=overwrite,
        spacing=spacing,
        extractor=extractor,
        stripped=stripped,
        registered=registered,
        clip=clip,
        keep_bias=keep_bias,
    )
    troubles = [
        f"Failed: {row['error']}" if "error" in row else f"Doubtful: {row['source']}. {' '.join(row['doubts'])}"
        for row in summary["scans"][:MOST_NAMED]
        if row["status"] != "ok"
    ]
    if summary["status"]["failed"] == len(summary["scans"]):
        raise InputError("\n".join(["No scan could be prepared.", *troubles]))
    counts = ", ".join(f"{count:,} {status}" for status, count in reversed(summary["status"].items()))
    return Outcome(summary, "\n".join([*troubles, summary["suits"], f"{counts}. Open {out / 'report.html'}"]))
