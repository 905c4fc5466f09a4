"""The generator and the frozen classifier together: the one path by which any counterfactual is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from elsewise.maps.recipes import Recipe
from elsewise.metrics.changes import Change
from elsewise.metrics.fragility import Check
from elsewise.nets.context import Context
from elsewise.nets.devices import mixed_precision
from elsewise.nets.network import FULL_PRECISION, Network, Pace
from elsewise.nets.values import Values


@dataclass(frozen=True)
class Editor:
    """Works on images in [0, 1], and on rows of weights over the `known` classes."""

    network: Network
    generator: nn.Module
    recipe: Recipe
    values: Values
    known: Tensor
    harmless: tuple[Change, ...]
    pace: Pace = FULL_PRECISION
    bf16: bool = False  # For our own networks.

    @property
    def check(self) -> Check:
        return Check(self.network, self.values, self.harmless, self.pace)

    def autocast(self) -> torch.autocast:
        return mixed_precision(self.network.device, self.bf16)

    def edit(self, images: Tensor, taps: Sequence[Tensor], target: Tensor, own: Tensor) -> Tensor:
        """Return the edited images, not yet clipped."""
        taps = [tap if self.bf16 and tap.dtype == torch.bfloat16 else tap.float() for tap in taps]
        with self.autocast():
            return self.generator(images, taps, target if self.recipe.sees_target else torch.zeros_like(target), own)

    def tapped(self, images: Tensor, context: Context) -> tuple[Tensor, list[Tensor]]:
        """Return the logits of all the classifier's classes, and the taps."""
        scores, taps = self.network.tapped(self.values.from_unit(images), context, self.pace)
        return self.network.reading.logits(scores), taps

    def logits(self, images: Tensor, context: Context) -> Tensor:
        return self.check.logits(images, context)

    def class_loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """Return each image's cross-entropy. Classes that are not known compete as well."""
        return -(logits.log_softmax(1).index_select(1, self.known).clamp(min=-1e4) * target).sum(1)
