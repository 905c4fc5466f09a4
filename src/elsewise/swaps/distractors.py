"""Whose cells an image may take: the user's own distractors, or the best of a pool."""

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elsewise.core.errors import InputError, dimensions, explained
from elsewise.files.further import own_context
from elsewise.files.grids import Grid
from elsewise.files.images import REORIENT
from elsewise.files.spool import spooled
from elsewise.nets.context import Context
from elsewise.nets.inputs import Images
from elsewise.swaps.halves import Halves
from elsewise.swaps.settings import CHOSEN, check_count


@dataclass(frozen=True)
class Offer:
    """Some rows of a set of distractors, and their own context if they have one."""

    source: Images
    rows: Sequence[int]
    context: Context | None


class Pool:
    """Images to choose distractors from. Each is classified once, when it is first needed."""

    def __init__(self, whole: Offer, count: int) -> None:
        self.whole, self.count = whole, count
        self._labelled: dict[str, list[int]] = defaultdict(list)
        for row, label in whole.source.labels.items() if whole.source.paths else ():
            self._labelled[label].append(row)
        self._logits: dict[int, Tensor | None] = {}
        self._tables: dict[tuple[str, ...], tuple[Tensor, Tensor]] = {}

    def best(self, halves: Halves, context: Context, own: Tensor, target: int | None, most: int) -> tuple[Offer, int]:
        """Return the images of the target class that lead the image's own class by most, and the target.

        With no target, it is the class in the pool that the network ranks next for the image, whose logits are `own`.
        """
        classes, predicted = halves.network.anatomy.classes, int(own.argmax())
        # A subfolder with the target's name spares us the rest of a large pool.
        meant = tuple(label for label in self._labelled if classes.matches(label) == [target])
        for labels in (meant, ()):
            if labels not in self._tables:
                wanted = [row for label in labels for row in self._labelled[label]] or self.whole.rows
                self._tables[labels] = self._classified(halves, context, wanted)
            rows, logits = self._tables[labels]
            called = logits.argmax(1)
            if target is None and len(rows):
                target = max(called.unique().tolist(), key=lambda each: (each != predicted, own[each]))
            if target is not None and (fitting := called == target).any():
                order = (logits[fitting, predicted] - logits[fitting, target]).argsort(stable=True)
                return replace(self.whole, rows=rows[fitting][order[: min(self.count, most)]].tolist()), target
        if target is None or not len(rows):
            raise InputError("None of the distractors can be used. Give images like those that are explained.")
        others = classes.spelled([each for each, _ in Counter(called.tolist()).most_common()])
        raise InputError(
            f"The network calls none of the {len(rows):,} distractors {classes.spelled([target])}, but {others}. "
            "Add some of that class."
        )

    def _classified(self, halves: Halves, context: Context, rows: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Return those of the rows that can be used, and their logits."""
        source, new = self.whole.source, np.array([row for row in rows if row not in self._logits], int)
        network, faults = halves.network, []
        waiting = list(source.chunks(new, network.batch_size))
        while waiting:
            run = waiting.pop()
            further = context[[0] * len(run)] if self.whole.context is None else self.whole.context[run]
            try:
                with explained(f"The network fails on {source.where(int(run[0]))}", "Leave it out."):
                    scores = network.scores(source.read_checked(run), further)
                halves.check(scores)
            except InputError as error:
                self._logits |= dict.fromkeys(run.tolist())
                waiting += list(run[:, None]) if len(run) > 1 else []
                faults += [error] if len(run) == 1 else []
            else:
                self._logits |= dict(zip(run.tolist(), network.reading.logits(scores).cpu()))
        if faults:
            warnings.warn(f"Left out of the distractors: {len(faults):,}. {faults[0]}", stacklevel=2)
        sound = {row: logits for row in rows if (logits := self._logits[row]) is not None}
        return torch.tensor([*sound]), torch.stack([*sound.values()]) if sound else torch.empty(0, 1)


def read_distractors(
    given: Any, images: Images, context: Context, choose: int | None, opened: Callable[[Any], Images]
) -> Pool | Callable[[int], Offer]:
    """Return a pool, or a function from an image's row to its own distractors."""
    check_count(choose, "choose")

    def offer(part: Any) -> Offer:
        source = opened(part)
        _check_alike(source, images)
        return Offer(source, range(len(source)), own_context(context, source))

    if _is_nested(given, len(images.layout.given)):
        if len(given) != len(images) or choose is not None:
            raise InputError(
                f"There are {len(given)} sets of distractors for {len(images)} images. Give one set for each image; "
                "or, with choose=, a single pool."
            )
        return lambda row: offer(given[row])
    whole = offer(given)
    if whole.source.dtype == torch.float32:  # Many images ask for the same files. A spool holds no more digits.
        whole = replace(whole, source=spooled(whole.source))
    if choose is not None or (isinstance(given, str | os.PathLike) and Path(given).expanduser().is_dir()):
        return Pool(whole, choose or CHOSEN)
    if 1 in (len(images), len(whole.rows)):
        return lambda _row: whole
    if len(whole.rows) != len(images):
        raise InputError(
            f"There are {len(whole.rows):,} distractors for {len(images):,} images. Give one for each image, or say "
            f"how many to choose from them for each, as with choose={CHOSEN} (--choose)."
        )
    return lambda row: Offer(whole.source, [row], whole.context)


def commonest_class(classes: Sequence[int], predicted: int) -> int:
    """Return the class of most distractors, passing over the image's own unless all have it."""
    called = Counter(classes)
    return max(called, key=lambda each: (each != predicted, called[each]))


def _is_nested(given: Any, axes: int) -> bool:
    if isinstance(given, Tensor | np.ndarray):
        return given.ndim == axes + 2
    if not (isinstance(given, list | tuple) and given):
        return False
    return isinstance(given[0], list) or getattr(given[0], "ndim", None) == axes + 1


def _check_alike(distractors: Images, images: Images) -> None:
    size, whole_numbers = images.layout.shape, [not each.dtype.is_floating_point for each in (distractors, images)]
    if distractors.layout.shape != size or (any(whole_numbers) and distractors.dtype != images.dtype):
        raise InputError(
            f"The distractors are {dimensions(distractors.layout.given)} ({distractors.dtype}), and the images "
            f"{dimensions(images.layout.given)} ({images.dtype}). Give both in one shape and on one scale; "
            "--size (size=) resizes pictures."
        )
    ours, theirs = images.affine(0), distractors.affine(0)
    if ours is not None and theirs is not None and (turned := Grid(size, theirs).turned_from(Grid(size, ours))):
        raise InputError(f"{distractors.where(0)} is not stored as {images.where(0)} is: {turned}. {REORIENT}")
