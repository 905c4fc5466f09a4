"""A classifier in two halves: an extractor that gives a grid of features, and a head that turns it into scores."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from elsewise.core.errors import InputError
from elsewise.nets.context import Context
from elsewise.nets.cutting import cells_of, last_grid, lies_over_image
from elsewise.nets.discovery import find_taps, possible_taps
from elsewise.nets.network import Network
from elsewise.nets.outputs import Reading
from elsewise.nets.replay import Stretch, agree
from elsewise.nets.tape import Mark, Marking, Recorder, Slot, Tape, downstream, results_of, works_in_place
from elsewise.nets.taps import Tap, listening

_SQUASHES = {"_softmax": False, "_log_softmax": False, "sigmoid": True, "log_sigmoid_forward": True}  # Of one label?
_AFTER_SQUASH = ("log", "exp", "clone", "_to_copy", "_unsafe_view")
_LEAVING_TORCH = ("_local_scalar_dense", "equal", "allclose", "is_nonzero", "nonzero")


@dataclass(frozen=True)
class Pass:
    """One image's way through the user's own network."""

    features: Tensor  # (cells, channels)
    values: dict[Slot, Tensor]  # What the head reads, and its end.
    scores: Tensor  # (1, outputs)


@dataclass(frozen=True, eq=False)
class Split:
    """Where a network was cut. It is valid inside `running` and `unfused` alone.

    Each pass takes one image, so that features do not depend on the batch, down to the last digit.
    """

    network: Network
    tap: Tap  # Its module is a description, since the grid need not be any module's output.
    head: Stretch
    reading: Reading  # Of the head's end, which lies before any last softmax or sigmoid.
    marks: dict[Mark, list[Slot]]
    work: int  # Of a whole pass.
    faithful: bool  # The recorded head gives the network's scores. If not, only whole passes do.
    bypassed: bool  # Some of the image reaches the scores without passing the grid.
    aligned: bool  # The grid lies over the image.

    @classmethod
    def of(cls, network: Network, image: Tensor, context: Context) -> Self:
        """Cut the network, by running it on one image, which is a batch with channels first."""
        tape, named, taps, scores, output = _recorded(network, image, context)
        end, reading = _before_squash(tape, output, network.reading, scores)
        batch = torch.Size([1 + network.anatomy.needs_pairs, *image.shape[1:]])
        found = next(iter(taps.items()), None) if network.classifier.layers else last_grid(tape, taps, end, batch)
        if found is None:
            raise InputError(
                "The network has no spatial layer whose cells affect its scores, so there are no regions to swap. "
                "Swaps need a convolution or patches; for other networks, use Attribution or CounterfactualMaps."
            )
        cut, tap = found
        head, after = Stretch(tape.steps, [cut], [end]), downstream(tape.steps, [cut])
        marks: dict[Mark, list[Slot]] = {}
        for slot in {cut, end, *head.sides}:
            marks.setdefault(tape.steps[slot.step].mark, []).append(slot)
        before = max((slot for slot in named if slot <= cut), default=None)
        name = named.get(cut) or tape.steps[cut.step].name + (f" after {named[before]}" if before else "")
        branches = any(step.name in _LEAVING_TORCH and not after.isdisjoint(step.reads) for step in tape.steps)
        split = cls(
            network, replace(tap, module=name), head, reading, marks, sum(step.work for step in tape.steps),
            faithful=not branches and all(step.repeatable for step in head.steps),
            bypassed=not downstream(tape.steps, [Slot(0)]).isdisjoint(head.sides) and not _is_residual(tape, head),
            aligned=lies_over_image(tape, Slot(0), cut, image, _spotted(image)),
        )  # fmt: skip
        return replace(split, faithful=split.faithful and split._head_holds(image, context))

    @property
    def cut(self) -> Slot:
        return self.head.starts[0]

    @property
    def end(self) -> Slot:
        return self.head.ends[0]

    @property
    def cells(self) -> int:
        return math.prod(self.tap.grid)

    def run(self, image: Tensor, context: Context, features: Tensor | None = None) -> Pass:
        """Run the user's own network on one image; if `features` are given, with them in place of its own."""
        with _Intercept(self, features) as seen:
            scores = _scores(self.network, image, context)
        if self.cut not in seen.values:
            raise InputError(
                f"The network did not reach its grid of features ({self.tap.module}) for this image. "
                "Name a layer that runs for every input, with Classifier(net, layers=[...])."
            )
        return Pass(cells_of(self.tap, seen.values[self.cut][None])[0, 0].contiguous(), seen.values, scores)

    def placed(self, whole: Tensor, features: Tensor) -> Tensor:
        """Return a copy of the layer's `whole` output for each of `features`, shaped (rows, cells, channels)."""
        copies = whole.expand(len(features), *whole.shape).clone(memory_format=torch.contiguous_format)
        cells_of(self.tap, copies).copy_(features[:, None])
        return copies

    def replayed(self, own: Pass, features: Tensor) -> dict[Slot, Tensor]:
        """Return every value in the head, for other features."""
        return self.head.run({**own.values, self.cut: self.placed(own.values[self.cut], features[None])[0]})

    def logits(self, ends: Tensor) -> Tensor:
        """Return the classes' logits for rows of the head's end."""
        scores = ends.reshape(len(ends), -1)[:, : self.reading.outputs]
        return self.reading.logits(scores.to(torch.promote_types(scores.dtype, torch.float32)))

    def reproduces(self, own: Pass) -> bool:
        """Say whether the recorded head gives what the network gave in this pass."""
        if not own.values.keys() >= {self.end, *self.head.sides}:
            return False
        return agree(self.replayed(own, own.features)[self.end], own.values[self.end], self.network.runner.dtype)

    def _head_holds(self, image: Tensor, context: Context) -> bool:
        features = self.run(image, context).features
        other = features[torch.randperm(len(features))] * (0.5 + torch.rand(features.shape)).to(features)
        try:
            return self.reproduces(self.run(image, context, other))
        except (RuntimeError, AttributeError, TypeError):  # An operation that cannot be repeated.
            return False


