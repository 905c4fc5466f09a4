"""`elsewise.check`: the check that every map gets, for counterfactuals from anywhere."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from elsewise.core.classes import Classes
from elsewise.core.errors import InputError, dimensions
from elsewise.core.progress import Progress
from elsewise.core.status import Status, validity_of
from elsewise.files.cohorts import Cohort
from elsewise.files.further import own_context, read_context
from elsewise.files.images import PictureFormat, open_images
from elsewise.files.partners import partner_rows
from elsewise.files.spool import spooled
from elsewise.maps.explainer import CounterfactualMaps, Size
from elsewise.maps.targets import one_hot
from elsewise.metrics.fragility import NO_HARMLESS_CHANGE, Check, can_tell_noise, statuses
from elsewise.metrics.harmless import FEWEST_TRIED, MOST_TRIED, find_harmless
from elsewise.nets.classifier import Classifier, as_classifier
from elsewise.nets.context import Context
from elsewise.nets.examination import examined
from elsewise.nets.freezing import private_state
from elsewise.nets.inputs import Images
from elsewise.nets.survey import take_survey
from elsewise.nets.targets import read_classes

FEWEST_OF_A_TARGET, MANY_CLASSES = 3, 5


@dataclass(frozen=True, eq=False)
class Verdicts:
    """One row for each counterfactual."""

    status: list[Status]
    names: list[str]
    target: Tensor
    predicted_before: Tensor
    predicted_after: Tensor
    classes: tuple[str, ...]
    changes: tuple[str, ...]  # The harmless changes that were tried.

    @property
    def validity(self) -> float | None:
        """The share of the inputs that needed a change whose counterfactual is `found`."""
        return validity_of(self.status)


def check(
    net: nn.Module | Classifier | CounterfactualMaps,
    inputs: Any,
    counterfactuals: Any,
    target: Any = None,
    *,
    reference: Any = None,
    context: Any = None,
    size: Size | None = None,
    channels: int | None = None,
    device: str | torch.device | None = None,
) -> Verdicts:
    """Say of each counterfactual whether it is `found`, `fragile` or `not_found`. It is judged as it is given.

    Args:
        net: The classifier, or maps fitted to it, which know its harmless changes already.
        counterfactuals: One for each input: in the same order, or in a folder under the same name.
        target: A class, or one for each input. By default, any class other than the input's own.
        reference: Real images, on which the harmless changes are found. By default they are `inputs`.
        channels: Whether picture files are read as grey (1) or colour (3), if the network takes both.
    """
    with private_state():
        if isinstance(net, CounterfactualMaps):
            if reference is not None or device is not None or channels is not None:
                raise InputError(
                    "Fitted maps bring their own harmless changes, channels and device. Pass the network instead."
                )
            opened, remembered = partial(net.opened, size=size), net.fitted.blank_context.columns
        else:
            opened = partial(open_images, classifier=as_classifier(net), asked=PictureFormat.of(size, channels))
            remembered = ()
        images, others = spooled(opened(inputs)), spooled(opened(counterfactuals))
        real = images if reference is None else spooled(opened(reference))
        _check_alike(images, others, "counterfactuals")
        _check_alike(images, real, "reference images")
        matched = partner_rows(images, others, (inputs, counterfactuals), "counterfactuals")
        further = read_context(context, images, remembered)
        with _checking(net, real, further, real is images, device) as (checker, counts):
            if not can_tell_noise(checker.changes):
                raise InputError(NO_HARMLESS_CHANGE)
            _check_scales(checker, images, others)
            verdicts = _verdicts(checker, images, others, matched, further, target)
    _check_targets_were_seen(verdicts, counts, checker.network.anatomy.classes)
    return verdicts


def _check_targets_were_seen(verdicts: Verdicts, counts: dict[int, int], classes: Classes) -> None:
    """A change that is harmless to one class may destroy another. Many classes can speak for the rest."""
    judged = verdicts.target[[status in (Status.FOUND, Status.FRAGILE) for status in verdicts.status]]
    unseen = [k for k in judged.unique().tolist() if counts.get(k, 0) < FEWEST_OF_A_TARGET]
    if unseen and len(counts) < MANY_CLASSES:
        raise InputError(
            f"Few or none of the real images are {classes.spelled(unseen)}, so it is not known which changes are "
            "harmless to that. Give real images of the target as reference= (--reference)."
        )


def _check_scales(checker: Check, images: Images, others: Images) -> None:
    extremes = [source.extremes() for source in (images, others)]
    for lows, highs in extremes:
        checker.values.check_scale(lows, highs)
    (low, high), (other_low, other_high) = ((float(lows.min()), float(highs.max())) for lows, highs in extremes)
    if abs(low - other_low) > 0.15 * (max(checker.values.high) - min(checker.values.low)):
        warnings.warn(
            f"The inputs hold values from {low:.3g} to {high:.3g}, and the counterfactuals from {other_low:.3g} to "
            f"{other_high:.3g}. Check that both are scaled as the classifier takes them.",
            stacklevel=3,
        )


def _check_alike(images: Images, others: Images, what: str) -> None:
    Cohort.of(images).check_grid(others, "the inputs")
    if others.layout.shape != images.layout.shape:
        raise InputError(
            f"The inputs are {dimensions(images.layout.given)}, and the {what} {dimensions(others.layout.given)}. "
            "Give both as the classifier takes them."
        )


@contextmanager
def _checking(
    net: nn.Module | Classifier | CounterfactualMaps,
    real: Images,
    context: Context,
    are_inputs: bool,
    device: str | torch.device | None,
) -> Iterator[tuple[Check, dict[int, int]]]:
    """Yield the check, and how many real images of each class it was made from."""
    if isinstance(net, CounterfactualMaps):
        net.fitted.anatomy.check_context(context)
        with net.editing() as editor:
            yield (
                editor.check,
                {row["class"]: row["images"] for row in net.fitted.record["survey"]["predicted"] if row["images"]},
            )
        return
    if len(real) < FEWEST_TRIED:
        raise InputError(
            f"{len(real)} real images are too few to tell which changes are harmless. Give at least {FEWEST_TRIED}, "
            "and better a few hundred of all classes, as reference= (--reference)."
        )
    if context.tensors and not are_inputs:
        if (own := own_context(context, real)) is None:
            raise InputError(
                "The reference images have no context. List them in a manifest with the same columns, leave them "
                "out, or pass fitted maps as the network."
            )
        context = own
    with examined(as_classifier(net), real, context, device) as network:
        rows = np.random.default_rng(0).permutation(len(real))[: 8 * MOST_TRIED]
        survey = take_survey(network, real, context, rows, Progress(False))
        changes = find_harmless(network, real, context, survey)
        yield Check(network, survey.values, changes), Counter(survey.predicted.tolist())


def _verdicts(
    checker: Check, images: Images, others: Images, matched: np.ndarray, context: Context, target: Any
) -> Verdicts:
    network, classes = checker.network, checker.network.anatomy.classes
    asked = None if target is None else torch.tensor(read_classes(target, len(images), classes)).expand(len(images))
    status, parts = [], []
    for rows in images.chunks(size=network.batch_size):
        edited = others.read(matched[rows])
        before, after = (
            network.reading.logits(network.scores(batch, context[rows])).cpu() for batch in (images.read(rows), edited)
        )
        own = before.argmax(1)
        goal = after.scatter(1, own[:, None], -torch.inf).argmax(1) if asked is None else asked[rows]
        wanted = one_hot(goal, classes).bool().to(network.device)
        logits, already = after.to(network.device), (own == goal).to(network.device)
        status += statuses(checker.grades(edited.to(network.device), context[rows], wanted, logits, already), already)
        parts.append(torch.stack([goal, own, after.argmax(1)]))
    goals, before, after = torch.cat(parts, 1)
    names = [images.name(row) for row in range(len(images))]
    return Verdicts(status, names, goals, before, after, classes.names, tuple(map(str, checker.changes)))
