"""`elsewise mri train`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from elsewise.cli.mri_split import Column, Longitudinal, Manifest, Stages, split_text
from elsewise.cli.options import Device, Outcome, Overwrite, Seed, command, names
from elsewise.core.storage import check_folder


@command
def train(
    manifest: Manifest,
    *,
    out: Annotated[Path, Option(help="The folder for the classifier, its scores and its split.")],
    epochs: Annotated[int, Option(min=1, help="Each draws as many scans as there are for training.")] = 30,
    batch: Annotated[int, Option(min=2, help="The scans in one step.")] = 8,
    rate: Annotated[float, Option(help="The highest learning rate.")] = 3e-4,
    longitudinal: Longitudinal = None,
    classes: Stages = None,
    column: Column = None,
    seed: Seed = 0,
    device: Device = None,
    overwrite: Overwrite = False,
) -> Outcome:
    """Train the paper's classifier, SonoNet-16, on prepared scans that are split by subject."""
    check_folder(out, overwrite, [manifest])

    from elsewise.core.progress import Progress
    from elsewise.datasets.scan_training import FACTORY, WEIGHTS, Schedule, train_sononet
    from elsewise.mri.splits import check_complete, split_manifest

    schedule = Schedule(epochs, batch, rate, seed)
    split = split_manifest(manifest, seed=seed, longitudinal=longitudinal, classes=names(classes or ""), column=column)
    check_complete(split, manifest)
    Progress().say(split_text(split.summary()))
    summary = train_sononet(split, out, schedule, Progress(), device, overwrite)
    test = summary["test"]
    use = shlex.join([f"{out / FACTORY}:build", str(out / "train.csv"), "--weights", str(out / WEIGHTS)])
    lines = [
        f"Kept epoch {summary['kept_epoch']} of {epochs}. On {test['scans']:,} scans of test subjects its accuracy is "
        f"{test['accuracy']:.1%}, or {test['balanced_accuracy']:.1%} with the classes weighted alike.",
        *summary["doubts"],
        f"Fit maps with: elsewise maps fit {use} --out stages.maps",
    ]
    return Outcome(summary, "\n".join(lines))
