"""`elsewise maps explain`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from elsewise.cli.importing import lasting
from elsewise.cli.options import (
    TO,
    Columns,
    ImageSource,
    ModelOptions,
    Network,
    Outcome,
    Overwrite,
    Using,
    command,
    names,
)
from elsewise.core.errors import InputError
from elsewise.core.storage import check_folder, new_folder


@command
def explain(
    network: Network,
    images: ImageSource,
    *,
    model: ModelOptions,
    using: Using,
    to: Annotated[str, Option(*TO, help="A class by name or number, `all`, or a mixture: cat=0.7,dog=0.3.")],
    out: Annotated[Path, Option(help="The folder for the report, the maps and the counterfactuals.")],
    within: Annotated[str | None, Option(help="Change only inside this mask, or each inside its own.")] = None,
    outside: Annotated[str | None, Option(help="Change only outside this mask.")] = None,
    decisive: Annotated[bool, Option(help="Find the part of each map that the network needs.")] = True,
    path: Annotated[
        int | None, Option(min=2, max=50, help="Also draw the path along --to CN,MCI,AD, in so many frames a leg.")
    ] = None,
    atlas: Annotated[Path | None, Option(help="A label image, for tables of the change in each region.")] = None,
    atlas_names: Annotated[Path | None, Option(help="The file that names the atlas's regions.")] = None,
    fitted_on: Annotated[str | None, Option(help="The fit's images, to refit on for the regions' intervals.")] = None,
    refits: Annotated[int | None, Option(min=5, max=200, help="How often to refit. The default is 20.")] = None,
    overwrite: Overwrite = False,
    context: Columns = None,
) -> Outcome:
    """Turn each image into a class, and check it on the network."""
    if within is not None and outside is not None:
        raise InputError("Both --within and --outside were given. Give one mask.")
    mask = within if outside is None else outside
    if atlas is None and (atlas_names or fitted_on or refits):
        raise InputError("--atlas-names, --fitted-on and --refits are for the tables of regions. Give --atlas too.")
    if refits and fitted_on is None:
        raise InputError("--refits needs the images of the fit. Name them with --fitted-on.")
    check_folder(out, overwrite, [images, model.weights, using, mask, atlas, atlas_names, fitted_on])

    with lasting():
        from elsewise.cli.loading import explainer_for
        from elsewise.core.progress import Progress
        from elsewise.report.results import write_parts, write_paths, write_report
        from elsewise.report.tally import Tally

    maps = explainer_for(network, model, using)
    *stops, target = [to] if maps.fitted.anatomy.classes.matches(to) else _stops(to, path is not None)
    for stop in [*stops, target]:  # An unknown class is named before any image is read.
        if len(maps.questions(stop, 1)) > 1 and path:
            raise InputError("A path cannot lead to every class. Name its classes in order, as in --to CN,MCI,AD.")
    tally = Tally(maps, decisive)
    sitting_down = maps.sitting(images, context, size=model.sides, within=mask, inverted=outside is not None)
    with sitting_down as sitting, new_folder(out, overwrite) as draft:
        questions = maps.questions(target, len(sitting.images))
        regions = None
        if atlas:
            from elsewise.report.regions_command import RegionsRun

            regions = RegionsRun(sitting, atlas, atlas_names, fitted_on, refits, context)
        with Progress().following("Explaining", sitting.answers(questions), len(questions)) as answers:
            parts = map(maps.decisive, answers) if decisive else answers
            summary = write_parts(parts, tally, draft, len(questions) > len(sitting.images), regions)
        if path:
            summary["paths"] = write_paths(sitting, [*stops, target], path, tally, draft)
        write_report(summary, tally, draft)
    counts = ", ".join(f"{count:,} {status}" for status, count in summary["status"].items())
    return Outcome(summary, "\n".join([*summary["fit"]["doubts"], f"{counts}. Open {out / 'report.html'}"]))


def _stops(text: str, is_path: bool) -> list[Any]:
    if "=" in text:
        return [_mixture(text)]
    if len(names(text)) > 1 and not is_path:
        raise InputError(f"--to is {text!r}, which is no class. For a path through several classes, add --path 5.")
    return names(text) or [text]


def _mixture(text: str) -> dict[str, Any]:
    try:
        return {name.strip(): float(share) for name, share in (part.rsplit("=", 1) for part in text.split(","))}
    except ValueError:
        raise InputError(f"--to is {text!r}. Write a mixture as cat=0.7,dog=0.3.") from None
