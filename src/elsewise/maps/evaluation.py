"""How good an explainer's maps are, on images that it was not fitted on."""

import math
import os
import warnings
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from elsewise.core.errors import InputError
from elsewise.core.progress import Progress
from elsewise.core.seeds import checked_seed
from elsewise.core.status import Status
from elsewise.files.cohorts import Cohort
from elsewise.maps.answer import MapAnswer
from elsewise.maps.asking import Sitting
from elsewise.maps.explainer import CounterfactualMaps
from elsewise.maps.pairs import Pairs
from elsewise.maps.reference import Reference, labels_of
from elsewise.maps.scored import mean_size, scored_voxels, share_of
from elsewise.maps.second_opinion import SecondOpinion
from elsewise.maps.targets import Questions, one_hot
from elsewise.metrics.distances import grey_share
from elsewise.metrics.judges import NeighbourJudge
from elsewise.metrics.second_network import SecondNetwork, SmallNetwork, given_network
from elsewise.nets.classifier import Classifier, as_classifier
from elsewise.nets.inputs import Images

MOST_COMPARED = 2000  # With the nearest real image, which is the slow figure.
WEAK_JUDGE = 0.75


def evaluate(
    maps: CounterfactualMaps,
    images: Any,
    *,
    reference: Any = None,
    pairs: Any = None,
    judge: nn.Module | Classifier | None = None,
    context: Any = None,
    size: int | tuple[int, int] | None = None,
    seed: int = 0,
    progress: bool = True,
    watch: Callable[[MapAnswer], object] = lambda _answer: None,
) -> dict[str, Any]:
    """Turn each image into a random other class, and return validity, realism and size as plain data.

    Args:
        reference: Real images for the judges and the distances. By default they are `images`, none of which
            helps to judge itself. Their labels are used if all have one, and else the classifier's decisions.
        pairs: For each image, the same subject in another class: in the same order, or in a folder under the
            same name. Their differences are the true maps, and add the NCC of each direction.
        judge: A network trained apart, on the same classes. By default a small one is trained on the reference.
        watch: Is given the answers as they come.
    """
    random, shown = np.random.default_rng(checked_seed(seed)), Progress(progress)
    if reference is images or (isinstance(reference, str | os.PathLike) and str(reference) == str(images)):
        reference = None  # So that no image judges itself.
    with maps.sitting(images, context, size) as sitting:
        paired = None if pairs is None else Pairs.of(sitting, maps.opened(pairs, size), (images, pairs))
        others = None if reference is None else maps.opened(reference, size)
        leaks = _subjects_on_both_sides(maps, sitting.images, others)
        real = Reference.of(sitting, others, random)
        own = sitting.predicted()
        labels = labels_of(sitting, np.arange(len(own))) if real.labelled else None
        questions = _questions(sitting, own, random)
        compared = torch.from_numpy(random.permutation(len(own)) < MOST_COMPARED)
        with _second_network(judge, sitting, real, seed) as network:
            opinion = SecondOpinion(network, real, own if labels is None else labels, random)
            figures = _measure(sitting, questions, real, opinion, compared, shown, watch)
            target = figures.pop("target")
            unseen = _leave_out_unseen(figures, target, real, second_too=judge is None)
            distances = opinion.distances(sitting, targets := target.unique().tolist())
        summary = _means(figures) | {"own_class_l1": _own_class_l1(sitting, own)}
        second, remarks = opinion.summary(distances)
        correlations, on_pairs = paired.figures(shown) if paired else ({}, [])
    by_target = [
        {"class": k, "name": maps.classes[k], **_means({key: v[target == k] for key, v in figures.items()}), **more}
        for k, more in zip(targets, distances)
    ]
    return {
        **summary,
        **second,
        **correlations,
        "reference_images": len(real.images),
        "reference_classes": "labels" if real.labelled else "the classifier",
        "scored": "everywhere" if sitting.images.affine(0) is None else "without the background",
        "by_target": by_target,
        "remarks": leaks + _on_the_judges(summary, unseen) + remarks + on_pairs,
    }


def _subjects_on_both_sides(maps: CounterfactualMaps, images: Images, reference: Images | None) -> list[str]:
    """Warn before the long work, and return the same for the remarks."""
    leaks = [maps.fitted.cohort.overlap(images, "the fitting images")]
    if reference is not None:
        leaks.append(Cohort.of(reference).overlap(images, "the reference images"))
    said = [leak for leak in leaks if leak]
    for leak in said:
        warnings.warn(leak, stacklevel=3)
    return said


