"""`elsewise concepts`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from elsewise.cli.importing import lasting
from elsewise.cli.options import (
    TO,
    Channels,
    Columns,
    ImageSource,
    ModelOptions,
    Network,
    Outcome,
    Overwrite,
    Seed,
    command,
)
from elsewise.core.classes import Classes
from elsewise.core.errors import InputError
from elsewise.core.storage import check_folder, new_folder

MOST_LINES = 20
_TARGET_HELP = (
    "A class, or repeat it for several, or `all`; each is scored on all the images. With `labels`, each image counts "
    "for its own label. The default is its predicted class."
)
Repeated = list[str] | None


@command
def concepts(
    network: Network,
    images: ImageSource,
    *,
    model: ModelOptions,
    out: Annotated[Path, Option(help="The folder for the report and the tables.")],
    concepts: Annotated[Path | None, Option(help="A folder with a subfolder of examples for each concept.")] = None,
    concept: Annotated[Repeated, Option(help="One concept, as striped=stripes/. Repeat it for more.")] = None,
    random: Annotated[str | None, Option(help="Varied images. The default is the subfolder `random`.")] = None,
    against: Annotated[Repeated, Option(help="A concept's own counter-examples, as striped=plain/.")] = None,
    relative: Annotated[bool, Option("--relative", help="Test each concept against the others instead.")] = False,
    target: Annotated[Repeated, Option(*TO, help=_TARGET_HELP)] = None,
    alpha: Annotated[float, Option(help="The chance of any false finding in the whole table.")] = 0.05,
    method: Annotated[str | None, Option(help="Vectors from `means` (the default), or a linear `classifier`.")] = None,
    pooling: Annotated[str | None, Option(help="How layers are pooled: auto (the default), none or global.")] = None,
    save: Annotated[Path | None, Option(help="Keep the fitted concepts in this folder, for --using.")] = None,
    using: Annotated[Path | None, Option(help="Concepts that --save kept, in place of fitting.")] = None,
    channels: Channels = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    context: Columns = None,
) -> Outcome:
    """Does the network rely on a concept? Learn concepts from examples, and test them at several layers."""
    if using and any([concepts, concept, random, against, method, pooling, save, channels, seed, model.layers]):
        raise InputError(
            "--using opens fitted concepts. Leave out the options of a fit, such as --concepts or --layers."
        )
    if not (using or concepts or concept):
        raise InputError("No concepts were named. Give --concepts FOLDER, --concept NAME=IMAGES, or --using SAVED.")
    if relative and (random or against):
        raise InputError("--relative tests the concepts against one another. Leave out --random and --against.")
    named, counters = _by_name(concept, "--concept"), _by_name(against, "--against")
    if save and (save.resolve().is_relative_to(out.resolve()) or out.resolve().is_relative_to(save.resolve())):
        raise InputError("--save and --out are written apart. Name two folders, neither inside the other.")
    for folder in filter(None, [out, save]):
        check_folder(
            folder, overwrite, [images, model.weights, concepts, random, using, *named.values(), *counters.values()]
        )

    with lasting():
        from elsewise.cli.loading import classifier_as_fitted, classifier_for
        from elsewise.concepts.explainer import TCAV, check_alpha, load
        from elsewise.concepts.fitted import load_fitted
        from elsewise.concepts.sets import in_folder
        from elsewise.files.images import PictureFormat, open_images
        from elsewise.report.concept_pages import write_results

    check_alpha(alpha)
    if using:
        tcav = load(using, classifier_as_fitted(network, model, load_fitted(using)), device=model.device)
        tcav = tcav.compared() if relative else tcav
    else:
        found, usual = in_folder(concepts, random, [images, *counters.values()]) if concepts else ({}, random)
        if twice := set(found) & set(named):
            raise InputError(f"--concepts and --concept both name {min(twice)!r}. Rename one.")
        classifier = classifier_for(network, model)
        chosen: dict[str, Any] = {name: value for name, value in (("method", method), ("pooling", pooling)) if value}
        tcav = TCAV(classifier, device=model.device, **chosen)
        # The fit may take minutes, so whatever can be seen to be wrong with the question is named before it.
        open_images(images, classifier, PictureFormat.of(model.sides, channels))
        if classifier.label is None and len(names := classifier.output_names or ()) > 1:
            for each in set(target or ()) - {"all", "labels"}:
                Classes(names).find(each)
        tcav.fit(
            found | named, None if relative else usual, against=counters,
            seed=seed, context=context, size=model.sides, channels=channels,
        )  # fmt: skip
        if save:
            tcav.save(save, overwrite=overwrite)
    asked = None if not target else target[0] if len(target) == 1 else set(target)
    answer = tcav.explain(images, asked, alpha=alpha, context=context, size=model.sides)
    with new_folder(out, overwrite) as draft:
        summary = write_results(answer, draft)
    return Outcome(summary, "\n".join([*_lines(summary), f"Open {out / 'report.html'}"]))


def _by_name(entries: Repeated, option: str) -> dict[str, str]:
    """Read `name=images`. A path alone gives its own name."""
    named = {}
    for entry in entries or ():
        name, _, source = entry.partition("=")
        if not source or Path(entry).exists():
            name, source = Path(entry).resolve().stem, entry
        if name in named:
            raise InputError(f"{option} names {name!r} twice. Give each its own name, as in striped=stripes/.")
        named[name] = source
    return named


def _lines(summary: dict[str, Any]) -> Iterator[str]:
    findings, against = summary["findings"], {each["name"]: each["against"] for each in summary["concepts"]}
    for each in findings[:MOST_LINES]:
        where = (
            f"significant at {each['layers']} of {len(summary['layers'])} layers"
            if each["layers"]
            else "not significant"
        )
        yield (
            f"{each['concept']} (against {against[each['concept']]}), for class {each['class_name']}: {where}; "
            f"effect {each['effect']:+.3g} and score {each['score']:.2f} at layer {each['layer']}"
            + (", but the other way at another layer" if each["mixed"] else "")
        )
    if len(findings) > MOST_LINES:
        yield f"{len(findings) - MOST_LINES:,} more are in scores.csv."
