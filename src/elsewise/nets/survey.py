"""One look at the images through the classifier, where wrong preprocessing shows."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from elsewise.core.classes import Classes
from elsewise.core.errors import listing
from elsewise.core.progress import Progress
from elsewise.nets.context import Context
from elsewise.nets.inputs import Images
from elsewise.nets.network import Network
from elsewise.nets.values import SIXTEEN_BITS, Values, find_levels

MOST_CLASSES_SHOWN = 20
FEW_IMAGES = 20
STRAY_SCALE = 10


@dataclass(frozen=True)
class Survey:
    """The classifier's decision for each image that was looked at, and the images' values."""

    rows: np.ndarray
    predicted: np.ndarray
    values: Values

    def counts(self, classes: int) -> np.ndarray:
        return np.bincount(self.predicted, minlength=classes)


def take_survey(
    network: Network,
    images: Images,
    context: Context,
    rows: np.ndarray,
    progress: Progress,
    enough: Callable[[np.ndarray], bool] = lambda _predicted: False,
) -> Survey:
    """Classify `rows` in order, until they end or the predictions so far are `enough`."""
    predicted = np.zeros(len(rows), np.int64)
    low, high = torch.tensor(math.inf), torch.tensor(-math.inf)
    done, started, spans = 0, time.monotonic(), torch.zeros(len(rows))
    with progress.task("Classifying") as show:
        while done < len(rows) and not (done and enough(predicted[:done])):
            part = rows[done : done + network.batch_size]
            batch = images.read_checked(part)
            scores = network.scores(batch, context[part])
            network.reading.check(scores)
            predicted[done : done + len(part)] = network.reading.logits(scores).argmax(1).cpu().numpy()
            channels = batch.flatten(2)
            low, high = low.minimum(channels.amin((0, 2))), high.maximum(channels.amax((0, 2)))
            spans[done : done + len(part)] = channels.amax((1, 2)) - channels.amin((1, 2))
            done += len(part)
            show(done / len(rows), f"{done / (time.monotonic() - started + 1e-9):,.0f} images a second")
    warn_of_strays(images, rows[:done], spans[:done], float(spans[:done].median()), "most of the others")
    levels = find_levels(level_sample(images, rows[:done]))
    return Survey(rows[:done], predicted[:done], Values(tuple(low.tolist()), tuple(high.tolist()), levels))


def level_sample(images: Images, rows: np.ndarray) -> torch.Tensor:
    """Return enough of the first of `rows` to tell which levels the images' values take."""
    return images.read(rows[: max(2, 2**19 // math.prod(images.layout.shape))])


def warn_of_strays(images: Images, rows: np.ndarray, spans: torch.Tensor, usual: float, whose: str) -> None:
    """Name scans that are empty or in other units. Each scanner has its own, so one may have missed normalising."""
    strays = ((spans > usual * STRAY_SCALE) | (spans < usual / STRAY_SCALE)).nonzero()[:, 0].tolist()
    if strays and images.affine(0) is not None:
        others = f" (and of {len(strays) - 1:,} more)" if len(strays) > 1 else ""
        warnings.warn(
            f"The values of {images.where(int(rows[strays[0]]))}{others} span {spans[strays[0]]:.4g}, and those of "
            f"{whose} {usual:.4g}. Scans on differing scales give poor maps. Normalise all alike, or leave those out.",
            stacklevel=2,
        )


def true_classes(images: Images, rows: Sequence[int] | np.ndarray, classes: Classes) -> np.ndarray:
    """Return each image's labelled class, or -1 where it has none that the classifier knows."""
    labels = [images.labels.get(int(row)) for row in rows]
    numbers: dict[Any, int] = {label: number for number, label in enumerate(_labels_in_order(images, classes))}
    # Labels 1, 2 and 3 are names, not places, where the classes are called so.
    by_name = {str(label) for label in images.labels.values()} <= set(classes.names)
    for label in set(labels) - {None, *numbers}:
        if isinstance(label, str) or by_name:
            found = classes.matches(str(label))
        else:
            found = [int(label)] if isinstance(label, int | float) and label in range(len(classes)) else []
        numbers[label] = found[0] if len(found) == 1 else -1
    return np.array([numbers.get(label, -1) for label in labels], np.int64)


def _labels_in_order(images: Images, classes: Classes) -> list[str]:
    """Return the labels as torchvision's ImageFolder numbers them, if nothing else ties them to the outputs."""
    labels = set(images.labels.values())
    unnamed = classes.names in (tuple(map(str, range(len(classes)))), ("absent", "present"))
    foreign = all(isinstance(label, str) for label in labels) and not all(map(classes.matches, labels))
    return sorted(labels) if unnamed and len(labels) == len(classes) and foreign else []


def summarise_survey(survey: Survey, images: Images, classes: Classes) -> dict[str, Any]:
    """Return the survey as plain data, with remarks on whatever looks wrong."""
    counts, truth = survey.counts(len(classes)), true_classes(images, survey.rows, classes)
    labelled = truth >= 0
    accuracy = float((truth == survey.predicted)[labelled].mean()) if labelled.any() else None
    low, high = min(survey.values.low), max(survey.values.high)
    remarks = []
    if images.labels and not labelled.any():
        remarks.append(
            "The labels match no class name, so the accuracy is unknown. Name the outputs with --classes or classes=."
        )
    if order := _labels_in_order(images, classes):
        remarks.append(f"The accuracy takes the labels to be the classes in alphabetical order: {listing(order)}.")
    if accuracy is not None and accuracy < 0.5 + 0.5 / len(np.unique(truth[labelled])) - 0.1:
        remarks.append("The accuracy is low. Check the preprocessing (size, mean, deviation) and the order of classes.")
    if counts.max() > 0.95 * counts.sum():
        remarks.append("Nearly all images fall in one class. If that is unexpected, check the preprocessing.")
    if few := [k for k in np.flatnonzero(counts).tolist() if counts[k] < FEW_IMAGES]:
        remarks.append(f"Classes with fewer than {FEW_IMAGES} images will get poor maps: {classes.spelled(few)}.")
    if survey.values.levels == SIXTEEN_BITS and high <= 4095 / 65535:
        remarks.append(
            "These 16-bit images use at most 12 bits, and are read as value / 65535. "
            "If the network was trained on value / 4095, give --std 0.062486."
        )
    return {
        "images": len(images),
        "looked_at": len(survey.rows),
        "value_range": [low, high],
        "predicted": [
            {"class": k, "name": classes.names[k], "images": int(counts[k])}
            for k in range(len(classes))
            if counts[k] or len(classes) <= MOST_CLASSES_SHOWN
        ],
        "labelled": int(labelled.sum()),
        "accuracy": accuracy,
        "remarks": remarks,
    }


def survey_text(summary: dict[str, Any]) -> str:
    """Return a survey's summary as lines to print."""
    low, high = summary["value_range"]
    part = f"{summary['looked_at']:,} of " if summary["looked_at"] < summary["images"] else ""
    lines = [f"{part}{summary['images']:,} images, with values from {low:.4g} to {high:.4g}. The classifier calls:"]
    entries = summary["predicted"]
    if len(entries) > MOST_CLASSES_SHOWN:
        entries = sorted(entries, key=lambda entry: -entry["images"])
    lines += [f"  {entry['images']:>7,}  {entry['name']}" for entry in entries[:MOST_CLASSES_SHOWN]]
    if rest := entries[MOST_CLASSES_SHOWN:]:
        lines.append(f"  {sum(entry['images'] for entry in rest):>7,}  in {len(rest)} other classes")
    if summary["accuracy"] is not None:
        lines.append(f"Accuracy on {summary['labelled']:,} labelled images: {summary['accuracy']:.1%}")
    return "\n".join(lines + summary["remarks"])
