"""Drawing counterfactuals, and checking each on the user's own model in full precision."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from elsewise.maps.editing import Editor
from elsewise.maps.resampling import per_image
from elsewise.nets.context import Context

# A lead smaller than this could vanish in another batch or on another machine.
CLEAR_LEAD = 1e-3
REFINING_STEPS = 8
REFINING_RATE = 0.12


@dataclass(frozen=True)
class Drawn:
    """Counterfactuals in the inputs' own values, and the classifier's scores before and after."""

    counterfactuals: Tensor
    before: Tensor
    after: Tensor
    already: Tensor
    reached: Tensor


def draw(editor: Editor, inputs: Tensor, context: Context, weights: Tensor, whole: bool, plain: bool = False) -> Drawn:
    """Answer one batch. `weights` are over all classes, and `whole` says that the inputs are integers.

    With `plain`, the generator's own answer stands, even where it misses or no change is needed.
    """
    network, values = editor.network, editor.values
    before, taps = network.tapped(inputs.float(), context)
    network.reading.check(before)
    predicted = network.reading.logits(before).argmax(1)
    largest = weights == weights.amax(1, keepdim=True)  # An even mixture is met by either class.
    unit, target = values.to_unit(inputs.float()), weights[:, editor.known]
    own = (predicted[:, None] == editor.known).float()

    def finished(edited: Tensor, rows: Tensor | slice) -> tuple[Tensor, Tensor, Tensor]:
        change = ((edited - unit[rows]) * values.span(unit)).nan_to_num(0, 0, 0)
        images = values.settled(inputs[rows] + change, inputs[rows], whole)
        scores = network.scores(images.float(), context[rows])
        return images, scores, lead(network.reading.logits(scores), largest[rows]) > CLEAR_LEAD

    counterfactuals, after, reached = finished(editor.edit(unit, taps, target, own), slice(None))
    already = largest.gather(1, predicted[:, None])[:, 0]
    if plain:
        return Drawn(counterfactuals, before, after, already, reached)
    unchanged = already & (weights.amax(1) == 1)
    counterfactuals = torch.where(per_image(unchanged, inputs), inputs, counterfactuals)
    after = torch.where(unchanged[:, None], before, after)
    reached |= unchanged

    # For a miss, adjust the label that the generator is given. Adjusting pixels would find noise instead.
    missed = (~reached).nonzero()[:, 0]
    labels = target[missed]
    for steps_left in range(REFINING_STEPS if editor.recipe.sees_target else 0, 0, -1):
        if not len(missed):
            break
        with torch.enable_grad():
            edited = editor.edit(unit[missed], [tap[missed] for tap in taps], labels.requires_grad_(), own[missed])
            behind = -lead(editor.logits(edited.clamp(0, 1), context[missed]), largest[missed])
            slope = torch.autograd.grad(behind.sum(), labels)[0].nan_to_num(0, 0, 0)
        # Give up where even a slope several times as steep would not do it in the steps that are left.
        hopeful = behind < 4 * steps_left * REFINING_RATE * slope.norm(dim=1)
        missed, labels = missed[hopeful], (labels.detach() - REFINING_RATE * F.normalize(slope, dim=1))[hopeful]
        if not len(missed):
            break
        edited = editor.edit(unit[missed], [tap[missed] for tap in taps], labels, own[missed])
        images, scores, won = finished(edited, missed)
        counterfactuals[missed[won]], after[missed[won]], reached[missed[won]] = (images[won], scores[won], True)
        missed, labels = missed[~won], labels[~won]
    return Drawn(counterfactuals, before, after, already, reached)


def lead(logits: Tensor, wanted: Tensor) -> Tensor:
    """Return how far the best wanted class is ahead of every other."""
    return logits.masked_fill(~wanted, -torch.inf).amax(1) - logits.masked_fill(wanted, -torch.inf).amax(1)
