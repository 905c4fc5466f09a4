"""How good an explainer's maps are, on images that it was not fitted on."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elsewise.core.errors import InputError
from elsewise.core.progress import Progress
from elsewise.core.status import Status
from elsewise.maps.answer import MapAnswer
from elsewise.maps.asking import Sitting
from elsewise.maps.explainer import CounterfactualMaps
from elsewise.maps.targets import Questions, one_hot
from elsewise.metrics.distances import grey_share
from elsewise.metrics.judges import NeighbourJudge
from elsewise.nets.inputs import Images
from elsewise.nets.survey import true_classes

MOST_REFERENCE_VALUES = 2**26
MOST_COMPARED = 2000  # With the nearest real image, which is the slow figure.


def evaluate(
    maps: CounterfactualMaps,
    images: Any,
    *,
    reference: Any = None,
    context: Any = None,
    size: int | tuple[int, int] | None = None,
    seed: int = 0,
    progress: bool = True,
    watch: Callable[[MapAnswer], object] = lambda _answer: None,
) -> dict[str, Any]:
    """Turn each image into a random other class, and return validity, realism and size as plain data.

    `reference` holds the real images for the judge and for the nearest-image baseline. By default they are
    `images`, none of which votes on itself. Their labels are used if all have one, and else the classifier's
    decisions. `watch` is given the answers as they come.
    """
    random = np.random.default_rng(seed)
    with maps.sitting(images, context, size) as sitting:
        real = sitting if reference is None else replace(sitting, images=maps.opened(reference, size))
        real_rows = random.permutation(len(real.images))[
            : max(8, MOST_REFERENCE_VALUES // math.prod(real.images.layout.shape))
        ]
        real_classes, labelled = _labels(real.images, real_rows, maps), True
        if real_classes is None:
            if reference is not None and sitting.context.tensors:
                raise InputError("Without their context the reference images cannot be classified. Give them labels.")
            real_classes, labelled = real.predicted(real_rows), False
        judge = NeighbourJudge(_read_all(real.images, real_rows), real_classes)
        barred = torch.full((len(sitting.images),), -1)
        if reference is None:
            barred[real_rows] = torch.arange(len(real_rows))
        own = sitting.predicted()
        truth = _labels(sitting.images, np.arange(len(own)), maps) if labelled else None
        figures = _measure(
            sitting, judge, barred, own, own if truth is None else truth, random, Progress(progress), watch
        )
        own_class_l1 = _own_class_l1(sitting, own)
    target = figures.pop("target")
    by_target = [
        {"class": k, "name": maps.classes[k], **_means({key: values[target == k] for key, values in figures.items()})}
        for k in target.unique().tolist()
    ]
    judged_by = {"reference_images": len(real_rows), "reference_classes": "labels" if labelled else "the classifier"}
    return _means(figures) | {"own_class_l1": own_class_l1} | judged_by | {"by_target": by_target}


def _measure(
    sitting: Sitting,
    judge: NeighbourJudge,
    barred: Tensor,
    own: Tensor,
    truth: Tensor,
    random: np.random.Generator,
    progress: Progress,
    watch: Callable[[MapAnswer], object],
) -> dict[str, Tensor]:
    """Return each figure for each image that has another class to turn into."""
    fitted, layout = sitting.explainer.fitted, sitting.images.layout
    choices = torch.tensor(fitted.targets)
    rows = np.flatnonzero((own[:, None] != choices).any(1))
    if not len(rows):
        raise InputError("Every image has the only target class already. Give images of other classes.")
    chances = torch.from_numpy(random.random((len(rows), len(choices)))) - (own[rows, None] == choices).double()
    questions = Questions(rows, one_hot(choices[chances.argmax(1)], fitted.anatomy.classes))
    compared = torch.from_numpy(random.permutation(len(own)) < MOST_COMPARED)
    figures: dict[str, list[Tensor]] = defaultdict(list)
    with progress.task("Evaluating") as show:
        for answer in sitting.answers(questions):
            watch(answer)
            before, after = (layout.to_standard(images).float() for images in (answer.inputs, answer.counterfactuals))
            nearest, some = torch.full((len(answer),), torch.nan), compared[answer.source]
            nearest[some] = judge.nearest_l1(before[some], answer.target[some])
            for key, values in {
                "target": answer.target,
                "validity": torch.tensor([status == Status.FOUND for status in answer.status]),
                "judge_agrees": judge.vote(after, barred[answer.source]) == answer.target,
                "judge_on_real": judge.vote(before, barred[answer.source]) == truth[answer.source],
                "l1": answer.maps.abs().flatten(1).mean(1),
                "nearest_real_l1": nearest,
                "grey_share": grey_share(fitted.values.to_unit(after)),
                "real_grey_share": grey_share(fitted.values.to_unit(before)),
            }.items():
                figures[key].append(values)
            show((int(answer.source[-1]) + 1) / len(own), "")
    return {key: torch.cat(parts) for key, parts in figures.items()}


def _own_class_l1(sitting: Sitting, own: Tensor) -> float | None:
    """Return the generator's own change to images that need none. An answer leaves such an image alone."""
    fitted = sitting.explainer.fitted
    rows = np.flatnonzero(np.isin(own, fitted.targets))
    answers = sitting.answers(Questions(rows, one_hot(own[rows], fitted.anatomy.classes)), plain=True)
    return sum(float(a.maps.abs().flatten(1).mean(1).sum()) for a in answers) / len(rows) if len(rows) else None


def _means(figures: dict[str, Tensor]) -> dict[str, Any]:
    means = {key: float(values.double().nanmean()) for key, values in figures.items()}
    compared = ~figures["nearest_real_l1"].isnan()
    means["l1_ratio"] = float(figures["l1"][compared].sum() / figures["nearest_real_l1"][compared].sum())
    return {"images": len(compared)} | {key: mean if math.isfinite(mean) else None for key, mean in means.items()}


def _labels(images: Images, rows: np.ndarray, maps: CounterfactualMaps) -> Tensor | None:
    classes = true_classes(images, rows, maps.fitted.anatomy.classes)
    return torch.from_numpy(classes) if (classes >= 0).all() else None


def _read_all(images: Images, rows: np.ndarray) -> Tensor:
    held = torch.empty(len(rows), *images.layout.shape)
    for part in images.chunks(np.arange(len(rows))):
        held[part] = images.read(rows[part])
    return held
