"""The images of a fit: classified once, and split. No image stays in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from elsewise.core.classes import Classes
from elsewise.core.errors import InputError
from elsewise.metrics.changes import Change
from elsewise.nets.context import Context
from elsewise.nets.inputs import Images
from elsewise.nets.rows import in_turn
from elsewise.nets.survey import Survey
from elsewise.nets.values import Values

MOST_IMAGES = 200_000  # A fit draws this many at random from a larger set.


@dataclass(frozen=True)
class Pool:
    """Rows of the user's images by class. A class here is a place in `known`."""

    images: Images
    context: Context
    values: Values
    known: tuple[int, ...]  # The classifier's classes that it gave to any image.
    targets: tuple[int, ...]  # The places in `known` that maps are fitted towards.
    members: tuple[np.ndarray, ...]  # For training.
    held_out: np.ndarray
    held_out_classes: np.ndarray
    harmless: tuple[Change, ...] = ()

    def read(self, rows: np.ndarray, device: torch.device) -> Tensor:
        """Return images in [0, 1]."""
        return self.values.to_unit(self.images.read(rows).to(device, non_blocking=True))

    def read_in_parts(self, rows: np.ndarray, device: torch.device) -> Iterator[Tensor]:
        return (self.read(part, device) for part in self.images.chunks(rows))

    @property
    def counts(self) -> np.ndarray:
        return np.array([len(rows) for rows in self.members])

    def in_turn(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the members and their classes, in an order whose every start holds the classes alike."""
        classes = np.repeat(np.arange(len(self.known)), self.counts)
        order = in_turn(classes)
        return np.concatenate(self.members)[order], classes[order]

    def first(self, count: int) -> Self:
        """Return the pool with only so many members, taken in turn."""
        rows, classes = (values[:count] for values in self.in_turn())
        return replace(self, members=tuple(rows[classes == place] for place in range(len(self.known))))


def make_pool(
    images: Images, context: Context, survey: Survey, classes: Classes, wanted: Sequence[int] | None, held_out: int
) -> Pool:
    """Split the surveyed images, holding out a tenth of each class, or `held_out` in all if that is fewer."""
    known = np.unique(survey.predicted).tolist()
    if len(known) < 2:
        raise InputError(
            f"The classifier calls all {len(survey.rows):,} images {classes.spelled(known)} and never predicts "
            "another class, so there is nothing to turn them into. Check the weights and the preprocessing, "
            "or add images of other classes."
        )
    if absent := [number for number in wanted or () if number not in known]:
        raise InputError(
            f"The classifier never predicts {classes.spelled(absent)} for these images, so no map can learn what "
            f"that looks like. Add such images, or choose from {classes.spelled(known)}."
        )
    groups = [survey.rows[survey.predicted == number] for number in known]
    held = [min(len(rows) // 10, -(-held_out // len(known))) for rows in groups]
    if not any(held):  # With so few images, hold out one of the largest class.
        held[int(np.argmax([len(rows) for rows in groups]))] = 1
    places = np.repeat(np.arange(len(known)), held)
    rows = np.concatenate([rows[:count] for rows, count in zip(groups, held)])
    mixed = np.random.default_rng(0).permutation(len(rows))[:held_out]
    members = tuple(rows[min(count, len(rows) - 1) :] for rows, count in zip(groups, held))
    if images.subjects:
        members, mixed = _parted_by_subject(np.array(images.subjects), members, rows, mixed)
    targets = tuple(known.index(number) for number in sorted(set(wanted or known)))
    return Pool(images, context, survey.values, tuple(known), targets, members, rows[mixed], places[mixed])


def _parted_by_subject(
    subjects: np.ndarray, members: tuple[np.ndarray, ...], held: np.ndarray, chosen: np.ndarray
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """Take the held-out subjects' other scans out of `members`, holding out fewer if that would cost too many."""
    while True:
        kept = tuple(rows[~np.isin(subjects[rows], subjects[held[chosen]])] for rows in members)
        if len(chosen) == 1 or all(len(left) >= 0.8 * len(rows) for left, rows in zip(kept, members)):
            return tuple(left if len(left) else rows for left, rows in zip(kept, members)), chosen
        chosen = chosen[: len(chosen) * 3 // 4]
