"""The loss terms. Norms are means over elements, as in the code of the paper's authors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from elsewise.maps.batches import Batch
from elsewise.maps.critics import Critic
from elsewise.maps.editing import Editor
from elsewise.maps.measures import Measures
from elsewise.maps.recipes import Weights
from elsewise.nets.team import ALONE, Team


@dataclass
class Attempt:
    """One batch and what the generator makes of it. Each part is computed once, and only if a term needs it."""

    batch: Batch
    editor: Editor
    critic: Critic
    referee: nn.Module
    measures: Measures
    done: float  # The share of the fit that has passed.
    pressure: Tensor
    team: Team = ALONE

    def mean(self, values: Tensor) -> Tensor:
        """Return the mean over the batch of all processes. Only a term that is not linear in it needs this."""
        return self.team.summed(values.mean() * self.batch.share)

    @cached_property
    def before(self) -> tuple[Tensor, list[Tensor]]:
        with torch.no_grad():
            return self.editor.tapped(self.batch.images, self.batch.context)

    @cached_property
    def edited(self) -> Tensor:
        return self.editor.edit(self.batch.images, self.before[1], self.batch.target, self.batch.own)

    @cached_property
    def counterfactuals(self) -> Tensor:
        return self.edited.clamp(0, 1) if self.editor.recipe.clips else self.edited

    @cached_property
    def maps(self) -> Tensor:
        # Not clipped: an overshoot that cost nothing would let the fit run away.
        return (self.edited - self.batch.images).flatten(1)

    @cached_property
    def sizes(self) -> Tensor:
        return self.maps.abs().mean(1) / self.unit

    @property
    def unit(self) -> float:
        return self.measures.gap if self.editor.recipe.relative_size else 1.0

    @cached_property
    def after(self) -> tuple[Tensor, list[Tensor]]:
        """One pass serves both the class loss and the way back."""
        if self.editor.recipe.weights.cycle:
            return self.editor.tapped(self.counterfactuals, self.batch.context)
        return self.editor.logits(self.counterfactuals, self.batch.context), []

    def refereed(self, images: Tensor, noise: Tensor, classes: Tensor) -> Tensor:
        return F.cross_entropy(self.referee(self.measures.gist(images) + noise), classes, reduction="none")


def l1(attempt: Attempt) -> Tensor:
    return attempt.sizes.mean() * attempt.pressure


def l2(attempt: Attempt) -> Tensor:
    return (attempt.mean(attempt.maps.square()) + 1e-12).sqrt() / attempt.unit


def adversarial(attempt: Attempt) -> Tensor:
    fake, batch = attempt.counterfactuals, attempt.batch
    with attempt.editor.autocast():
        fooling = attempt.critic.fooling_loss(fake, torch.cat([batch.target, batch.own], 1))
    # On a larger picture the critic's pull is spread thin, and the L1 term would leave the rim of an object undone.
    large = attempt.editor.recipe.relative_size and fake.ndim == 4
    return (fooling * batch.changes).mean() * (min(3, max(1, math.prod(fake.shape[2:]) / 32**2)) if large else 1)


def cycle(attempt: Attempt) -> Tensor:
    """The way back, under the classifier's own posterior for the input, should end at the input."""
    editor, batch = attempt.editor, attempt.batch
    posterior = attempt.before[0].softmax(1)[:, editor.known]
    back = editor.edit(attempt.counterfactuals, attempt.after[1], posterior, batch.target)
    return (back - batch.images).abs().mean() / attempt.unit


def classification(attempt: Attempt) -> Tensor:
    target = attempt.batch.target * (1 - attempt.editor.recipe.label_smoothing)
    return attempt.editor.class_loss(attempt.after[0], target).mean()


def referee(attempt: Attempt) -> Tensor:
    """The new class should be plain from the gist alone."""
    batch = attempt.batch
    # Against the cost of a blind guess, so that the term weighs alike for two classes and for many.
    guess = math.log(1 + batch.target.shape[1])
    return (attempt.refereed(attempt.counterfactuals, batch.noise[0], batch.target) * batch.changes).mean() / guess


def analogy(attempt: Attempt) -> Tensor:
    """The map should resemble the difference between real lookalikes in the two classes.

    What the lookalikes share with the image cancels, and their own quirks average out over the fit. This
    shows where to edit long before the critic can, and then fades, since the critic draws more sharply.
    """
    if attempt.batch.analogy is None:
        return attempt.maps.new_zeros(())
    fading = 1 - attempt.done / attempt.editor.recipe.analogy_until
    return fading * (attempt.maps - attempt.batch.analogy.flatten(1)).abs().mean() / attempt.unit


def own_class(attempt: Attempt) -> Tensor:
    """An image that has the target already should be left alone."""
    return (attempt.sizes * (1 - attempt.batch.changes)).mean()


TERMS: dict[str, Callable[[Attempt], Tensor]] = {
    term.__name__: term for term in (l1, l2, adversarial, cycle, classification, referee, analogy, own_class)
}


def generator_loss(attempt: Attempt) -> Tensor:
    weights = attempt.editor.recipe.weights
    return torch.stack([getattr(weights, n) * term(attempt) for n, term in TERMS.items() if getattr(weights, n)]).sum()


def has_opponents(weights: Weights) -> bool:
    return bool((weights.critic and weights.adversarial) or weights.referee)


def opponents_loss(attempt: Attempt, fake: Tensor) -> Tensor:
    """Return the loss of the critic and the referee, of which the recipe must use one."""
    batch, weights = attempt.batch, attempt.editor.recipe.weights
    losses = []
    if weights.critic and weights.adversarial:
        real_classes, target = (torch.cat([wanted, batch.own], 1) for wanted in (batch.real_classes, batch.target))
        with attempt.editor.autocast():
            telling = attempt.critic.telling_loss(batch.real, real_classes, fake, target)
        losses.append(weights.critic * (telling * batch.changes).mean())
    if weights.referee:
        real, classes = torch.cat([batch.real, batch.images]), torch.cat([batch.real_classes, batch.own])
        losses.append(attempt.refereed(real, batch.noise.flatten(0, 1), classes).mean())
    return torch.stack(losses).sum()
