"""`elsewise demo`."""

import sys
import time
from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from elsewise.cli.maps_evaluate import evaluation_text
from elsewise.cli.options import Outcome, Overwrite, Seed, command
from elsewise.core.errors import InputError
from elsewise.core.storage import check_folder, new_folder

FITTING_IMAGES = 5500
CLASSIFIER_STEPS = 600
SECONDS_AFTER_FIT = 10.0


@command
def demo(
    name: Annotated[str, Argument(metavar="[digits]", help="Which demo to run.")] = "digits",
    *,
    out: Annotated[Path | None, Option(help="The folder for the results. [default: a new elsewise-demo]")] = None,
    minutes: Annotated[float, Option(min=0, help="About how long it all takes.")] = 2.6,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> Outcome:
    """Train a small classifier on real digits, and turn each digit into every other. It works offline."""
    started = time.monotonic()
    if name != "digits":
        raise InputError(f"There is no demo {name!r}. Choose digits.")
    fresh = (Path("elsewise-demo" + (f"-{number}" if number > 1 else "")) for number in count(1))
    out = out or next(path for path in fresh if overwrite or not path.exists())
    check_folder(out, overwrite)

    from safetensors.torch import save_file
    from torch.utils.data import TensorDataset

    from elsewise.datasets import digits
    from elsewise.files.pictures import png_bytes
    from elsewise.maps.evaluation import evaluate
    from elsewise.maps.explainer import CounterfactualMaps
    from elsewise.report.results import write_answers, write_report
    from elsewise.report.tally import Tally

    images, labels = digits.load_digits()
    seen, unseen = (
        TensorDataset(images[part], labels[part]) for part in (slice(FITTING_IMAGES), slice(FITTING_IMAGES, None))
    )
    print(f"Training a small classifier on {FITTING_IMAGES:,} MNIST digits.", file=sys.stderr)
    net = digits.train_classifier(
        digits.build, seen.tensors[0], seen.tensors[1], steps=min(CLASSIFIER_STEPS, 50 + int(400 * minutes)), seed=seed
    )
    left = 60 * minutes - (time.monotonic() - started) - SECONDS_AFTER_FIT
    maps = CounterfactualMaps(net).fit(seen, minutes=max(left, 2.0) / 60, seed=seed)
    figures = evaluate(maps, unseen, reference=seen, seed=seed)
    examples = unseen.tensors[0][:10]
    answer, tally = maps.decisive(maps.explain(examples, "all")), Tally(maps)
    tally.add(answer)
    with new_folder(out, overwrite) as draft:
        summary = tally.summary() | {"evaluation": figures, "answers": write_answers(answer, draft, several_each=True)}
        write_report(summary, tally, draft)
        # All that is needed to try `maps explain` next.
        maps.save(draft / "digits.maps")
        save_file(net.state_dict(), draft / "classifier.safetensors")
        (draft / "inputs").mkdir()
        for digit, image in enumerate(examples):
            (draft / "inputs" / f"{digit}.png").write_bytes(png_bytes((image[0] * 255).round().byte().numpy()))
    return Outcome(summary, f"{evaluation_text(figures)}\nOpen {out / 'report.html'}")
