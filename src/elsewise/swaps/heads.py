"""Choosing the quickest way to try edits on a head, and checking it against the head itself."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from elsewise.nets.replay import Stretch, Values, agree, in_float64
from elsewise.nets.split import Pass, Split
from elsewise.nets.tape import Slot, Step
from elsewise.swaps.affine import affine_slots, weights_of
from elsewise.swaps.attention import Attention, attentions_in
from elsewise.swaps.summaries import Affine, After, Maximum, Spread, Summary, Whole

_MOST_EXACT_WORK = 2**25
_TRIED = 3  # Cells, and as many sources.


@dataclass(frozen=True, eq=False)
class Head:
    """A head as summaries of the grid, and a tail that leads from them to the end."""

    kind: str  # linear, reducing, attention or other.
    summaries: list[Summary]
    tail: Stretch
    linear: np.ndarray | None = None  # In float64: (cells or 1, classes, channels).
    exact: Stretch | None = None  # The whole head in float64, to settle what is close.
    shapes: tuple[torch.Size, ...] = ()  # Of one image's summaries.

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def needed(self, values: Values) -> dict[Slot, Tensor]:
        """Return the summaries and sides, as the tail takes them."""
        first = self.summaries[0]
        narrowed = first.narrowed if isinstance(first, Attention) else lambda value: value
        return {slot: narrowed(values[slot]) for slot in (*self.tail.starts, *self.tail.sides)}

    def edited(self, afters: list[After], rows: Tensor, columns: Tensor) -> list[Tensor]:
        """Return each summary after each edit of one of `rows` by one of `columns`, as (images, edits, ...)."""
        edits = len(rows) * len(columns)
        return [after(rows, columns).reshape(-1, edits, *shape) for shape, after in zip(self.shapes, afters)]


def head_of(split: Split, own: Pass) -> Head | None:
    """Return the quickest form of the head that gives its own results, or None if only whole passes do."""
    if not split.faithful:
        return None
    for form in _forms(split, own):
        # A form is a guess at the head's shapes, and a wrong one may not run at all.
        with suppress(RuntimeError, IndexError, ValueError):
            if (head := form()) is None:
                continue
            needed = head.needed(split.replayed(own, own.features))
            head = replace(head, shapes=tuple(needed[slot].shape for slot in head.tail.starts))
            if _holds(head, split, own):
                return head if head.linear is not None else replace(head, exact=_exact(split, own))
    return None


def _forms(split: Split, own: Pass) -> Iterator[Callable[[], Head | None]]:
    for attention in attentions_in(split):
        yield lambda found=attention: Head("attention", [found], found.tail(split))  # type: ignore[misc]
    yield lambda: _reducing(split, own)
    yield lambda: Head("other", [Whole(split.cut)], split.head)


def _exact(split: Split, own: Pass) -> Stretch | None:
    if split.head.work <= _MOST_EXACT_WORK:
        with suppress(RuntimeError):
            exact, values = split.head.in_float64(), {slot: in_float64(each) for slot, each in own.values.items()}
            grids = split.placed(values[split.cut], torch.stack([own.features, own.features.flip(1) * 2]).double())
            if agree(exact.tried_on([grids], values).many([grids], values)[0], own.values[split.end].flatten()):
                return exact
    return None


def _reducing(split: Split, own: Pass) -> Head | None:
    """Return a head that starts with affine maps, maxima or variances of the grid, if it does."""
    affine, values = affine_slots(split.head), split.replayed(own, own.features)
    summaries: list[Summary] = []
    for slot, pooling in dict(_exits(split, affine, values, own.features[0])).items():
        if pooling:
            summaries.append(pooling)
        elif _is_grid(split, slot) or (weights := weights_of(split, own, slot)) is None:
            return None
        else:
            summaries.append(Affine(slot, weights))
    tail = Stretch(split.head.steps, [summary.slot for summary in summaries], [split.end])
    if split.end not in affine or split.reading.kind != "logits":
        return Head("reducing", summaries, tail)
    assert weights is not None
    label, exact = split.reading.label, weights[..., : split.reading.outputs].cpu().double()
    exact = exact if label is None else torch.stack([torch.zeros_like(exact[..., 0]), exact[..., label]], 2)
    return Head("linear", summaries, tail, exact.transpose(1, 2).contiguous().numpy())


def _exits(split: Split, affine: set[Slot], values: Values, features: Tensor) -> Iterator[tuple[Slot, Summary | None]]:
    """Yield the slots at which the head stops being affine, with the summary of each that pools otherwise."""
    if split.end in affine:
        yield split.end, None
    for step in split.head.steps:
        if step.slots[0] not in affine and (read := [slot for slot in step.reads if slot in affine]):
            if pooling := _pooling(step, values, features):
                yield pooling.slot, pooling
            else:
                yield from ((slot, None) for slot in read)


def _pooling(step: Step, values: Values, features: Tensor) -> Summary | None:
    result, best = values[slot := step.slots[0]].flatten(), features.amax(0)
    if "max" in step.name and torch.equal(result, best.repeat(len(result) // len(best))):
        return Maximum(slot)
    if step.name in ("var", "std") and values[step.reads[0]].numel() == features.numel() == len(result) * len(features):
        correction = step.kwargs.get("correction")
        return Spread(slot, len(features) - (1 if correction is None else correction), step.name == "std")
    return None


def _is_grid(split: Split, slot: Slot) -> bool:
    """Say whether a slot is just the grid in another shape, whose weights would be a huge unit matrix."""
    return not any(step.work for step in Stretch(split.head.steps, [split.cut], [slot]).steps)


def _holds(head: Head, split: Split, own: Pass) -> bool:
    """Say whether some edits, with cells that are large enough to matter, end as they do in the recorded head."""
    (features,), first = own.features, torch.zeros(1, dtype=torch.long, device=own.features.device)
    sizes = (features.abs().mean() + 1e-6) * torch.tensor([1, 4, math.sqrt(split.cells)]).to(features)
    rows, columns = (torch.randperm(split.cells)[:_TRIED].to(features.device) for _ in range(2))
    sources = features.flip(0).clone()
    sources[columns] += sizes[: len(columns), None] * torch.rand(len(columns), features.shape[1]).to(features)
    values = split.replayed(own, own.features)
    afters = [summary.facing(split, own, sources[None])(values, own.features, first) for summary in head.summaries]
    needed = head.needed(values)
    starts = [each[0] for each in head.edited(afters, rows, columns)]
    ours = head.tail.tried_on([each[::2] for each in starts], needed).many(starts, needed)
    pairs = zip(ours[:: len(columns) + 1], rows, columns)
    return all(
        agree(end, split.replayed(own, features.index_put((row,), sources[column])[None])[split.end].flatten())
        for end, row, column in pairs
    )
