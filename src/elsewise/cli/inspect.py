"""`elsewise inspect`."""

from typing import Annotated, Any

from typer import Argument, Option

from elsewise.cli.importing import lasting
from elsewise.cli.options import IMAGES_HELP, Channels, Columns, ModelOptions, Network, Outcome, command, numbers
from elsewise.core.errors import dimensions, listing

SECONDS_OF_SURVEY = 30.0


@command
def inspect(
    network: Network,
    images: Annotated[str | None, Argument(metavar="[IMAGES]", help=IMAGES_HELP)] = None,
    *,
    model: ModelOptions,
    shape: Annotated[str | None, Option(help="Without images, one input's shape: 3x224x224.")] = None,
    channels: Channels = None,
    context: Columns = None,
) -> Outcome:
    """Show how a network's outputs are read, where its features are, and what it makes of some images."""
    import time

    import numpy as np

    with lasting():
        from elsewise.cli.loading import classifier_for
        from elsewise.core.progress import Progress
        from elsewise.files.further import read_context
        from elsewise.files.images import PictureFormat, open_images
        from elsewise.files.stand_ins import stand_in_images
        from elsewise.nets.examination import examined
        from elsewise.nets.freezing import private_state
        from elsewise.nets.network import anatomy_summary
        from elsewise.nets.survey import summarise_survey, survey_text, take_survey

    classifier = classifier_for(network, model)
    with private_state():
        if images is None:
            source = stand_in_images(classifier, numbers(shape, "--shape", int) if shape else None, model.sides)
        else:
            source = open_images(images, classifier, PictureFormat.of(model.sides, channels))
        further = read_context(context, source)
        with examined(classifier, source, further, model.device) as running:
            summary: dict[str, Any] = {"kind": "network", **anatomy_summary(running.anatomy)}
            summary["device"] = str(running.device)
            summary["parameters"] = sum(weight.numel() for weight in classifier.net.parameters())
            text = _text(summary, guessed=images is None and not (shape or model.size or classifier.load))
            if images is not None:
                rows, end = (np.random.default_rng(0).permutation(len(source)), time.monotonic() + SECONDS_OF_SURVEY)
                survey = take_survey(running, source, further, rows, Progress(), lambda _: time.monotonic() > end)
                summary["survey"] = summarise_survey(survey, source, running.anatomy.classes)
                text += "\n" + survey_text(summary["survey"])
    return Outcome(summary, text)


def _text(summary: dict[str, Any], guessed: bool) -> str:
    remark = " (the first usual shape that it takes; give images or --shape for yours)" if guessed else ""
    lines = [
        f"Input    {dimensions(summary['shape'])}{remark}",
        f"Outputs  {summary['outputs']}",
        f"Classes  {listing(summary['classes'], 10)}",
        f"Weights  {summary['parameters']:,}, on {summary['device']}",
        "Taps" if summary["taps"] else "Taps     none; the fast recipe works from the image alone",
    ]
    for tap in summary["taps"]:
        call = f" (call {tap['call'] + 1})" if tap["call"] else ""
        features = f"{tap['channels']:>5} channels on {dimensions(tap['grid']):<9}"
        lines.append(f"  {features} at layer {tap['module']}{call}, {tap['arrangement']}")
    return "\n".join(lines)
