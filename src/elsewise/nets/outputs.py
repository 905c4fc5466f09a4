"""Reading what a network returns: logits, probabilities, log-probabilities, or one label of several."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from elsewise.core.errors import InputError
from elsewise.core.scores import Kind, in_unit_range, sum_to_one

_TINY = 1e-30


@dataclass(frozen=True)
class Reading:
    """How a network's scores become classes."""

    kind: Kind
    outputs: int
    label: int | None = None
    threshold: float = 0.5

    @property
    def classes(self) -> int:
        return self.outputs if self.label is None else 2

    @property
    def has_other_labels(self) -> bool:
        return self.label is not None and self.outputs > 1

    def logits(self, scores: Tensor) -> Tensor:
        """Return logits whose largest is the decision, with any threshold taken into account."""
        if self.label is None:
            return scores.clamp(min=_TINY).log() if self.kind == "probabilities" else scores
        odds = scores[:, self.label]
        if self.kind != "logits":
            present = self.label_probabilities(scores)[:, self.label]
            odds = present.clamp(min=_TINY).log() - (1 - present).clamp(min=_TINY).log()
        odds = odds - math.log(self.threshold / (1 - self.threshold))
        return torch.stack([torch.zeros_like(odds), odds], 1)

    def probabilities(self, scores: Tensor) -> Tensor:
        """Return the probability of each class."""
        if self.label is None:
            return self.logits(scores).softmax(1)
        present = self.label_probabilities(scores)[:, self.label]
        return torch.stack([1 - present, present], 1)

    def label_probabilities(self, scores: Tensor) -> Tensor:
        """Return the probability of every label of a multi-label network."""
        if self.kind == "probabilities":
            return scores
        return scores.sigmoid() if self.kind == "logits" else scores.exp()

    def check(self, scores: Tensor) -> None:
        """Refuse scores of real images that contradict this reading."""
        if scores.isnan().any() or scores.isposinf().any():
            raise InputError("The network returns NaN or infinite scores. Check its weights and preprocessing.")
        if self.kind == "probabilities" and not in_unit_range(scores):
            raise InputError(
                "The network's scores were read as probabilities, but some lie outside [0, 1]. "
                "Say what they are with Classifier(net, outputs='logits') or --outputs logits."
            )
        if self.kind == "probabilities" and self.label is None and not sum_to_one(scores):
            raise InputError(
                f"The network's {self.outputs} scores lie in [0, 1] but do not sum to one, so it seems to be a "
                "multi-label network. Choose one label with Classifier(net, label=...) or --label."
            )

    def __str__(self) -> str:
        if self.label is None:
            return f"{self.outputs} {self.kind}"
        one = {"logits": "logit", "probabilities": "probability", "log-probabilities": "log-probability"}
        what = f"one {one[self.kind]}" if self.outputs == 1 else f"label {self.label} of {self.outputs} {self.kind}"
        return f"{what}, present above a probability of {self.threshold:g}"


def scores_of(output: Any, count: int) -> Tensor:
    """Return the (count, outputs) scores in whatever a network returned."""
    if isinstance(output, Mapping) and ("logits" in output or len(output) == 1):
        output = output["logits"] if "logits" in output else next(iter(output.values()))
    output = getattr(output, "logits", output)
    parts = list(output.values()) if isinstance(output, Mapping) else output
    parts = parts if isinstance(parts, tuple | list) else [parts]
    fitting = [part for part in parts if _are_scores(part, count)]
    # Nothing says which entry of a dict holds the scores. In a tuple, by custom, they come first.
    if not fitting or (isinstance(output, Mapping) and len(fitting) > 1):
        shapes = ", ".join(str(tuple(p.shape)) if isinstance(p, Tensor) else type(p).__name__ for p in parts)
        raise InputError(
            f"For {count} images the network returns {shapes}, in which we cannot find one row of class "
            "scores for each image. Wrap it in a module that returns just those scores."
        )
    return fitting[0].reshape(count, -1).float()


def choose_reading(scores: Tensor, kind: Kind, label: int | None, threshold: float | None) -> Reading:
    """Return how to read `scores`."""
    outputs = scores.shape[1]
    if label is None and outputs == 1:
        label = 0
    if label is None and threshold is not None:
        raise InputError("A threshold applies to one output. Choose it with label= or --label.")
    return Reading(kind, outputs, label, 0.5 if threshold is None else threshold)


def _are_scores(part: Any, count: int) -> bool:
    if not isinstance(part, Tensor) or not part.is_floating_point():
        return False
    if count == 1:  # A network that ends in squeeze() drops the axis of a batch of one.
        return part.squeeze().ndim <= 1
    return part.shape[:1] == (count,) and part.squeeze().ndim <= 2