class _Intercept(Marking):
    """Keeps the values that the head reads, and may put other features in place of the grid."""

    def __init__(self, split: Split, features: Tensor | None) -> None:
        super().__init__()
        self.split, self.features = split, features
        self.values: dict[Slot, Tensor] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = results_of(result := op(*args, **kwargs or {}))
        for slot in self.split.marks.get(self.mark(op, results), ()):
            value = results[slot.part]
            if slot == self.split.cut and self.features is not None:
                edited = self.split.placed(value, self.features[None])[0]
                value = results[slot.part] = (value if works_in_place(op) else torch.empty_like(value)).copy_(edited)
                result = value if isinstance(result, Tensor) else type(result)(results)
            self.values[slot] = value.clone(memory_format=torch.contiguous_format)
        return result


def _scores(network: Network, image: Tensor, context: Context) -> Tensor:
    # The copies are the first steps on the tape, and the image's is the very first.
    return network.scores(image.clone(), context.each(torch.clone))


def _recorded(
    network: Network, image: Tensor, context: Context
) -> tuple[Tape, dict[Slot, str], dict[Slot, Tap], Tensor, Slot]:
    """Return a pass's tape, the modules that return its slots, their grids, and the scores with their slot."""
    net, layers = network.classifier.net, network.classifier.layers

    def run(probe: Tensor) -> Tensor:
        return network.scores(probe, context[[0, 0]])

    found = find_taps(net, run, image[0], layers[-1:]) if layers else possible_taps(net, run, image[0])
    by_call = {(tap.module, tap.call): tap for tap in found}
    recorder, named, taps = Recorder([image, *context.tensors]), dict[Slot, str](), dict[Slot, Tap]()

    def note(name: str, call: int, output: Tensor) -> None:
        if slot := recorder.slot_of(output):
            named[slot] = name
            if tap := by_call.get((name, call)):
                taps[slot] = tap

    with listening(net, [name for name, _ in net.named_modules() if name], note), recorder:
        scores = _scores(network, image, context)
    output = recorder.slot_of(scores)
    assert output is not None  # Examining the network showed that the scores depend on the image.
    return recorder.tape, named, taps, scores, output


def _before_squash(tape: Tape, output: Slot, reading: Reading, scores: Tensor) -> tuple[Slot, Reading]:
    """Return the logits, if the scores are just their softmax or sigmoid, which would hide a linear head."""
    step = tape.steps[output.step]
    while (step.op.is_view or step.name in _AFTER_SQUASH) and step.reads:
        step = tape.steps[step.reads[0].step]
    if reading.kind != "logits" and _SQUASHES.get(step.name) == (reading.label is not None):
        plain, logits = replace(reading, kind="logits"), tape.values[step.reads[0]].reshape(1, -1).float()
        if logits.shape[1] in (reading.outputs, 2 * reading.outputs):
            made = plain.probabilities(logits[:, : reading.outputs])
            if torch.allclose(made, reading.probabilities(scores), 0, 1e-2):
                return step.reads[0], plain
    return output, reading


def _is_residual(tape: Tape, head: Stretch) -> bool:
    """Say whether the only sides are tokens like the grid's own, of which the head reads just the class token."""
    shape = tape.values[head.starts[0]].shape
    return len(shape) == 3 and all(tape.values[side].shape[:2] == shape[:2] for side in head.sides)


def _spotted(image: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the image with a bright spot near one corner, and near the opposite one; and where the spot is."""
    sides = torch.tensor(image.shape[2:])
    for shares in ([0.2, 0.8, 0.35], [0.8, 0.2, 0.65]):
        width = (sides // 10).clamp(min=1)
        start = (torch.tensor(shares[: len(sides)]) * sides - width / 2).long().clamp(min=0)
        spotted = image.clone()
        spotted[:, :, *map(slice, start, start + width)] += 4 * (image.max() - image.min()) + 1e-6
        yield spotted, (start + width / 2) / sides
