"""`elsewise attribute`."""

import math
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from elsewise.attribution.settings import CURVE_IMAGES, METHODS, Settings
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
    names,
    numbers,
)
from elsewise.core.errors import InputError, explained
from elsewise.core.storage import check_folder, new_folder

_METHOD_HELP = f"One of {', '.join(METHODS)}; several with commas between them; or `all`."


@command
def attribute(
    network: Network,
    images: ImageSource,
    *,
    model: ModelOptions,
    out: Annotated[Path, Option(help="The folder for the report and the maps.")],
    method: Annotated[str, Option(help=_METHOD_HELP)] = "integrated_gradients",
    target: Annotated[str | None, Option(*TO, help="A class. The default is the predicted one.")] = None,
    baseline: Annotated[str, Option(help="What stands for absent: a number, or a .npy or NIfTI file.")] = "0",
    steps: Annotated[int | None, Option(help="integrated_gradients: use captum's rule with so many points.")] = None,
    samples: Annotated[int | None, Option(help="smoothgrad, lime, shap: the versions of each image to try.")] = None,
    noise: Annotated[float | None, Option(help="smoothgrad: the noise, as a share of an image's range.")] = None,
    signed: Annotated[bool, Option("--signed", help="saliency, smoothgrad, grad_cam: keep negative values.")] = False,
    window: Annotated[str | None, Option(help="occlusion: the side of what is hidden, or sides as in 8x16.")] = None,
    stride: Annotated[str | None, Option(help="occlusion: how far the window moves.")] = None,
    regions: Annotated[str | None, Option(help="lime, shap: cells along an axis, or a .npy or NIfTI file.")] = None,
    channels: Channels = None,
    curves: Annotated[int, Option(min=0, help="How many images the curves are traced for.")] = CURVE_IMAGES,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    context: Columns = None,
) -> Outcome:
    """Which inputs mattered? Draw attribution maps, and compare methods."""
    methods = list(METHODS) if method == "all" else list(dict.fromkeys(names(method) or [method]))
    settings = Settings(
        seed, steps, samples, noise, signed or None, None, _sides(window, "--window"), _sides(stride, "--stride"),
        _array(regions, "--regions") if _is_file(regions) else _sides(regions, "--regions"),
    )  # fmt: skip
    settings.check(methods)
    absent = _array(baseline, "--baseline") if _is_file(baseline) else _number(baseline)
    check_folder(out, overwrite, [images, model.weights, *filter(_is_file, [baseline, regions])])

    with lasting():
        from elsewise.attribution.explainer import Attribution
        from elsewise.cli.loading import classifier_for
        from elsewise.core.progress import Progress
        from elsewise.files.images import PictureFormat, open_images
        from elsewise.files.spool import spooled
        from elsewise.report.attribution_pages import Comparison, write_maps
        from elsewise.report.rendering import write_summary_and_page

    classifier = classifier_for(network, model)
    source = open_images(images, classifier, PictureFormat.of(model.sides, channels))
    source = spooled(source)
    source.extremes()  # A bad image is named before any long work.
    streams = {}
    for name in methods:
        own = {setting: value for setting, value in settings.chosen.items() if setting in METHODS[name]}
        streams[name] = Attribution(classifier, name, seed=seed, device=model.device, **own).stream(
            source, target, absent, context
        )
    comparison, rows = Comparison(curves), []
    with new_folder(out, overwrite) as draft, Progress().task("Explaining") as show:
        started, refused = _started(streams)
        for answers in zip(*started):
            comparison.add(answers)
            rows += write_maps(answers, draft, several_each=len(methods) > 1)
            show(comparison.count / len(source), "")
        summary = comparison.summary() | {"refused": refused, "answers": rows}
        write_summary_and_page(draft, summary, comparison.page(summary))
    return Outcome(summary, "\n".join([*_lines(summary), f"Open {out / 'report.html'}"]))


def _started(streams: dict[str, Iterator[Any]]) -> tuple[list[Iterator[Any]], dict[str, str]]:
    """Return the streams of the methods that suit the network, and why the others do not."""
    from elsewise.attribution.audit import Refusal

    started: list[Iterator[Any]] = []
    refused = {}
    for name, stream in streams.items():
        try:
            started.append(chain([next(stream)], stream))
        except Refusal as refusal:
            refused[name] = str(refusal)
    if not started:
        raise InputError(next(iter(refused.values())))
    return started, refused


def _lines(summary: dict[str, Any]) -> Iterator[str]:
    for name, reason in summary["refused"].items():
        yield f"{name} is left out. {reason}"
    for entry in summary["methods"]:
        parts = [f"{summary['count']:,} maps"]
        for curve in ("deletion", "insertion"):
            if entry["curves"] and (area := entry["curves"][f"{curve}_area"]) is not None:
                parts.append(f"{curve} area {area:.2f}")
        if entry["relative_gap"] is not None:
            parts.append(f"gap {entry['relative_gap']:.2%}")
        yield f"{entry['method']}: {', '.join(parts)}"
        yield from (f"  For {count:,} of them, the map {doubt}." for doubt, count in entry["doubts"].items())


def _is_file(text: str | None) -> bool:
    return text is not None and text.lower().endswith((".npy", ".nii", ".nii.gz"))


def _array(path: Any, option: str) -> Any:
    import numpy as np

    if not path.lower().endswith(".npy"):
        return Path(path)  # A scan is read once the images' grid is known.
    with explained(f"{option} {path} cannot be read", "Give a file that numpy.save wrote."):
        return np.load(Path(path).expanduser())


def _sides(text: str | None, option: str) -> list[int] | None:
    return None if text is None else numbers(text, option, int)


def _number(text: str) -> float:
    with explained(f"--baseline is {text!r}", "Give a finite number, or a .npy file of one image."):
        if not math.isfinite(number := float(text)):
            raise ValueError("it is not finite")
    return number
