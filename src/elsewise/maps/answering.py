"""Drawing counterfactuals, and checking each on the user's own model in full precision."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from elsewise.maps.editing import Editor
from elsewise.maps.morphometry.generator import MorphGenerator
from elsewise.maps.resampling import per_image
from elsewise.metrics.fragility import FIRM, lead
from elsewise.nets.context import Context

REFINING_STEPS = 8
REFINING_RATE = 0.12
RESCALINGS, GROWTH = 4, 1.26  # So a measured edit goes at most 2.5 times the difference between two classes.


@dataclass(frozen=True)
class Asked:
    """One batch of questions, on the network's device."""

    inputs: Tensor  # In their own values, with channels first.
    context: Context
    weights: Tensor  # Over all classes.
    whole: bool  # Whether the inputs are integers.
    within: Tensor | None  # How far each pixel may change, from 0 to 1.

    def __getitem__(self, rows: Tensor) -> Self:
        within = None if self.within is None else self.within[rows]
        return replace(
            self, inputs=self.inputs[rows], context=self.context[rows], weights=self.weights[rows], within=within
        )

    @cached_property
    def wanted(self) -> Tensor:
        """The largest classes. An even mixture is met by either."""
        return self.weights == self.weights.amax(1, keepdim=True)

    def confined(self, change: Tensor) -> Tensor:
        return change if self.within is None else change * self.within


@dataclass(frozen=True)
class Drawn:
    """Final counterfactuals in the inputs' own values, the classifier's scores for them, and their grades."""

    counterfactuals: Tensor
    scores: Tensor
    grades: Tensor

    def adopt(self, rows: Tensor, other: "Drawn", chosen: Tensor) -> None:
        """Take the `chosen` rows of `other`, which are about our `rows`."""
        for ours, theirs in zip(vars(self).values(), vars(other).values()):
            ours[rows[chosen]] = theirs[chosen]


Retry = Callable[[Tensor, Tensor], Drawn]  # Tries some rows under other labels, and keeps what they do better.


def finished(editor: Editor, asked: Asked, change: Tensor, exempt: Tensor | bool = False) -> Drawn:
    """Apply a change that is in the inputs' own values, as it could be stored, and check the result."""
    edited = asked.inputs + asked.confined(change.nan_to_num(0, 0, 0))
    images = editor.values.settled(edited, asked.inputs, asked.whole)
    return Drawn(images, *editor.check.graded(images, asked.context, asked.wanted, exempt))


def draw(editor: Editor, asked: Asked, plain: bool = False) -> tuple[Tensor, Drawn]:
    """Return the inputs' scores and their counterfactuals.

    With `plain`, the generator's own answer stands, even where it misses or no change is needed.
    """
    network, values = editor.network, editor.values
    before, taps = network.tapped(asked.inputs.float(), asked.context)
    network.reading.check(before)
    predicted = network.reading.logits(before).argmax(1)
    unit, labels = values.to_unit(asked.inputs.float()), asked.weights[:, editor.known]
    own = (predicted[:, None] == editor.known).float()

    def change_of(rows: Tensor | slice, labels: Tensor) -> Tensor:
        return editor.edit(unit[rows], [tap[rows] for tap in taps], labels, own[rows]) - unit[rows]

    already = asked.wanted.gather(1, predicted[:, None])[:, 0]
    drawn = finished(editor, asked, change_of(slice(None), labels) * values.span(unit), exempt=already)
    if plain:
        return before, drawn
    unchanged = already & (asked.weights.amax(1) == 1)
    drawn = Drawn(
        torch.where(per_image(unchanged, unit), asked.inputs, drawn.counterfactuals),
        torch.where(unchanged[:, None], before, drawn.scores),
        drawn.grades.masked_fill(unchanged, FIRM),
    )

    def edited(rows: Tensor, labels: Tensor) -> Tensor:
        return unit[rows] + asked[rows].confined(change_of(rows, labels))

    def retried(rows: Tensor, labels: Tensor) -> Drawn:
        again = finished(editor, asked[rows], change_of(rows, labels) * values.span(unit))
        drawn.adopt(rows, again, again.grades > drawn.grades[rows])
        return again

    # For a miss, adjust the label that the generator is given. Adjusting pixels would find noise instead, and so
    # would following the gradient of the harmless changes.
    rows = (drawn.grades != FIRM).nonzero()[:, 0]
    if isinstance(editor.generator, MorphGenerator):
        # A mixture stays as it is, so that a path between stages moves evenly.
        rows = rows[labels[rows].amax(1) == 1]
        _rescale(editor, asked, rows, labels[rows], before[rows], drawn.scores[rows], retried)
    elif editor.recipe.sees_target:
        _nudge(editor, asked, rows, labels[rows], edited, retried)
    return before, drawn


def _rescale(
    editor: Editor, asked: Asked, rows: Tensor, labels: Tensor, before: Tensor, after: Tensor, retried: Retry
) -> None:
    """Go further while the target gains on its rival, and less far once the rival is a class beyond it."""
    logits = editor.network.reading.logits
    low, strength = torch.zeros_like(labels[:, 0]), torch.ones_like(labels[:, 0])
    high = torch.full_like(low, torch.inf)
    for _ in range(RESCALINGS):
        if not len(rows):
            break
        wanted, gains = asked.wanted[rows], logits(after) - logits(before)
        rival = logits(after).masked_fill(wanted, -torch.inf).argmax(1, keepdim=True)
        short = gains[wanted] >= gains.gather(1, rival)[:, 0]
        low, high = strength.where(short, low), high.where(short, strength)
        strength = torch.minimum(GROWTH * strength, ((low + high) / 2).maximum(high / GROWTH**2))
        again = retried(rows, strength[:, None] * labels)
        left = again.grades != FIRM
        rows, labels, before, low, high, strength, after = (
            values[left] for values in (rows, labels, before, low, high, strength, again.scores)
        )


def _nudge(
    editor: Editor,
    asked: Asked,
    rows: Tensor,
    labels: Tensor,
    edited: Callable[[Tensor, Tensor], Tensor],
    retried: Retry,
) -> None:
    """Follow the gradient of the target's lead."""
    for steps_left in range(REFINING_STEPS, 0, -1):
        if not len(rows):
            break
        with torch.enable_grad():
            images = edited(rows, labels.requires_grad_()).clamp(0, 1)
            behind = -lead(editor.logits(images, asked.context[rows]), asked.wanted[rows])
            slope = torch.autograd.grad(behind.sum(), labels)[0].nan_to_num(0, 0, 0)
        # Give up where even a slope several times as steep would not do it in the steps that are left.
        hopeful = behind < 4 * steps_left * REFINING_RATE * slope.norm(dim=1)
        rows, labels = rows[hopeful], (labels.detach() - REFINING_RATE * F.normalize(slope, dim=1))[hopeful]
        if not len(rows):
            break
        left = retried(rows, labels).grades != FIRM
        rows, labels = rows[left], labels[left]
