"""Some images' questions, from their distractors to rows of the answer."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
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
from elsewise.nets.inputs import Images
from elsewise.nets.split import Pass
from elsewise.swaps.answer import Distractor, Edit
from elsewise.swaps.batch import Batch, log_odds
from elsewise.swaps.boxes import box_of, paste
from elsewise.swaps.distractors import Offer, Pool, commonest_class
from elsewise.swaps.halves import Halves, Seen, read_sound
from elsewise.swaps.matching import Matcher, likeness
from elsewise.swaps.search import Found, Search
from elsewise.swaps.settings import Settings
from elsewise.swaps.trials import images_at_once

_VALUES_AT_ONCE = 2**23  # Of the distractors and their features.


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


@dataclass
class Question:
    number: int
    target: int | None
    place: int = 0  # In its batch.
    row: Row = field(init=False)
    offer: Offer = field(init=False)
    seen: dict[int, Seen] = field(default_factory=dict)  # Its sound distractors, by their row in the offer's source.
    composite: Tensor | None = None
    failed: bool = False

    def __post_init__(self) -> None:
        self.row = Row(target=-1 if self.target is None else self.target)

    def fail(self, error: InputError) -> None:
        self.row.notes, self.failed = str(error), True


@dataclass(frozen=True)
class Asker:
    halves: Halves
    distractors: Pool | Callable[[int], Offer]
    settings: Settings
    matcher: Matcher | None

    def ask(self, asked: list[tuple[int, int | None]], images: Tensor, context: Context) -> list[Question]:
        """Answer for some images, each with its number and any target. If they fail together, each is tried alone."""
        questions = [Question(number, target, place) for place, (number, target) in enumerate(asked)]
        try:
            self._together(questions, images, context)
        except InputError as error:
            if len(asked) > 1:
                return [self.ask([each], images[[row]], context[[row]])[0] for row, each in enumerate(asked)]
            questions[0].fail(error)
        return questions

    def _together(self, questions: list[Question], images: Tensor, context: Context) -> None:
        halves = self.halves
        own = halves.run(images, context)
        logits = halves.logits(own.scores)
        for question, predicted in zip(questions, logits.argmax(1).tolist()):
            question.row.predicted = predicted
        waiting = [each for each in questions if each.target != each.row.predicted]
        for run in self._offered(waiting, context, logits, images[0].numel() + own.features[0].numel()):
            self._see(run, context)
            by_count = defaultdict(list)
            for each in run:
                if not each.failed and each.row.target != each.row.predicted:
                    by_count[len(each.seen)].append(each)
                elif not each.failed:
                    each.row.notes = "The distractor is of the image's own class. Give another, or a target."
            self._begin(run, logits)
            for alike in by_count.values():
                self._search(alike, images, context, own)
            for each in run:
                each.seen = {}
        self._begin([each for each in questions if each.target == each.row.predicted], logits)

    def _begin(self, questions: list[Question], logits: Tensor) -> None:
        """Note how things stand before any edit."""
        if rows := {each.place: each.row for each in questions if not each.failed}:
            for row, before in zip(rows.values(), self._of_targets(logits[[*rows]], [*rows.values()])):
                row.probability_before = row.probability_after = row.picture_probability = before
                row.status = Status.ALREADY if row.target == row.predicted else row.status

    def _offered(self, asked: list[Question], context: Context, logits: Tensor, size: int) -> Iterator[list[Question]]:
        """Find each image's distractors, and yield runs of questions whose distractors take little memory."""
        most, run, count = MOST_SWAP_PAIRS // self.halves.split.cells**2, list[Question](), 0
        for each in asked:
            try:
                if isinstance(self.distractors, Pool):
                    given = context[[each.place]], logits[each.place], each.target, most
                    each.offer, each.row.target = self.distractors.best(self.halves, *given)
                else:
                    each.offer = self.distractors(each.number)
                if len(each.offer.rows) > most:
                    raise InputError(
                        f"{len(each.offer.rows):,} distractors are past the limit of {MOST_SWAP_PAIRS:,} pairs of "
                        f"cells. Give up to {most:,}, or let the best be chosen with choose= (--choose)."
                    )
            except InputError as error:
                each.fail(error)
                continue
            run.append(each)
            if (count := count + len(each.offer.rows)) * size > _VALUES_AT_ONCE:
                yield run
                run, count = [], 0
        if run:
            yield run

    def _see(self, questions: list[Question], context: Context) -> None:
        """Find the features of each image's distractors, and from them its target if it has none."""
        wanted, read = defaultdict[Images, set[int]](set), {}
        for each in questions:
            wanted[each.offer.source].update(each.offer.rows)
        for source, rows in wanted.items():
            read[source] = dict(zip(sorted(rows), read_sound(source, np.array(sorted(rows)))))
        given = []
        for each in questions:
            offer, own = each.offer, context[[each.place]]
            given += [(read[offer.source][row], offer.context[[row]] if offer.context else own) for row in offer.rows]
        results = iter(self.halves.seen(given))
        for each in questions:
            found = dict(zip(each.offer.rows, results))
            each.seen = {row: seen for row, seen in found.items() if isinstance(seen, Seen)}
            faults = [error for error in found.values() if isinstance(error, InputError)]
            if not each.seen:
                each.fail(InputError(f"Its distractor cannot be used. {faults[0]}"))
                continue
            each.row.notes = f"Left out of its distractors: {len(faults)}. {faults[0]}" if faults else None
            if each.row.target < 0:
                each.row.target = commonest_class([seen.called for seen in each.seen.values()], each.row.predicted)

    def _search(self, questions: list[Question], images: Tensor, context: Context, own: Pass) -> None:
        """Search for images with the same number of distractors, in batches that suit the head."""
        split, head, places = self.halves.split, self.halves.head, [each.place for each in questions]
        head = head if head and split.reproduces(own[places]) else None
        size = len(places) if head else 1
        if head and head.linear is None:
            size = images_at_once(head, len(questions[0].seen) * split.cells**2)
        if len(places) > size:
            for start in range(0, len(places), size):
                self._search(questions[start : start + size], images, context, own)
            return
        sources = torch.cat([seen.features for each in questions for seen in each.seen.values()])
        batch = Batch(
            split, self.halves.run, images[places], context[places], own[places],
            sources.unflatten(0, (len(places), -1)), np.array([each.row.target for each in questions]),
        )  # fmt: skip
        alike = partial(self._likeness, self.matcher, batch, questions) if self.matcher else None
        results = Search(batch, head, self.settings).results(alike)
        if flipped := [row for row, found in enumerate(results) if len(found.pairs)]:
            self._edited([questions[row] for row in flipped], [results[row] for row in flipped], batch[flipped])
        for each, found in zip(questions, results):
            remarks = [found.note, each.row.notes]
            if not len(found.pairs) and all(seen.called != each.row.target for seen in each.seen.values()):
                remarks.append("The network calls none of its distractors the target.")
            each.row.status, each.row.notes = found.status, " ".join(filter(None, remarks)) or None

    def _likeness(self, matcher: Matcher, batch: Batch, questions: list[Question], row: int) -> np.ndarray:
        describe, others = partial(matcher.patches, device=self.halves.network.device), []
        for each in questions[row].seen.values():
            each.patches = describe(each.image[None]) if each.patches is None else each.patches
            others.append(each.patches)
        return likeness(describe(batch.images[[row]]), others, batch.split.tap.grid)

    def _edited(self, questions: list[Question], results: list[Found], batch: Batch) -> None:
        """Note the edits, and what the network makes of the same edits in pixels."""
        grid, cells, composites = batch.split.tap.grid, batch.split.cells, batch.images.clone()
        places = list(np.ndindex(grid))
        boxes = [box_of(place, grid, composites.shape[2:]) for place in places]
        made = []
        for each, found, composite in zip(questions, results, composites):
            numbers, edits = list(each.seen), []
            for (cell, source), chance in zip(found.pairs.tolist(), self._chances(found.odds, each.row.target)):
                edits.append(Edit(places[cell], places[source % cells], numbers[source // cells], chance))
                paste(composite, boxes[cell], each.seen[numbers[source // cells]].image, boxes[source % cells])
            made.append(edits)
        logits, rows = self.halves.logits(self.halves.scores(composites, batch.context)), [q.row for q in questions]
        pictures = zip(composites, logits.argmax(1).tolist(), self._of_targets(logits, rows))
        for each, edits, looks, (composite, called, chance) in zip(questions, made, _looks(batch, results), pictures):
            row, each.composite = each.row, composite
            row.edits, row.looks, row.probability_after = edits, looks, edits[-1].probability
            row.picture_flips, row.picture_probability = called == row.target, chance
            for number in (edit.distractor for edit in edits):
                row.distractors[number] = Distractor(each.offer.source.name(number), each.seen[number].image)

    def _of_targets(self, logits: Tensor, rows: list[Row]) -> list[float]:
        targets = np.array([row.target for row in rows])
        return self._chances(log_odds(logits[:, None].double(), targets)[:, 0].numpy(), targets)

    def _chances(self, odds: np.ndarray, targets: np.ndarray | int) -> list[float]:
        # The logits of one label were shifted by its threshold, so that the larger is the decision.
        threshold = self.halves.network.reading.threshold
        odds = odds + (2 * targets - 1) * math.log(threshold / (1 - threshold))
        return np.exp(-np.logaddexp(0, -odds)).tolist()


def _looks(batch: Batch, results: list[Found]) -> tuple[Tensor, ...]:
    """Return the edits' features as directions from each image's mean cell, since after a ReLU all look alike."""
    counts, own, size = [len(found.pairs) for found in results], batch.own.features, batch.split.cells
    rows, (cells, chosen) = np.arange(len(batch)).repeat(counts), np.concatenate([each.pairs for each in results]).T
    means = batch.sources.unflatten(1, (-1, size)).mean(2)[rows, chosen // size]
    pairs = torch.stack([own[rows, cells] - own.mean(1)[rows], batch.sources[rows, chosen] - means], 1)
    return F.normalize(pairs.float(), dim=2).cpu().split(counts)
