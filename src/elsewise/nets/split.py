"""A classifier in two halves: an extractor that gives a grid of features, and a head that turns it into scores."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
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
_WORK_AT_ONCE, _LEAST_AT_ONCE = 2**31, 16


@dataclass(frozen=True)
class Pass:
    """Some images' way through the user's own network."""

    features: Tensor  # (images, cells, channels)
    values: dict[Slot, Tensor]  # What the head reads, and its end, with one image after another along the first axis.
    scores: Tensor  # (images, outputs)

    def __getitem__(self, rows: np.ndarray | list[int]) -> "Pass":
        """Return some images' part. They are given in order."""
        if len(rows) == len(self.scores):
            return self
        index = torch.as_tensor(rows, device=self.features.device)

        def part(value: Tensor) -> Tensor:
            return value.unflatten(0, (len(self.scores), -1)).index_select(0, index).flatten(0, 1)

        return Pass(part(self.features), {slot: part(each) for slot, each in self.values.items()}, part(self.scores))


@dataclass(frozen=True, eq=False)
class Split:
    """Where a network was cut. It is valid inside `running` and `unfused` alone."""

    network: Network
    tap: Tap  # Its module is a description, since the grid need not be any module's output.
    head: Stretch
    reading: Reading  # Of the head's end, which lies before any last softmax or sigmoid.
    marks: dict[Mark, list[Slot]]
    work: int  # Of a whole pass.
    faithful: bool  # The recorded head gives the network's scores. If not, only whole passes do.
    bypassed: bool  # Some of the image reaches the scores without passing the grid.
    aligned: bool  # The grid lies over the image.
    at_once: int = 1  # The most images in one pass.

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
        leaving = [step for step in tape.steps if step.name in _LEAVING_TORCH]
        branches = any(not after.isdisjoint(step.reads) for step in leaving)
        split = cls(
            network, replace(tap, module=name), head, reading, marks, sum(step.work for step in tape.steps),
            faithful=not branches and all(step.repeatable for step in head.steps),
            bypassed=not downstream(tape.steps, [Slot(0)]).isdisjoint(head.sides) and not _is_residual(tape, head),
            aligned=lies_over_image(tape, Slot(0), cut, image, _spotted(image)),
        )  # fmt: skip
        split = replace(split, faithful=split.faithful and split._head_holds(image, context))
        # Only a small network gains by batches. Code that looks at values may do so for a whole batch.
        at_once = min(network.batch_size, _WORK_AT_ONCE // split.work)
        is_plain = split.faithful and not leaving and not network.anatomy.needs_pairs
        if is_plain and at_once >= _LEAST_AT_ONCE and split._batches_hold(image, context):
            return replace(split, at_once=at_once)
        return split

    @property
    def cut(self) -> Slot:
        return self.head.starts[0]

    @property
    def end(self) -> Slot:
        return self.head.ends[0]

    @property
    def cells(self) -> int:
        return math.prod(self.tap.grid)

    def run(self, images: Tensor, context: Context, features: Tensor | None = None) -> Pass:
        """Run the user's own network on some images; if `features` are given, with them in place of their own."""
        if len(images) == 1 < self.at_once:
            # torch convolves a lone image in another way, whose rounding would break ties between equal cells.
            return self.run(images[[0, 0]], context[[0, 0]], features)[[0]]
        with _Intercept(self, features) as seen:
            scores = _scores(self.network, images, context)
        grid = seen.values.get(self.cut)
        if grid is None or len(cells := cells_of(self.tap, grid[None])[0]) < len(images):
            raise InputError(
                f"The network did not reach its grid of features ({self.tap.module}) for this image. "
                "Name a layer that runs for every input, with Classifier(net, layers=[...])."
            )
        return Pass(cells[: len(images)].contiguous(), seen.values, scores)

    def placed(self, whole: Tensor, features: Tensor) -> Tensor:
        """Return a copy of the layer's `whole` output for each of `features`: (rows, images, cells, channels)."""
        copies = whole.expand(len(features), *whole.shape).clone(memory_format=torch.contiguous_format)
        cells_of(self.tap, copies).copy_(features)
        return copies

    def replayed(self, own: Pass, features: Tensor) -> dict[Slot, Tensor]:
        """Return every value in the head, for other features."""
        grid = self.placed(own.values[self.cut], features[None])[0]
        return self.head.run({**own.values, self.cut: grid}, len(features))

    def logits(self, ends: Tensor) -> Tensor:
        """Return the classes' logits for rows of the head's end."""
        scores = ends.reshape(len(ends), -1)[:, : self.reading.outputs]
        return self.reading.logits(scores.to(torch.promote_types(scores.dtype, torch.float32)))

    def reproduces(self, own: Pass) -> bool:
        """Say whether the recorded head gives what the network gave in this pass."""
        if not own.values.keys() >= {self.end, *self.head.sides}:
            return False
        try:
            end = self.replayed(own, own.features)[self.end]
        except (RuntimeError, IndexError, AttributeError, TypeError):  # An operation that cannot be repeated.
            return False
        return agree(end, own.values[self.end], self.network.runner.dtype)

    def _head_holds(self, image: Tensor, context: Context) -> bool:
        return self.reproduces(self.run(image, context, _shuffled(self.run(image, context).features)))

    def _batches_hold(self, image: Tensor, context: Context) -> bool:
        """Say whether two unlike images give together what each gives alone, with other features too."""
        images, dtype = torch.cat([image, image.flip(-1) * 0.6 - 0.2 * image.std()]), self.network.runner.dtype
        try:
            other = _shuffled(self.run(images, context[[0, 0]]).features)
            for features in (None, other):
                both = self.run(images, context[[0, 0]], features)
                for row in (0, 1):
                    ours, alone = (
                        both[[row]],
                        self.run(images[[row]], context, features if features is None else other[[row]]),
                    )
                    pairs = [(ours.scores, alone.scores), *((ours.values[s], v) for s, v in alone.values.items())]
                    if not all(agree(mine.double(), theirs.double(), dtype) for mine, theirs in pairs):
                        return False
            return self.reproduces(both)
        except Exception:  # The user's code may refuse such an image, and its layers may have the batch elsewhere.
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


def _shuffled(features: Tensor) -> Tensor:
    return features[:, torch.randperm(features.shape[1])] * (0.5 + torch.rand(features.shape)).to(features)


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
