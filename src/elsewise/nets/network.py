"""The frozen classifier as every method uses it: batches in; scores and features out."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self

import torch
from torch import Tensor

from elsewise.core.borrowing import frozen
from elsewise.core.classes import Classes
from elsewise.core.errors import InputError, dimensions
from elsewise.nets.classifier import Classifier
from elsewise.nets.context import Context
from elsewise.nets.devices import CPU, channels_last, has_fast_bf16, mixed_precision
from elsewise.nets.freezing import exact_arithmetic
from elsewise.nets.inputs import Layout
from elsewise.nets.outputs import Reading, scores_of
from elsewise.nets.taps import Tap, tapping


@dataclass(frozen=True)
class Anatomy:
    """What running a classifier showed."""

    layout: Layout
    reading: Reading
    taps: tuple[Tap, ...]
    names: tuple[str, ...]
    label_names: tuple[str, ...]  # Of all the outputs of a multi-label network.
    context_shapes: dict[str, list[int]]
    needs_pairs: bool  # A squeeze() inside a network can make it fail on a batch of one.

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        return cls(
            Layout(tuple(stored["layout"]["given"]), stored["layout"].get("bare_volume", False)),
            Reading(**stored["reading"]),
            tuple(map(Tap.from_stored, stored["taps"])),
            tuple(stored["names"]),
            tuple(stored["label_names"]),
            stored["context_shapes"],
            stored["needs_pairs"],
        )

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @cached_property
    def classes(self) -> Classes:
        return Classes(self.names)

    def check_layout(self, layout: Layout) -> None:
        """Refuse images unlike those that were examined."""
        if layout.shape != self.shape:
            raise InputError(
                f"These images are {dimensions(layout.given)}, but those of the fit were "
                f"{dimensions(self.layout.given)}. Give a batch of that shape; --size (size=) resizes pictures."
            )

    def check_context(self, context: Context) -> None:
        if context.shapes != self.context_shapes:
            raise InputError(
                f"The fit had context rows shaped {self.context_shapes}, and these are {context.shapes}. "
                "Pass context= (--context) as it was passed to fit."
            )


def anatomy_summary(anatomy: Anatomy) -> dict[str, Any]:
    """Return what every summary says of the classifier."""
    return {
        "shape": list(anatomy.shape),
        "outputs": str(anatomy.reading),
        "classes": list(anatomy.names),
        "taps": [asdict(tap) for tap in anatomy.taps],
    }


class Runner:
    """Calls the user's network on float32 batches with channels first, whatever it takes itself."""

    def __init__(self, classifier: Classifier, layout: Layout, device: torch.device) -> None:
        self.classifier, self.layout, self.device = classifier, layout, device
        weights = (p.dtype for p in classifier.net.parameters() if p.is_floating_point())
        self.dtype = next(weights, torch.float32)
        self._preprocess_on = device

    def prepared(self, batch: Tensor, quick_order: bool = False) -> Tensor:
        """Return what the network itself is given."""
        batch = self.layout.to_given(batch)
        # A copy, since the user's code may work in place, and may count on the usual memory order.
        batch = batch.to(self.device, copy=True, memory_format=torch.contiguous_format)
        if preprocess := self.classifier.preprocess:
            try:
                batch = preprocess(batch.to(self._preprocess_on, copy=True))
            except RuntimeError:
                if self._preprocess_on == CPU:
                    raise
                # A function usually keeps its mean and deviation on the CPU, where we cannot move them.
                self._preprocess_on = CPU
                return self.prepared(self.layout.to_standard(batch), quick_order)
        batch = batch.to(self.device, self.dtype)
        return channels_last(batch) if quick_order else batch

    def scores(self, batch: Tensor, context: Context, quick_order: bool = False) -> Tensor:
        further = context.to(self.device, self.dtype)
        output = self.classifier.net(self.prepared(batch, quick_order), *further.positional, **further.named)
        return scores_of(output, len(batch))


@dataclass(frozen=True)
class Pace:
    """Speed-ups that change the last digits. They serve fitting, and never a check."""

    bf16: bool = False
    channels_last: bool = False


FULL_PRECISION = Pace()


class Network:
    """A classifier whose anatomy is known. It is valid inside `running` alone."""

    def __init__(self, classifier: Classifier, anatomy: Anatomy, device: torch.device) -> None:
        self.classifier, self.anatomy, self.device = classifier, anatomy, device
        self.reading = anatomy.reading
        self.runner = Runner(classifier, anatomy.layout, device)
        self.exact_dtype = torch.float64 if self.runner.dtype == torch.float64 else torch.float32
        pixels = 2**18 if device == CPU else 2**21
        self.batch_size = min(2048, max(1, pixels // math.prod(anatomy.shape[1:])))

    def scores(self, batch: Tensor, context: Context, pace: Pace = FULL_PRECISION) -> Tensor:
        if len(batch) == 1 and self.anatomy.needs_pairs:
            return self.scores(torch.cat([batch, batch]), context[[0, 0]], pace)[:1]
        with mixed_precision(self.device, pace.bf16):
            return self.runner.scores(batch, context, pace.channels_last)

    def tapped(self, batch: Tensor, context: Context, pace: Pace = FULL_PRECISION) -> tuple[Tensor, list[Tensor]]:
        """Return the scores, and the features at each tap."""
        with tapping(self.classifier.net, self.anatomy.taps) as features:
            scores = self.scores(batch, context, pace)
        if missing := [tap.module for tap in self.anatomy.taps if tap not in features]:
            raise InputError(
                f"The network did not run its layer {missing[0]!r} for these images. "
                "Name layers that run for every input, with Classifier(net, layers=...)."
            )

        return scores, [features[tap][: len(batch)] for tap in self.anatomy.taps]

    def quickest_pace(self, batch: Tensor, context: Context) -> Pace:
        """Return the speed-ups under which the network still gives nearly the same scores for `batch`."""
        exact = self.reading.logits(self.scores(batch, context))
        # In bfloat16 a probability rounds to one early, and its gradient is lost.
        plain = self.reading.kind != "probabilities" and self.runner.dtype == torch.float32
        bf16 = plain and has_fast_bf16(self.device)
        order = self.anatomy.layout.given == self.anatomy.shape
        for pace in (Pace(bf16, order), Pace(bf16, False), Pace(False, order)):
            try:
                with torch.enable_grad():
                    logits = self.reading.logits(self.scores(batch.clone().requires_grad_(), context, pace))
                    logits.sum().backward()
            except (RuntimeError, TypeError):  # view() fails in another memory order, and some kernels in bf16.
                continue
            if (logits - exact).abs().mean() <= 0.1 * (exact - exact.mean(1, keepdim=True)).abs().mean():
                return pace
        return FULL_PRECISION


@contextmanager
def running(classifier: Classifier, device: torch.device) -> Iterator[None]:
    """Freeze the classifier on `device` for the length of the block."""
    preprocess = classifier.preprocess
    parts = torch.nn.ModuleList([classifier.net, *([preprocess] if isinstance(preprocess, torch.nn.Module) else [])])
    with frozen(parts, device), exact_arithmetic(device):
        yield


def home_of(classifier: Classifier) -> torch.device:
    """Return the device that the user keeps the network on."""
    return next((t.device for t in chain(classifier.net.parameters(), classifier.net.buffers())), CPU)