def _questions(sitting: Sitting, own: Tensor, random: np.random.Generator) -> Questions:
    """Draw another class for each image that has one to turn into."""
    fitted = sitting.explainer.fitted
    choices = torch.tensor(fitted.targets)
    rows = np.flatnonzero((own[:, None] != choices).any(1))
    if not len(rows):
        raise InputError("Every image has the only target class already. Give images of other classes.")
    chances = torch.from_numpy(random.random((len(rows), len(choices)))) - (own[rows, None] == choices).double()
    return Questions(rows, one_hot(choices[chances.argmax(1)], fitted.anatomy.classes))


def _second_network(
    judge: nn.Module | Classifier | None, sitting: Sitting, real: Reference, seed: int
) -> AbstractContextManager[SecondNetwork]:
    if judge is None:
        return nullcontext(SmallNetwork(real.images[: real.taught], real.classes[: real.taught], seed))
    return given_network(as_classifier(judge), sitting.editor.network, sitting.images)


def _measure(
    sitting: Sitting,
    questions: Questions,
    real: Reference,
    opinion: SecondOpinion,
    compared: Tensor,
    progress: Progress,
    watch: Callable[[MapAnswer], object],
) -> dict[str, Tensor]:
    """Return each figure for each question."""
    fitted, layout = sitting.explainer.fitted, sitting.images.layout
    judge = NeighbourJudge(real.images, real.classes)
    figures: dict[str, list[Tensor]] = defaultdict(list)
    with progress.task("Evaluating") as show:
        for answer in sitting.answers(questions):
            watch(answer)
            before, after = (layout.to_standard(images).float() for images in (answer.inputs, answer.counterfactuals))
            nearest, some = torch.full((len(answer),), torch.nan), compared[answer.source]
            nearest[some] = judge.nearest_l1(before[some], answer.target[some])
            inside = scored_voxels(sitting.images, before)
            for key, values in {
                "target": answer.target,
                "validity": torch.tensor([status == Status.FOUND for status in answer.status]),
                "fragile": torch.tensor([status == Status.FRAGILE for status in answer.status]),
                "judge_agrees": judge.vote(after, real.places[answer.source]) == answer.target,
                "judge_on_real": judge.vote(before, real.places[answer.source]) == opinion.truth[answer.source],
                **opinion.add(answer.source, answer.target, before, after),
                "l1": mean_size(answer.maps, inside),
                "nearest_real_l1": nearest / share_of(inside),
                "grey_share": grey_share(fitted.values.to_unit(after)),
                "real_grey_share": grey_share(fitted.values.to_unit(before)),
            }.items():
                figures[key].append(values)
            show((int(answer.source[-1]) + 1) / len(compared), "")
    return {key: torch.cat(parts) for key, parts in figures.items()}


def _own_class_l1(sitting: Sitting, own: Tensor) -> float | None:
    """Return the generator's own change to images that need none. An answer leaves such an image alone."""
    fitted = sitting.explainer.fitted
    rows = np.flatnonzero(np.isin(own, fitted.targets))
    answers = sitting.answers(Questions(rows, one_hot(own[rows], fitted.anatomy.classes)), plain=True)
    images = sitting.images
    sizes = (mean_size(a.maps, scored_voxels(images, images.layout.to_standard(a.inputs))) for a in answers)
    return sum(float(size.sum()) for size in sizes) / len(rows) if len(rows) else None


def _means(figures: dict[str, Tensor]) -> dict[str, Any]:
    means = {key: float(values.double().nanmean()) for key, values in figures.items()}
    compared = ~figures["nearest_real_l1"].isnan()
    means["l1_ratio"] = float(figures["l1"][compared].sum() / figures["nearest_real_l1"][compared].sum())
    return {"images": len(compared)} | {key: mean if math.isfinite(mean) else None for key, mean in means.items()}


def _leave_out_unseen(figures: dict[str, Tensor], target: Tensor, real: Reference, second_too: bool) -> int:
    """Void each verdict on a target that its judge never saw and so cannot give. Return how many targets that hits."""
    seen = {"judge_agrees": real.classes} | (
        {"second_network_agrees": real.classes[: real.taught]} if second_too else {}
    )
    unseen: set[int] = set()
    for key, classes in seen.items():
        void = ~torch.isin(target, classes)
        figures[key] = figures[key].float().masked_fill(void, torch.nan)
        unseen.update(target[void].tolist())
    return len(unseen)


def _on_the_judges(summary: dict[str, Any], unseen: int) -> list[str]:
    """Return why a judge's figure may mislead."""
    remarks = [
        f"{who} is right on only {summary[key]:.0%} of the real images, so {what} little."
        for key, who, what in [
            ("judge_on_real", "The vote", "its verdict says"),
            ("second_network_on_real", "The second network", "its verdict and the Fréchet distance say"),
        ]
        if summary[key] is not None and summary[key] < WEAK_JUDGE
    ]
    if unseen:
        remarks.append(
            f"The reference has few or no images of {unseen:,} of the targets, so a judge that learns from it "
            "leaves those out. Give reference images of every class."
        )
    return remarks
