"""What an explainer keeps between questions: the split network, and the distractors that it has seen."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elsewise.core.errors import InputError, explained
from elsewise.nets.classifier import Classifier
from elsewise.nets.context import Context
from elsewise.nets.examination import glanced
from elsewise.nets.inputs import Images
from elsewise.nets.network import Network, running
from elsewise.nets.split import Pass, Split
from elsewise.nets.tape import unfused
from elsewise.swaps.heads import head_of

MOST_BYTES_KEPT = 2**28
_FAILS = "The network fails on this image or its distractor", "Check their values."


class Misread(Exception):
    """The network's scores are not what they were taken for. Unlike an `InputError` in one row, it ends them all."""


@dataclass
class Seen:
    """A distractor. Its patches are described once they are needed for matching."""

    image: Tensor
    features: Tensor
    called: int
    patches: Tensor | None = None


class Halves:
    """A network in two halves, for one kind of input."""

    def __init__(
        self, classifier: Classifier, images: Images, context: Context, device: str | torch.device | None
    ) -> None:
        pair, self._context = _first_sound(images), context[[0]]
        network, expected = glanced(classifier, images, pair, context, device)
        self.probe, self._kind = pair[:1], _kind(classifier, images, context)
        with running(classifier, network.device), unfused():
            try:
                alone = network.scores(self.probe, self._context)
            except Exception:  # A squeeze() inside a network can make it fail on a batch of one.
                network = Network(classifier, replace(network.anatomy, needs_pairs=True), network.device)
                alone = network.scores(self.probe, self._context)
            change = network.reading.probabilities(alone) - network.reading.probabilities(expected[:1])
            if change.abs().max() > max(1e-3, 8 * torch.finfo(network.runner.dtype).eps):
                raise InputError(
                    "The network gives an image other scores when it is run again alone, even in evaluation mode. "
                    "Make its randomness depend on self.training, and take any statistics of each image rather "
                    "than of the batch."
                )
            self.network, self.split = network, Split.of(network, self.probe, self._context)
            self._witness = self.split.run(self.probe, self._context)
            self.head = head_of(self.split, self._witness)
        self._seen: OrderedDict[bytes, Seen] = OrderedDict()

    def still_hold(self, classifier: Classifier, images: Images, context: Context) -> bool:
        """Say whether the inputs are of the same kind, and the network gives exactly what it gave."""
        if _kind(classifier, images, context) != self._kind:
            return False
        with running(classifier, self.network.device), unfused():
            try:
                now = self.run(self.probe, self._context)
            except (InputError, Misread):
                return False
        return torch.equal(now.features, self._witness.features) and torch.equal(now.scores, self._witness.scores)

    def run(self, images: Tensor, context: Context, features: Tensor | None = None) -> Pass:
        with explained(*_FAILS):
            run = self.split.run(images, context, features)
        self.check(run.scores)
        return run

    def scores(self, images: Tensor, context: Context) -> Tensor:
        with explained(*_FAILS):
            scores = self.network.scores(images, context)
        self.check(scores)
        return scores

    def check(self, scores: Tensor) -> None:
        try:
            self.network.reading.check(scores)
        except InputError as error:
            if scores.isfinite().all():
                raise Misread(str(error)) from None
            raise

    def logits(self, scores: Tensor) -> Tensor:
        return self.network.reading.logits(scores).cpu()

    def seen(self, given: list[tuple[Tensor | InputError, Context]]) -> list[Seen | InputError]:
        """Return each distractor's features, or its fault. Those used last are remembered, by their values."""
        keys: list[Any] = [
            image if isinstance(image, InputError) else _digest(image, context) for image, context in given
        ]
        found: dict[Any, Seen | InputError] = {key: self._seen[key] for key in keys if key in self._seen}
        new = [
            (key, *each) for key, each in dict(zip(keys, given)).items() if isinstance(key, bytes) and key not in found
        ]
        for start in range(0, len(new), self.split.at_once):
            digests, images, contexts = zip(*new[start : start + self.split.at_once])
            found.update(zip(digests, self._looked_at(images, contexts)))
        for key, seen in found.items():
            if isinstance(seen, Seen):
                self._seen[key] = seen
                self._seen.move_to_end(key)
                size = 1.5 * (seen.image.nbytes + seen.features.nbytes)  # Half as much again, for its patches.
                while len(self._seen) > max(1, MOST_BYTES_KEPT / size):
                    self._seen.popitem(last=False)
        return [key if isinstance(key, InputError) else found[key] for key in keys]

    def _looked_at(self, images: Sequence[Tensor], contexts: Sequence[Context]) -> list[Seen | InputError]:
        try:
            run = self.run(torch.stack(tuple(images)), Context.joined(contexts))
        except InputError as error:
            if len(images) == 1:
                return [error]
            return [self._looked_at([image], [context])[0] for image, context in zip(images, contexts)]
        rows = zip(images, run.features, self.logits(run.scores).argmax(1).tolist())
        return [Seen(image.clone(), features.clone(), called) for image, features, called in rows]


def read_sound(source: Images, rows: np.ndarray) -> list[Tensor | InputError]:
    """Return each image as `read` does, or its fault."""
    try:
        return [*read(source, rows)]
    except InputError as error:
        return [error] if len(rows) == 1 else [read_sound(source, row)[0] for row in rows[:, None]]


def read(source: Images, rows: np.ndarray, fetched: Tensor | None = None) -> Tensor:
    """Return finite images, with channels first, and with all the digits that they have."""
    images = source.layout.to_standard(source.fetch(rows) if fetched is None else fetched)
    images = images if images.dtype == torch.float64 else images.float()
    return images if images.sum().isfinite() else source.read_checked(rows)


def _digest(image: Tensor, context: Context) -> bytes:
    digest = hashlib.sha256(np.ascontiguousarray(image.numpy()).data)
    for part in context.tensors:
        digest.update(part.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.digest()


def _first_sound(images: Images) -> Tensor:
    """Return two images that can be read. A bad one is no reason to give up the others."""
    sound, fault = [], None
    for row in range(len(images)):
        try:
            sound.append(read(images, np.array([row])))
        except InputError as error:
            fault = fault or error
        if len(sound) == 2:
            break
    if fault and not sound:
        raise fault
    return torch.cat([sound[0], sound[-1]])


def _kind(classifier: Classifier, images: Images, context: Context) -> tuple[object, ...]:
    weights = [(weight.dtype, weight.device, weight._version) for weight in classifier.net.parameters()]
    return images.layout, images.dtype, context.shapes, list(classifier.net.modules()), weights
