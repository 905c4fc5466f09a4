"""Finding on a tape the last grid of features that affects the scores."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from elsewise.nets.replay import Stretch
from elsewise.nets.tape import MATRIX_PRODUCTS, Slot, Step, Tape, downstream, upstream
from elsewise.nets.taps import Tap

_GRID_MAKERS = ("convolution", "pool", "upsample")
# How far the image may have moved before the first layer, as a share of a side. It leaves room for the usual padding.
MOST_SHIFT, MOST_SHIFT_PIXELS = 0.05, 3


def last_grid(tape: Tape, taps: dict[Slot, Tap], end: Slot, batch: torch.Size) -> tuple[Slot, Tap] | None:
    """Return the deepest grid whose cells affect `end`. `taps` are the grids that modules return."""
    steps = upstream(tape.steps, [end])
    grids, depths = _grids(steps, taps, batch), dict[int, int]()
    for step in steps:
        is_layer = step.name in MATRIX_PRODUCTS or _makes_grid(step)
        depths[step.number] = is_layer + max((depths[slot.step] for slot in step.reads), default=0)
    for slot in sorted(grids, key=lambda slot: (depths[slot.step], slot), reverse=True):
        if depths[slot.step] and not _only_weighs(slot, steps, grids) and _cells_count(tape, slot, grids[slot], end):
            return slot, grids[slot]
    return None


def cells_of(tap: Tap, values: Tensor) -> Tensor:
    """Return a view shaped (rows, batch, cells, channels) of contiguous rows, each a layer's whole output."""
    if tap.arrangement == "channels first":
        return values.view(*values.shape[:2], tap.channels, -1).transpose(2, 3)
    if tap.arrangement == "channels last":
        return values.flatten(2, -2)
    tokens = values if tap.arrangement == "tokens" else values.transpose(1, 2)
    return tokens.narrow(2, tap.first_token, math.prod(tap.grid))


def lies_over_image(tape: Tape, image: Slot, end: Slot, given: Tensor, marked: Iterator[tuple[Tensor, Tensor]]) -> bool:
    """Say whether the first layer is given the whole image, the right way round.

    `marked` are copies of `given` with a spot changed, and the spot's place as shares of each side.
    """
    seen = downstream(tape.steps, [image])
    layers = (step for step in upstream(tape.steps, [end]) if "convolution" in step.name and step.args[0] in seen)
    if (first := next(layers, None)) is None:
        return True
    before = Stretch(tape.steps, [image], [first.args[0]])

    def centred(values: Tensor) -> Tensor:
        channels = before.run({**tape.values, image: values})[first.args[0]][0].cpu().double()
        return channels - channels.mean(tuple(range(1, channels.ndim)), keepdim=True)

    plain = centred(given)
    for changed, place in marked:
        # A network that scales an image by its maximum changes every pixel with the spot, but all by one factor.
        moved = centred(changed)
        change = (moved - plain * ((moved * plain).sum() / plain.square().sum()).nan_to_num()).abs().sum(0)
        if change.ndim == len(place) and change.max() > 0:
            sides = torch.tensor(change.shape)
            found = ((change > change.max() / 2).nonzero().float().mean(0) + 0.5) / sides
            if ((found - place).abs() > (MOST_SHIFT_PIXELS / sides).clamp(min=MOST_SHIFT)).any():
                return False
    return True


def _makes_grid(step: Step) -> bool:
    return any(word in step.name for word in _GRID_MAKERS)


def _grids(steps: list[Step], taps: dict[Slot, Tap], batch: torch.Size) -> dict[Slot, Tap]:
    """Return the grids that modules return, and those that functional code makes."""
    grids: dict[Slot, Tap] = {}
    flattened: dict[Slot, Tap] = {}
    for step in steps:
        slot, shape = step.slots[0], step.shapes[0]
        before = grids.get(step.reads[0]) or flattened.get(step.reads[0]) if len(step.reads) == 1 else None
        if before and before.arrangement == "channels first" and shape[:1] == batch[:1]:
            if step.name in ("view", "_unsafe_view"):
                flattened[slot] = before
            elif step.reads[0] in flattened and _treats_values_alike(step):
                grids[slot] = flattened[slot] = before
                continue
        if _makes_grid(step) and len(shape) == len(batch) and shape[0] == batch[0]:
            tap: Tap | None = Tap("", 0, shape[1], tuple(shape[2:]))
        else:
            tap = _inherited(step, [grids.get(read) for read in step.reads], steps) or taps.get(slot)
        # Pooled tokens, shaped (N, C, 1), can pass for C tokens of one channel.
        if tap and math.prod(tap.grid) > 1 and (tap.channels > 1 or tap.arrangement == "channels first"):
            grids[slot] = tap
    return grids


def _treats_values_alike(step: Step) -> bool:
    """Say whether a step applies one function to each value, as a ReLU after flattening does."""
    return torch.Tag.pointwise in step.op.tags and not any(isinstance(x, Tensor) and x.numel() > 1 for x in step.args)


def _inherited(step: Step, parents: list[Tap | None], steps: list[Step]) -> Tap | None:
    """Return the grid of a step that keeps the cells of its arguments in their places."""
    known = [tap for tap in parents if tap]
    if step.op.is_view or not known or len(known) < len(parents):
        return None
    if step.name == "mul" and len({tap.channels for tap in known}) > 1:  # Weights for pooling, most likely.
        return None
    shape, before = step.shapes[0], next(each.shapes[0] for each in steps if each.number == step.reads[0].step)
    if known[0].arrangement == "channels first":
        return replace(known[0], channels=shape[1]) if shape[2:] == before[2:] == known[0].grid else None
    return replace(known[0], channels=shape[-1]) if shape[:-1] == before[:-1] else None


def _only_weighs(slot: Slot, steps: list[Step], grids: dict[Slot, Tap]) -> bool:
    """Say whether a grid is one factor of an attention, such as its keys, while the other goes round it."""
    after, spatial = downstream(steps, [slot]), set(grids)
    for step in steps:
        if (step.op.is_view or step.name in ("clone", "_unsafe_view")) and spatial.issuperset(step.reads):
            spatial.update(step.slots)
        others = set(step.reads) - after
        multiplies = step.name in ("bmm", "baddbmm") or (step.name == "mul" and others <= spatial)
        if multiplies and others and not after.isdisjoint(step.reads):
            return True
    return False


def _cells_count(tape: Tape, slot: Slot, tap: Tap, end: Slot) -> bool:
    """Say whether other cells would give other scores. After a transformer's last attention they would not."""
    if not tap.arrangement.startswith("tokens"):
        return True
    head, whole = Stretch(tape.steps, [slot], [end]), tape.values[slot].contiguous()
    changed = whole.clone()
    cells = cells_of(tap, changed[None])[:, :, 1:]  # A network with no class token may read its first patch instead.
    cells += torch.randn(cells.shape).to(cells) * (whole.std() + 1e-6)
    return not torch.equal(*(head.run({**tape.values, slot: each})[end] for each in (whole, changed)))
