"""`elsewise maps evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from elsewise.cli.importing import lasting
from elsewise.cli.options import Columns, ImageSource, ModelOptions, Network, Outcome, Overwrite, Seed, Using, command
from elsewise.core.errors import InputError
from elsewise.core.storage import check_folder, new_folder


@command
def evaluate(
    network: Network,
    images: ImageSource,
    *,
    model: ModelOptions,
    using: Using,
    reference: Annotated[str | None, Option(help="Real images for the judges. [default: IMAGES]")] = None,
    pairs: Annotated[str | None, Option(help="The same subjects in another class, for the NCC.")] = None,
    judge: Annotated[str | None, Option(help="A network trained apart. [default: a small one, trained now]")] = None,
    judge_weights: Annotated[Path | None, Option(help="The weights of --judge.")] = None,
    out: Annotated[Path | None, Option(help="A folder for the report and the summary.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    context: Columns = None,
) -> Outcome:
    """Measure validity, realism and size, on images that the fit has not seen."""
    if judge_weights and not judge:
        raise InputError("--judge-weights was given without a network. Name it with --judge file.py:factory.")
    if out:
        check_folder(out, overwrite, [images, model.weights, using, reference, pairs, judge_weights])

    with lasting():
        from elsewise.cli.loading import explainer_for
        from elsewise.files.models import open_classifier
        from elsewise.maps import evaluation
        from elsewise.report.results import write_report
        from elsewise.report.tally import Tally

    maps = explainer_for(network, model, using)
    tally = Tally(maps, decisive=out is not None)
    second = open_classifier(judge, judge_weights, model.trust_pickle) if judge else None
    figures = evaluation.evaluate(
        maps,
        images,
        reference=reference,
        pairs=pairs,
        judge=second,
        context=context,
        size=model.sides,
        seed=seed,
        watch=tally.add,
    )
    summary = tally.summary() | {"evaluation": figures}
    if out:
        with new_folder(out, overwrite) as draft:
            write_report(summary, tally, draft)
    return Outcome(summary, evaluation_text(figures) + (f"\nOpen {out / 'report.html'}" if out else ""))


def evaluation_text(figures: dict[str, Any]) -> str:
    def shown(key: str, style: str) -> str:
        return "unknown" if figures[key] is None else format(figures[key], style)

    lines = {
        "validity": f"{shown('validity', '.1%')} (a further {shown('fragile', '.1%')} are fragile)",
        "judge agrees": f"{shown('judge_agrees', '.1%')} ({shown('judge_on_real', '.1%')} on real images)",
        "second network": (
            f"{shown('second_network_agrees', '.1%')} ({shown('second_network_on_real', '.1%')} on real images)"
        ),
        "L1": f"{shown('l1', '.3g')} ({shown('l1_ratio', '.2f')} times that of the nearest real image)",
        "own-class L1": shown("own_class_l1", ".2g"),
        "Fréchet distance": (
            f"{shown('frechet', '.4g')} (real images {shown('frechet_floor', '.4g')}, "
            f"unedited inputs {shown('frechet_unedited', '.4g')})"
        ),
        "  in": figures["frechet_features"],
    }
    directions = [
        f"  {'NCC':18}{row['ncc']:.3f} from {row['from']} to {row['to']} ({row['images']:,} images)"
        for row in figures.get("by_direction", [])
    ]
    heading = f"{figures['images']:,} images, each turned into a random other class"
    heading += "" if figures["scored"] == "everywhere" else f"; L1 and NCC {figures['scored']}"
    return "\n".join([heading, *(f"  {key:18}{text}" for key, text in lines.items()), *directions, *figures["remarks"]])
