"""The demo on real digits."""

import sys
import time
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch.utils.data import TensorDataset

from elsewise.cli.maps_evaluate import evaluation_text
from elsewise.datasets import digits
from elsewise.files.pictures import png_bytes
from elsewise.maps.evaluation import evaluate
from elsewise.maps.explainer import CounterfactualMaps
from elsewise.report.results import write_parts, write_report
from elsewise.report.tally import Tally

FITTING_IMAGES = 5500
CLASSIFIER_STEPS = 600
SECONDS_OUTSIDE_FIT = 12.0


def run(folder: Path, minutes: float, seed: int) -> tuple[dict[str, Any], str]:
    started = time.monotonic()
    images, labels = digits.load_digits()
    seen, unseen = (
        TensorDataset(images[part], labels[part]) for part in (slice(FITTING_IMAGES), slice(FITTING_IMAGES, None))
    )
    print(f"Training a small classifier on {FITTING_IMAGES:,} MNIST digits.", file=sys.stderr)
    net = digits.train_classifier(
        digits.build, seen.tensors[0], seen.tensors[1], steps=min(CLASSIFIER_STEPS, 50 + int(400 * minutes)), seed=seed
    )
    left = 60 * minutes - (time.monotonic() - started) - SECONDS_OUTSIDE_FIT
    maps = CounterfactualMaps(net).fit(seen, minutes=max(left, 2.0) / 60, seed=seed)
    figures = evaluate(maps, unseen, reference=seen, seed=seed)
    examples = unseen.tensors[0][:10]
    answer, tally = maps.decisive(maps.explain(examples, "all")), Tally(maps)
    summary = write_parts([answer], tally, folder, several_each=True) | {"evaluation": figures}
    write_report(summary, tally, folder)
    # All that is needed to try `maps explain` next.
    maps.save(folder / "digits.maps")
    save_file(net.state_dict(), folder / "classifier.safetensors")
    (folder / "inputs").mkdir()
    for digit, image in enumerate(examples):
        (folder / "inputs" / f"{digit}.png").write_bytes(png_bytes((image[0] * 255).round().byte().numpy()))
    return summary, evaluation_text(figures)
