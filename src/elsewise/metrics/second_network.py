"""A judge that is a network trained apart from the classifier: the user's own, or a small one trained here."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from elsewise.core.errors import InputError, dimensions, listing
from elsewise.metrics.supervised import train_on_batches
from elsewise.nets.classifier import Classifier
from elsewise.nets.context import Context
from elsewise.nets.devices import channels_last
from elsewise.nets.examination import examined
from elsewise.nets.fingerprint import weights_digest
from elsewise.nets.inputs import Images
from elsewise.nets.network import Network

FEATURES = 32
LONGEST_SIDE = {2: 32, 3: 20}
BATCH, EPOCHS, FEWEST_STEPS, MOST_STEPS = 64, 6, 100, 1000


class SecondNetwork(Protocol):
    """Has a name for itself, and one for its features."""

    name: str
    feature_name: str

    def look(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the class of each image, and a row of features."""


class SmallNetwork:
    """Of another build than most classifiers: a large kernel, pooling and no batch norm. It sees small copies."""

    def __init__(self, images: Tensor, classes: Tensor, seed: int = 0) -> None:
        channels, *size = images.shape[1:]
        shrink = max(1, max(size) / LONGEST_SIDE[len(size)])
        self.size = [math.ceil(cells / shrink) for cells in size]
        small = torch.cat([self._shrunk(part) for part in images.split(256)])
        self.mean = small.mean(0)
        self.spread = float(small.var(0, correction=0).mean().sqrt()) or 1.0
        self.known, places, counts = classes.unique(return_inverse=True, return_counts=True)
        members, starts = places.argsort(stable=True), counts.cumsum(0) - counts
        batch = BATCH if len(size) == 2 else BATCH // 4

        def draw() -> tuple[Tensor, Tensor]:
            # Every class as often as any other, since that is how the targets are drawn.
            drawn = torch.randint(len(counts), (batch,))
            return self._standard(small[members[starts[drawn] + torch.randint(2**31, (batch,)) % counts[drawn]]]), drawn

        steps = min(MOST_STEPS, max(FEWEST_STEPS, EPOCHS * len(images) // BATCH))
        self.net = train_on_batches(lambda: _build(channels, self.size, len(counts)), draw, steps, seed)
        self.name = f"a small network trained on {len(images):,} real images at {dimensions(self.size)}"
        self.feature_name = f"the {FEATURES} hidden features of {self.name}"

    @torch.no_grad()
    def look(self, images: Tensor) -> tuple[Tensor, Tensor]:
        body, head = self.net.children()
        features = torch.cat([body(self._standard(self._shrunk(part))) for part in images.split(256)])
        return self.known[head(features).argmax(1)], features

    def _shrunk(self, images: Tensor) -> Tensor:
        return images if list(images.shape[2:]) == self.size else F.interpolate(images, self.size, mode="area")

    def _standard(self, small: Tensor) -> Tensor:
        return channels_last((small - self.mean) / self.spread)


def _build(channels: int, size: list[int], classes: int) -> nn.Module:
    conv, pool, kernel = (nn.Conv2d, nn.MaxPool2d, 5) if len(size) == 2 else (nn.Conv3d, nn.MaxPool3d, 3)
    # The first layer strides, since pooling at full size would take longer than all the rest.
    body = nn.Sequential(conv(channels, 16, kernel, 2, kernel // 2), nn.ReLU())
    body.extend([conv(16, 32, 3, padding=1), pool(2, ceil_mode=True), nn.ReLU()])
    body.extend([nn.Flatten(), nn.Linear(32 * math.prod(-(-cells // 4) for cells in size), FEATURES)])
    return nn.Sequential(body, nn.Sequential(nn.LeakyReLU(0.1), nn.Linear(FEATURES, classes)))


class GivenNetwork:
    """The user's judge. Its features are its deepest grid, averaged over the cells."""

    def __init__(self, network: Network, classes: tuple[str, ...]) -> None:
        self.network, self.class_of = network, _matched(network.anatomy.names, classes)
        self.name = f"the given {type(network.classifier.net).__name__}"
        taps = network.anatomy.taps
        self.deepest = min(range(len(taps)), key=lambda number: math.prod(taps[number].grid), default=None)
        self.feature_name = f"the logits of {self.name}"
        if self.deepest is not None:
            tap = taps[self.deepest]
            self.feature_name = f"the {tap.channels} pooled features at layer {tap.module!r} of {self.name}"

    def look(self, images: Tensor) -> tuple[Tensor, Tensor]:
        classes, features = [], []
        for part in images.split(self.network.batch_size):
            scores, taps = self.network.tapped(part, Context())
            logits = self.network.reading.logits(scores)
            classes.append(logits.argmax(1).cpu())
            features.append((logits if self.deepest is None else taps[self.deepest].flatten(2).mean(2)).float().cpu())
            if not features[-1].isfinite().all() or logits.isnan().any():
                raise InputError("The judge returns NaN or infinite values. Check its weights and preprocessing.")
        return self.class_of[torch.cat(classes)], torch.cat(features)


@contextmanager
def given_network(judge: Classifier, explained: Network, images: Images) -> Iterator[GivenNetwork]:
    """Check the user's judge, and freeze it for the length of the block."""
    if weights_digest(judge.net) == weights_digest(explained.classifier.net):
        raise InputError("The judge is the classifier itself, so it would always agree. Give a network trained apart.")
    with ExitStack() as stack:
        try:
            network = stack.enter_context(examined(judge, images, Context(), explained.device))
        except InputError as error:
            raise InputError(f"The judge, which is given the images alone, cannot be used. {error}") from error
        yield GivenNetwork(network, explained.anatomy.names)


def _matched(names: tuple[str, ...], classes: tuple[str, ...]) -> Tensor:
    """Return the classifier's number for each of the judge's classes: by name where both have names."""
    numbered = tuple(map(str, range(len(classes))))
    if len(names) == len(classes) and (names == classes or numbered in (names, classes)):
        return torch.arange(len(classes))
    if sorted(names) != sorted(classes) or len(set(names)) < len(names):
        raise InputError(
            f"The judge's classes are {listing(names)}, and the classifier's {listing(classes)}. Give a judge of "
            "the same classes, and name them alike with Classifier(net, classes=...)."
        )
    return torch.tensor([classes.index(name) for name in names])
