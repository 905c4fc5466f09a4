"""`elsewise maps explain`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from elsewise.cli.options import ImageSource, ModelOptions, Network, Outcome, Overwrite, Using, command
from elsewise.core.errors import InputError
from elsewise.core.storage import check_folder, new_folder


@command
def explain(
    network: Network,
    images: ImageSource,
    *,
    model: ModelOptions,
    using: Using,
    to: Annotated[str, Option(help="A class by name or number, `all`, or a mixture: cat=0.7,dog=0.3.")],
    out: Annotated[Path, Option(help="The folder for the report, the maps and the counterfactuals.")],
    within: Annotated[str | None, Option(help="Change only inside this mask, or each inside its own.")] = None,
    outside: Annotated[str | None, Option(help="Change only outside this mask.")] = None,
    decisive: Annotated[bool, Option(help="Find the part of each map that the network needs.")] = True,
    overwrite: Overwrite = False,
) -> Outcome:
    """Turn each image into a class, and check it on the network."""
    if within is not None and outside is not None:
        raise InputError("Both --within and --outside were given. Give one mask.")
    mask = within if outside is None else outside
    check_folder(out, overwrite, [images, model.weights, using, mask])

    from elsewise.cli.loading import explainer_for
    from elsewise.core.progress import Progress
    from elsewise.report.results import write_answers, write_report
    from elsewise.report.tally import Tally

    maps = explainer_for(network, model, using)
    target = to if "=" not in to or maps.fitted.anatomy.classes.matches(to) else _mixture(to)
    maps.questions(target, 1)  # An unknown class is named before any image is read.
    tally, rows = Tally(maps, decisive), []
    sitting_down = maps.sitting(images, size=model.sides, within=mask, inverted=outside is not None)
    with sitting_down as sitting, new_folder(out, overwrite) as draft:
        questions = maps.questions(target, len(sitting.images))
        with Progress().task("Explaining") as show:
            for answer in sitting.answers(questions):
                answer = maps.decisive(answer) if decisive else answer
                tally.add(answer)
                rows += write_answers(answer, draft, several_each=len(questions) > len(sitting.images))
                show(len(rows) / len(questions), "")
        summary: dict[str, Any] = tally.summary() | {"answers": rows}
        write_report(summary, tally, draft)
    counts = ", ".join(f"{count:,} {status}" for status, count in summary["status"].items())
    return Outcome(summary, "\n".join([*summary["fit"]["doubts"], f"{counts}. Open {out / 'report.html'}"]))


def _mixture(text: str) -> dict[str, Any]:
    try:
        return {name.strip(): float(share) for name, share in (part.rsplit("=", 1) for part in text.split(","))}
    except ValueError:
        raise InputError(f"--to is {text!r}. Write a mixture as cat=0.7,dog=0.3.") from None
