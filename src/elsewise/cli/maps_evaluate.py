"""`elsewise maps evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from elsewise.cli.options import ImageSource, ModelOptions, Network, Outcome, Overwrite, Seed, Using, command
from elsewise.core.storage import check_folder, new_folder


@command
def evaluate(
    network: Network,
    images: ImageSource,
    *,
    model: ModelOptions,
    using: Using,
    reference: Annotated[str | None, Option(help="Real images for the judge. [default: IMAGES]")] = None,
    out: Annotated[Path | None, Option(help="A folder for the report and the summary.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> Outcome:
    """Measure validity, realism and size, on images that the fit has not seen."""
    if out:
        check_folder(out, overwrite, [images, model.weights, using, reference])

    from elsewise.cli.loading import explainer_for
    from elsewise.maps import evaluation
    from elsewise.report.results import write_report
    from elsewise.report.summaries import Tally

    maps = explainer_for(network, model, using)
    tally = Tally(maps)
    figures = evaluation.evaluate(maps, images, reference=reference, size=model.sides, seed=seed, watch=tally.add)
    summary = tally.summary() | {"evaluation": figures}
    if out:
        with new_folder(out, overwrite) as draft:
            write_report(summary, tally.shown, draft)
    return Outcome(summary, evaluation_text(figures) + (f"\nOpen {out / 'report.html'}" if out else ""))


def evaluation_text(figures: dict[str, Any]) -> str:
    def shown(key: str, style: str) -> str:
        return "unknown" if figures[key] is None else format(figures[key], style)

    return (
        f"{figures['images']:,} images, each turned into a random other class\n"
        f"  validity      {shown('validity', '.1%')}\n"
        f"  judge agrees  {shown('judge_agrees', '.1%')} ({shown('judge_on_real', '.1%')} on real images)\n"
        f"  L1            {shown('l1', '.3g')} ({shown('l1_ratio', '.2f')} times that of the nearest real image)\n"
        f"  own-class L1  {shown('own_class_l1', '.2g')}"
    )
