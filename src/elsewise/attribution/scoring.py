"""The number that a map explains: a class's logit, whatever the network returns."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from elsewise.attribution.audit import Audit, Refusal
from elsewise.attribution.operations import PIECEWISE_LINEAR, Kind
from elsewise.attribution.watching import Rules, Watch
from elsewise.core.errors import InputError
from elsewise.core.scores import last_operation
from elsewise.nets.classifier import Classifier
from elsewise.nets.context import Context
from elsewise.nets.devices import CPU
from elsewise.nets.examination import glanced
from elsewise.nets.freezing import uncompiled
from elsewise.nets.inputs import Images
from elsewise.nets.network import FULL_PRECISION, Network, Pace, running


@dataclass(frozen=True)
class Scorer:
    """A network, and what a trial showed of it. It is valid inside `running` alone."""

    network: Network
    pace: Pace
    unsquashes: bool  # Its logits are taken from before its last softmax or sigmoid.
    piecewise_linear: bool
    operations: Counter[Kind]
    found: dict[str, Any] = field(default_factory=dict)  # What a method has found out since, for its next use.

    @classmethod
    def of(
        cls, classifier: Classifier, images: Images, context: Context, device: str | torch.device | None, reorders: bool
    ) -> Self:
        """Run the network on two images, and then on one as the method will: if it `reorders`, channels last."""
        pair = images.read_checked(np.array([0, len(images) - 1]))
        if torch.equal(pair[0], pair[1]):  # Twins would not show that the network mixes its batch.
            pair[1] = pair[0].flip(-1).lerp(pair[0].amax(), 0.5)
        # Nor would an image that holds the batch's extremes show a division by the batch's maximum.
        pair[0] = pair[0].clamp(*pair[1].aminmax()).lerp(pair[1].mean(), 0.5)
        network, expected = glanced(classifier, images, pair, context, device)
        anatomy = network.anatomy
        quick = Pace(channels_last=reorders and network.device == CPU and anatomy.layout.given == anatomy.shape)
        in_pairs = Network(classifier, replace(anatomy, needs_pairs=True), network.device)
        tolerance = max(1e-3, 8 * torch.finfo(network.runner.dtype).eps) * float(
            expected.nan_to_num(0, 0, 0).abs().max()
        )
        failure: Exception | None = None
        with running(classifier, network.device):
            for way, pace in ((network, quick), (network, FULL_PRECISION), (in_pairs, FULL_PRECISION)):
                try:
                    scorer, scores = cls._tried(way, pace, pair[:1], context[:1])
                except Exception as error:
                    failure = error
                    continue
                if torch.allclose(scores, expected[:1], 0, tolerance):
                    return scorer
                failure = None
        raise failure or InputError(
            "The network gives an image other scores when it is run again alone, even in evaluation mode. Make its "
            "randomness depend on self.training, and take any statistics of each image rather than of the batch."
        )

    @classmethod
    def _tried(cls, network: Network, pace: Pace, image: Tensor, context: Context) -> tuple[Self, Tensor]:
        net, audit = network.classifier.net, Audit("", PIECEWISE_LINEAR)
        watch = Watch(net, audit, network.reading.kind != "logits")
        audit.begin(image := image.to(network.device, copy=True).requires_grad_())
        with torch.enable_grad(), uncompiled(), watch:
            scores = network.scores(image, context, pace)
        logits = _before_squash(network, watch, scores)
        try:
            audit.end(scores if logits is None else logits, net)
        except Refusal:
            straight = False
        else:
            straight = logits is not None or network.reading.kind == "logits"
        return cls(network, pace, logits is not None, straight, audit.counts), scores.detach()

    @property
    def net(self) -> nn.Module:
        return self.network.classifier.net

    @property
    def description(self) -> str:
        reading = self.network.reading
        if reading.kind == "logits" or self.unsquashes:
            return "logit"
        return "log-probability" if reading.label is None else "log-odds"

    def __call__(self, batch: Tensor, target: Tensor, context: Context, rules: Rules) -> tuple[Tensor, Tensor]:
        """Return each image's score for its target, and all that the network gave for it."""
        reading, watch = self.network.reading, Watch(self.net, rules, self.unsquashes)
        rules.begin(batch)
        with uncompiled(), watch:
            outputs = self.network.scores(batch, context, self.pace)
        logits = watch.squash[1] if watch.squash else outputs
        rules.end(logits, self.net)
        if watch.squash:
            logits, reading = logits.reshape(-1, reading.outputs)[: len(batch)].float(), replace(reading, kind="logits")
        if reading.label is None:
            return reading.logits(logits).gather(1, target[:, None])[:, 0], outputs.detach()
        return replace(reading, threshold=0.5).logits(logits)[:, 1] * (2 * target - 1), outputs.detach()


def _before_squash(network: Network, watch: Watch, scores: Tensor) -> Tensor | None:
    """Return the logits, if the scores are nothing but their softmax or sigmoid."""
    if watch.squash is None:
        return None
    (name, logits, squashed), reading = watch.squash, network.reading
    same_node = last_operation(scores, ("Log", "Exp")) is last_operation(squashed)
    if not same_node or ("sigmoid" in name) != (reading.label is not None) or logits.numel() % reading.outputs:
        return None
    rows = logits.detach().float().reshape(-1, reading.outputs)
    made = replace(reading, kind="logits").probabilities(rows[:1])
    alike = torch.allclose(made, reading.probabilities(scores.detach()), 0, 1e-2)
    return logits if alike and len(rows) == 1 + network.anatomy.needs_pairs else None
