"""`elsewise swap`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from elsewise.cli.importing import lasting
from elsewise.cli.options import TO, Channels, Columns, ImageSource, ModelOptions, Network, Outcome, Overwrite, command
from elsewise.core.storage import check_folder, new_folder
from elsewise.swaps.settings import CHOSEN, SECONDS, Settings

_DISTRACTORS_HELP = "A folder to choose from; one image for all; or a manifest or array with one for each image."
_CHOOSE_HELP = f"How many distractors to choose for each image. The default for a folder is {CHOSEN}."


@command
def swap(
    network: Network,
    images: ImageSource,
    distractors: Annotated[str, Argument(metavar="DISTRACTORS", help=_DISTRACTORS_HELP)],
    *,
    model: ModelOptions,
    out: Annotated[Path, Option(help="The folder for the report and the composites.")],
    target: Annotated[str | None, Option(*TO, help="A class. The default is the distractors'.")] = None,
    choose: Annotated[int | None, Option(min=1, help=_CHOOSE_HELP)] = None,
    search: Annotated[str, Option(help="greedy; or fewest, for a linear head.")] = "greedy",
    match: Annotated[
        str | None, Option(help="Swap like parts, as this model sees them: facebook/dinov2-small.")
    ] = None,
    max_edits: Annotated[int | None, Option(min=1, help="The most edits for one image.")] = None,
    seconds: Annotated[float, Option(help="The time limit of one image's search.")] = SECONDS,
    exhaustive: Annotated[bool, Option("--exhaustive", help="Try every edit, even where that is slow.")] = False,
    channels: Channels = None,
    overwrite: Overwrite = False,
    context: Columns = None,
) -> Outcome:
    """Which regions of another image would flip this one?"""
    settings = Settings(search, match, max_edits, seconds, exhaustive)
    check_folder(out, overwrite, [images, distractors, model.weights])

    with lasting():
        from elsewise.cli.loading import classifier_for
        from elsewise.files.images import PictureFormat, open_images
        from elsewise.report.rendering import write_summary_and_page
        from elsewise.report.swap_pages import SwapTally
        from elsewise.swaps.explainer import FeatureSwap

    classifier, format = classifier_for(network, model), PictureFormat.of(model.sides, channels)
    source, tally = open_images(images, classifier, format), SwapTally()
    explainer = FeatureSwap(classifier, **vars(settings), device=model.device)
    with new_folder(out, overwrite) as draft:
        for answer in explainer.stream(source, distractors, target, choose, context, format):
            tally.add(answer, draft)
        write_summary_and_page(draft, summary := tally.summary(), tally.page(summary))
    return Outcome(summary, "\n".join([*_lines(summary), f"Open {out / 'report.html'}"]))


def _lines(summary: dict[str, Any]) -> Iterator[str]:
    yield ", ".join(f"{count:,} {status}" for status, count in summary["status"].items())
    if summary["flipped"]:
        pasted = f"{summary['picture_flips']:,} of {summary['flipped']:,}"
        yield f"{summary['mean_edits']:.1f} edits on average. The pasted picture flips too for {pasted}."
    notes = Counter(row["note"] for row in summary["answers"] if row["note"])
    yield from (f"  For {count:,}: {note}" for note, count in notes.most_common(3))
