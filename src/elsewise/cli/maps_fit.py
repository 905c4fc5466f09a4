"""`elsewise maps fit`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from elsewise.cli.importing import lasting
from elsewise.cli.options import (
    Channels,
    Columns,
    ImageSource,
    ModelOptions,
    Network,
    Outcome,
    Overwrite,
    Seed,
    command,
    names,
)
from elsewise.core.storage import check_folder


@command
def fit(
    network: Network,
    images: ImageSource,
    *,
    model: ModelOptions,
    out: Annotated[Path, Option(help="The folder to save the explainer in.")],
    minutes: Annotated[float | None, Option(help="The time to fill. [default: 5]")] = None,
    steps: Annotated[int | None, Option(help="A number of steps instead, which repeats exactly.")] = None,
    seed: Seed = 0,
    targets: Annotated[str | None, Option(help="The classes to fit towards: cat,dog. [default: all held]")] = None,
    recipe: Annotated[str, Option(help="fast, paper, paper-shapes or paper-adni.")] = "fast",
    without: Annotated[str, Option(help="Loss terms to switch off: cycle,l1.", show_default=False)] = "",
    channels: Channels = None,
    overwrite: Overwrite = False,
    context: Columns = None,
) -> Outcome:
    """Learn to turn images into other classes. If it is stopped, the same command resumes it."""
    check_folder(out, overwrite, [images, model.weights])

    with lasting():
        from elsewise.cli.loading import classifier_for
        from elsewise.maps.explainer import CounterfactualMaps
        from elsewise.maps.recipes import find_recipe
        from elsewise.report.summaries import explainer_summary

    chosen = find_recipe(recipe).without(*names(without))
    maps = CounterfactualMaps(classifier_for(network, model), chosen, model.device)
    checkpoint = Path(f"{out.resolve()}.checkpoint")
    try:
        maps.fit(
            images,
            minutes=minutes,
            steps=steps,
            seed=seed,
            targets=names(targets) if targets else None,
            context=context,
            size=model.sides,
            channels=channels,
            checkpoint=checkpoint,
        )
    except (KeyboardInterrupt, SystemExit):
        if maps.leads and checkpoint.exists():
            print("Stopped. Run the same command to resume.", file=sys.stderr)
        raise
    if not maps.leads:
        raise Exit
    maps.save(out, overwrite=overwrite)
    checkpoint.unlink(missing_ok=True)
    record, exam = maps.fitted.record, maps.fitted.record["held_out"]
    work = f"on {record['measured']:,} aligned scans in" if record["measured"] else f"in {record['steps']:,} steps and"
    text = (
        f"Fitted {len(maps.targets)} classes {work} {record['seconds']:.0f} s; "
        f"{exam['validity']:.1%} of {exam['images']:,} held-out maps are valid. Saved in {out}."
    )
    return Outcome({"kind": "fit"} | explainer_summary(maps), text)
