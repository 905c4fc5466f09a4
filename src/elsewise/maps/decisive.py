"""The decisive part of a map: the smallest smooth share of it under which the target still holds."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from elsewise.maps.answering import Asked, Drawn, finished
from elsewise.maps.editing import Editor
from elsewise.maps.resampling import per_image, resize
from elsewise.metrics.fragility import FIRM, lead

FINEST_CELL, MOST_CELLS_A_SIDE = 2, 56
STEPS, FIRST_STRIDE, LAST_STRIDE = 16, 0.4, 0.1
# The search aims at this share of the whole map's lead, which leaves room for the harmless changes.
AIMED_LEAD = 0.15
# A cell that pays less than this share of the going rate is only kept in reserve. Faint dust all over the image
# would otherwise stand in for the last bit of lead, as adversarial noise does.
LEAST_RATE, RESERVE, LEAST_NEED = 0.5, 0.1, 0.25
HALVINGS = 5


def decisive_parts(editor: Editor, asked: Asked, maps: Tensor) -> Iterator[tuple[Tensor, Drawn]]:
    """Yield parts of the maps, and say which hold. Each part that holds is smaller than the last that did."""
    # The search may be quick and rough, since every part that it suggests is checked in full precision.
    quick = replace(editor, pace=editor.network.quickest_pace(asked.inputs[:2].float(), asked.context[:2]))
    need = _need(quick, asked, asked.confined(maps).float())
    # Masks grow with the level, from nothing to the whole map, so halving finds the first that holds.
    low, high = torch.zeros(2, len(maps), device=maps.device)
    high += 1
    for _ in range(HALVINGS):
        level = (low + high) / 2
        tried = finished(editor, asked, maps * _mask(need, per_image(level, need), maps.shape[2:]))
        holds = tried.grades == FIRM
        yield holds, tried
        low, high = torch.where(holds, low, level), torch.where(holds, level, high)


def _mask(need: Tensor, level: Tensor, size: torch.Size) -> Tensor:
    """Up to 0.5, the level fades the needed cells in. To 0.75 it fills them and adds the reserve, and then the rest."""
    gain = (2 * level).clamp(max=1) * 12 ** (4 * level - 2).clamp(0, 1)
    floor = LEAST_NEED * (6 - 8 * level).clamp(0, 1)
    # Cut after it is enlarged, so that the mask's skirts do not take in what lies around a small mark.
    kept = (gain * (resize(need, size) - floor) / (1 - floor)).clamp(0, 1)
    return kept.lerp(torch.ones_like(kept), (4 * level - 3).clamp(min=0).square())


def _need(editor: Editor, asked: Asked, maps: Tensor) -> Tensor:
    """Return how much of each coarse cell of the maps is needed, from 0 to 1.

    This is the Frank-Wolfe method. Each step takes the lead to be linear in the mask, picks the cells that buy it
    most cheaply, and moves towards them. There is no weight between size and validity, so it suits a mark of a
    few pixels as well as a whole digit. Each step sees another harmless change, so it cannot rely on noise.
    """
    values, size = editor.values, maps.shape[2:]
    unit, change = values.to_unit(asked.inputs.float()), maps / values.span(maps)
    cell = max(FINEST_CELL, math.ceil(max(size) / MOST_CELLS_A_SIDE))
    grid = [math.ceil(cells / cell) for cells in size]
    cost = resize(change.abs().sum(1, keepdim=True), grid).flatten(1)
    aim = AIMED_LEAD * lead(editor.logits(unit + change, asked.context), asked.wanted).abs()
    need = torch.ones_like(cost)
    for step in range(STEPS):
        with torch.enable_grad():
            edited = unit + change * resize(need.requires_grad_().view(-1, 1, *grid), size)
            edited = editor.harmless[step % len(editor.harmless)](edited) if editor.harmless else edited
            ahead = lead(editor.logits(edited, asked.context), asked.wanted)
            worth = torch.autograd.grad(ahead.sum(), need)[0].nan_to_num(0, 0, 0)
        cheapest = _knapsack(worth, cost, aim - ahead + (worth * need).sum(1))
        cheapest *= torch.where(_pays(worth, cost), 1, RESERVE)
        need = need.detach().lerp(cheapest, FIRST_STRIDE * (LAST_STRIDE / FIRST_STRIDE) ** (step / (STEPS - 1)))
    return (need / need.amax(1, keepdim=True)).view(-1, 1, *grid)


def _pays(worth: Tensor, cost: Tensor) -> Tensor:
    worth = worth.clamp(min=0)
    rate = worth / (cost + 1e-12)
    going_rate = (worth * rate).sum(1, keepdim=True) / (worth.sum(1, keepdim=True) + 1e-30)
    return rate >= LEAST_RATE * going_rate


def _knapsack(worth: Tensor, cost: Tensor, wanted: Tensor) -> Tensor:
    """Return the cheapest shares of the cells whose worth sums to `wanted`, or all that have any worth."""
    order = (worth / (cost + 1e-12)).argsort(dim=1, descending=True, stable=True)
    ranked = worth.gather(1, order).clamp(min=0)
    missing = wanted[:, None] - (ranked.cumsum(1) - ranked)
    shares = torch.where(ranked > 0, (missing / ranked).nan_to_num(0).clamp(0, 1), 0)
    return torch.empty_like(shares).scatter_(1, order, shares)
