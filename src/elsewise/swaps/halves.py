"""What an explainer keeps between questions: the split network, and the distractors that it has seen."""

import hashlib
from collections import OrderedDict
from dataclasses import dataclass, replace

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


class Misread(Exception):
    """The network's scores are not what they were taken for. Unlike an `InputError` in one row, it ends them all."""


@dataclass
class Seen:
    """A distractor. Its patches are described once they are needed for matching."""

    image: Tensor
    features: Tensor
    logits: Tensor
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

    def run(self, image: Tensor, context: Context, features: Tensor | None = None) -> Pass:
        with explained("The network fails on this image or its distractor", "Check their values."):
            run = self.split.run(image, context, features)
        self.check(run.scores)
        return run

    def check(self, scores: Tensor) -> None:
        try:
            self.network.reading.check(scores)
        except InputError as error:
            if scores.isfinite().all():
                raise Misread(str(error)) from None
            raise

    def logits(self, run: Pass) -> Tensor:
        return self.network.reading.logits(run.scores)[0].cpu()

    def seen(self, image: Tensor, context: Context) -> Seen:
        """Return a distractor's features. Those used last are remembered, by the values of the image."""
        digest = hashlib.sha256()
        for part in (image, *context.tensors):
            digest.update(part.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        if (key := digest.digest()) not in self._seen:
            run = self.run(image, context)
            self._seen[key] = Seen(image[0], run.features, self.logits(run))
            # Half as much again, for its patches.
            if 1.5 * len(self._seen) * (image.nbytes + run.features.nbytes) > MOST_BYTES_KEPT and len(self._seen) > 1:
                self._seen.popitem(last=False)
        self._seen.move_to_end(key)
        return self._seen[key]


def read_one(source: Images, row: int, fetched: Tensor | None = None) -> Tensor:
    """Return a batch of one finite image, with channels first, and with all the digits that it has."""
    image = source.layout.to_standard(source.fetch(np.array([row])) if fetched is None else fetched)
    image = image if image.dtype == torch.float64 else image.float()
    return image if image.sum().isfinite() else source.read_checked(np.array([row]))


def _first_sound(images: Images) -> Tensor:
    """Return two images that can be read. A bad one is no reason to give up the others."""
    sound, fault = [], None
    for row in range(len(images)):
        try:
            sound.append(read_one(images, row))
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
