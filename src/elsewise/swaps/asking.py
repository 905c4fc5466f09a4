"""One image's question, from its distractors to a row of the answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from elsewise.core.errors import InputError
from elsewise.core.limits import MOST_SWAP_PAIRS
from elsewise.core.status import Status
from elsewise.nets.context import Context
from elsewise.nets.split import Pass
from elsewise.swaps.answer import Distractor, Edit
from elsewise.swaps.boxes import box_of, paste
from elsewise.swaps.distractors import Offer, Pool, commonest_class
from elsewise.swaps.halves import Halves, Seen, read_one
from elsewise.swaps.matching import Matcher, likeness
from elsewise.swaps.search import Found, Search
from elsewise.swaps.settings import Settings


@dataclass
class Row:
    """An image's entries in the answer, under the same names. It is filled in as far as the question gets."""

    status: Status = Status.NOT_FOUND
    notes: str | None = None
    edits: list[Edit] = field(default_factory=list)
    distractors: dict[int, Distractor] = field(default_factory=dict)
    looks: Tensor = field(default_factory=lambda: torch.empty(0, 2, 0))
    predicted: int = -1
    target: int = -1
    probability_before: float = math.nan
    probability_after: float = math.nan
    picture_probability: float = math.nan
    picture_flips: bool = False


@dataclass(frozen=True)
class Asker:
    halves: Halves
    distractors: Pool | Callable[[int], Offer]
    settings: Settings
    matcher: Matcher | None

    def ask(self, row: Row, number: int, image: Tensor, context: Context, target: int | None) -> Tensor:
        """Fill in `row` for a batch of one image, and return its composite."""
        halves = self.halves
        own = halves.run(image, context)
        logits = halves.logits(own)
        row.predicted, seen = int(logits.argmax()), dict[int, Seen]()
        if target != row.predicted:
            offer, seen, target = self._offered(row, number, context, logits, target)
        assert target is not None
        row.target = target
        row.probability_before = row.probability_after = row.picture_probability = self._probability(logits, target)
        if target == row.predicted:
            row.status = Status.ALREADY
            row.notes = "The distractor is of the image's own class. Give another, or a target." if seen else None
            return image
        sources = torch.cat([each.features for each in seen.values()])
        head = halves.head if halves.head and halves.split.reproduces(own) else None
        search = Search(halves.split, head, own, sources, target, partial(halves.run, image, context), self.settings)
        found = search.result(self._likeness(image, list(seen.values())))
        remarks = [found.note, row.notes]
        if found.confirmed:
            image = self._edited(row, found, image, context, offer, seen)
            row.looks = _looks(own, sources, found)
        elif all(int(each.logits.argmax()) != target for each in seen.values()):
            remarks.append("The network calls none of its distractors the target.")
        row.status, row.notes = found.status, " ".join(filter(None, remarks)) or None
        return image

    def _offered(
        self, row: Row, number: int, context: Context, logits: Tensor, target: int | None
    ) -> tuple[Offer, dict[int, Seen], int]:
        """Return the image's distractors, the features of those that are sound, and the target."""
        most = MOST_SWAP_PAIRS // self.halves.split.cells**2
        if isinstance(self.distractors, Pool):
            offer, target = self.distractors.best(self.halves, context, logits, target, most)
        elif len((offer := self.distractors(number)).rows) > most:
            raise InputError(
                f"{len(offer.rows):,} distractors are past the limit of {MOST_SWAP_PAIRS:,} pairs of cells. "
                f"Give up to {most:,}, or let the best be chosen with choose= (--choose)."
            )
        seen, faults = {}, []
        for place in offer.rows:
            try:
                further = context if offer.context is None else offer.context[[place]]
                seen[place] = self.halves.seen(read_one(offer.source, place), further)
            except InputError as error:
                faults.append(error)
        if not seen:
            raise InputError(f"Its distractor cannot be used. {faults[0]}")
        row.notes = f"Left out of its distractors: {len(faults)}. {faults[0]}" if faults else None
        if target is None:
            target = commonest_class([each.logits for each in seen.values()], row.predicted)
        return offer, seen, target

    def _likeness(self, image: Tensor, seen: list[Seen]) -> np.ndarray | None:
        if self.matcher is None:
            return None
        describe, others = partial(self.matcher.patches, device=self.halves.network.device), []
        for each in seen:
            each.patches = describe(each.image[None]) if each.patches is None else each.patches
            others.append(each.patches)
        return likeness(describe(image), others, self.halves.split.tap.grid)

    def _edited(
        self, row: Row, found: Found, image: Tensor, context: Context, offer: Offer, seen: dict[int, Seen]
    ) -> Tensor:
        """Note the edits, and what the network makes of the same edits in pixels."""
        assert found.confirmed is not None
        split, places, composite = self.halves.split, list(seen), image.clone()
        grid, size = split.tap.grid, image.shape[2:]
        steps = [*map(torch.from_numpy, found.logits[:-1]), self.halves.logits(found.confirmed)]
        edits = []
        for (cell, source), logits in zip(found.pairs, steps):
            where = (tuple(map(int, np.unravel_index(at, grid))) for at in (cell, source % split.cells))
            edit = Edit(next(where), next(where), places[source // split.cells], self._probability(logits, row.target))
            other = seen[edit.distractor].image
            paste(composite[0], box_of(edit.cell, grid, size), other, box_of(edit.source, grid, size))
            edits.append(edit)
        pasted = self.halves.logits(self.halves.run(composite, context))
        row.edits, row.probability_after = edits, edits[-1].probability
        row.distractors = {
            e.distractor: Distractor(offer.source.name(e.distractor), seen[e.distractor].image) for e in edits
        }
        row.picture_flips = int(pasted.argmax()) == row.target
        row.picture_probability = self._probability(pasted, row.target)
        return composite

    def _probability(self, logits: Tensor, target: int) -> float:
        threshold = self.halves.network.reading.threshold
        if threshold != 0.5:  # The logits of one label were shifted, so that the larger is the decision.
            logits = logits + torch.tensor([0, math.log(threshold / (1 - threshold))])
        return float(logits.softmax(0)[target])


def _looks(own: Pass, sources: Tensor, found: Found) -> Tensor:
    """Return the edits' features as directions from each image's mean cell, since after a ReLU all look alike."""
    cells, chosen = torch.tensor(found.pairs).T
    means = sources.unflatten(0, (-1, len(own.features))).mean(1)[chosen // len(own.features)]
    pairs = torch.stack([own.features[cells] - own.features.mean(0), sources[chosen] - means], 1)
    return F.normalize(pairs.float(), dim=2).cpu()
