"""The methods that go from the baseline to the image: DeepLIFT and integrated gradients."""

import math
from contextlib import suppress

import torch
from captum.attr import IntegratedGradients
from torch import Tensor
from torch.utils.checkpoint import CheckpointError

from elsewise.attribution.audit import Refusal
from elsewise.attribution.operations import CURVES, KINKS, Kind
from elsewise.attribution.question import Drawn, Question
from elsewise.attribution.rules import Crossings, Rescale, Secants
from elsewise.attribution.settings import Settings

GAUSS_STEPS = 50  # captum's default.
NESTED_STEPS, SETTLED = (11, 23, 47), 1e-3


def deeplift(question: Question, _settings: Settings) -> Drawn:
    return Drawn(*_by_secants(question, Rescale(question.scorer.net, len(question)), torch.tensor([0.0, 1.0])))


def integrated_gradients(question: Question, settings: Settings) -> Drawn:
    """Integrate by the rule that suits the network, or by captum's if the user names a number of steps."""
    scorer = question.scorer
    if len(question) == 1 and scorer.network.anatomy.needs_pairs:  # A row added later would upset the secants.
        twice = integrated_gradients(question[[0, 0]], settings)
        return Drawn(twice.maps[:1], question.score(question.baseline), twice.settings)
    kinks = sum(scorer.operations[kind] for kind in KINKS)
    if settings.steps is None and scorer.piecewise_linear:
        # More kinks meet within one step the deeper the network, and a maximum may change hands several times.
        steps = min(24, 12 + kinks // 3 + 4 * min(2, scorer.operations[Kind.MAXIMUM]))
        with suppress(Refusal, CheckpointError):
            points = torch.linspace(0, 1, steps + 1) ** 1.7  # Most kinks are crossed near the baseline.
            maps, start = _by_secants(question, Crossings(scorer.net, len(question)), points)
            return Drawn(maps, start, {"rule": "secants", "steps": steps})
    start = question.score(question.baseline)
    # Where nothing is seen at all, as in TorchScript, there may well be kinks.
    if settings.steps is None and not kinks and any(scorer.operations[k] for k in (*CURVES, Kind.NORM, Kind.PRODUCT)):
        return Drawn(_by_nested_rules(question), start, {"rule": "Fejér", "steps": f"up to {NESTED_STEPS[-1]}"})
    steps = settings.steps or GAUSS_STEPS
    maps = IntegratedGradients(question.score).attribute(
        question.images, question.baseline, n_steps=steps, internal_batch_size=question.copies * len(question)
    )
    return Drawn(maps, start, {"rule": "Gauss-Legendre", "steps": steps})


def _by_secants(question: Question, rules: Secants, points: Tensor) -> tuple[Tensor, Tensor]:
    """Return the sum of slope × step between `points` of the way, and the baseline's score."""
    with torch.enable_grad():
        start = question.score(question.baseline.clone().requires_grad_(), rules).detach()
    total, ends, widths = torch.zeros_like(question.images), points[1:], points.diff()
    for run in question.runs(len(ends)):
        slopes = question.gradient(_along(question, ends[run]), rules, ends_in_images=run.stop == len(ends))
        _add_weighted(total, widths[run], slopes)
    return total * (question.images - question.baseline), start


def _by_nested_rules(question: Question) -> Tensor:
    """Double the points of Fejér's second rule, which keeps the earlier ones, until each image's map settles."""
    last = NESTED_STEPS[-1]
    points = (1 - torch.cos(torch.arange(1, last + 1, dtype=torch.float64) * math.pi / (last + 1))) / 2
    weights = torch.zeros(len(NESTED_STEPS), last, dtype=torch.float64)
    for level, count in enumerate(NESTED_STEPS):
        stride = (last + 1) // (count + 1)
        weights[level, stride - 1 :: stride] = _fejer_weights(count)
    maps, waiting = torch.zeros_like(question.images), torch.arange(len(question), device=question.images.device)
    totals, done = maps.new_zeros(len(NESTED_STEPS), *maps.shape), torch.zeros(last, dtype=torch.bool)
    for level in range(1, len(NESTED_STEPS)):
        new, part = ((weights[level] > 0) & ~done).nonzero()[:, 0], question[waiting]
        for run in part.runs(len(new)):
            gradients = part.gradient(_along(part, points[new[run]]))
            for total, row in zip(totals, weights):
                _add_weighted(total, row[new[run]], gradients)
        coarse, fine = totals[level - 1 : level + 1] * (part.images - part.baseline)
        maps[waiting], done[new] = fine, True
        unsettled = (fine - coarse).flatten(1).norm(dim=1) > SETTLED * fine.flatten(1).norm(dim=1)
        waiting, totals = waiting[unsettled], totals[:, unsettled]
        if not len(waiting):
            break
    return maps


def _fejer_weights(count: int) -> Tensor:
    angles = torch.arange(1, count + 1, dtype=torch.float64) * math.pi / (count + 1)
    odd = torch.arange(1, count + 1, 2)[:, None]
    return 2 * angles.sin() / (count + 1) * ((odd * angles).sin() / odd).sum(0)


def _along(question: Question, shares: Tensor) -> Tensor:
    """Return all the images at each share of the way from the baseline."""
    images = question.images
    return torch.lerp(question.baseline, images, shares.to(images).view(-1, *[1] * images.ndim)).flatten(0, 1)


def _add_weighted(total: Tensor, weights: Tensor, gradients: Tensor) -> None:
    for weight, gradient in zip(weights.tolist(), gradients.split(len(total))):
        total.add_(gradient, alpha=weight)
