"""The part of a head that is affine in the features: proved from its operations, and never guessed from its values."""

import math

import torch
from torch import Tensor

from elsewise.nets.cutting import cells_of
from elsewise.nets.replay import Stretch
from elsewise.nets.split import Pass, Split
from elsewise.nets.tape import Slot, Step

MOST_WEIGHTS = 2**27
_VALUES_AT_ONCE, _MOST_WORK = 2**22, 2**36
# Affine in all their arguments together.
_SUMS = frozenset({"add", "sub", "rsub", "neg", "cat", "stack"})
# Affine in one argument, while the others are constants.
_PRODUCTS = frozenset({"mul", "mm", "bmm", "mv", "dot"})
# Affine in the first argument, while the others are constants.
_MAPS = frozenset({
    "mean", "sum", "div", "clone", "_unsafe_view", "_to_copy", "convolution", "constant_pad_nd", "flip", "roll",
    "index", "index_select", "repeat", "avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d",
    "as_strided", "squeeze", "unsqueeze", "transpose", "t",
})  # fmt: skip
_NORMS = frozenset({"native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"})


def affine_slots(head: Stretch) -> set[Slot]:
    """Return the slots that are affine in the features, with weights that are the same for every image."""
    affine, sides = set(head.starts), set(head.sides)
    for step in head.steps:
        if set(step.reads) <= affine | sides and _is_affine(step):
            affine.update(step.slots)
    return affine


def _is_affine(step: Step) -> bool:
    varying = [isinstance(argument, Slot) for argument in step.args]
    if step.name in _SUMS:
        return True
    if step.name == "addmm":
        return not (varying[1] and varying[2])
    if len(step.reads) > 1:
        return False
    if step.name in _PRODUCTS:
        return True
    if step.name in _NORMS:
        return varying[0] and not step.args[5]  # With its running statistics.
    rounds = step.kwargs.get("rounding_mode") or step.kwargs.get("dtype") not in (None, torch.float32, torch.float64)
    return varying[0] and (step.op.is_view or step.name in _MAPS) and not rounds


def weights_of(split: Split, own: Pass, slot: Slot) -> Tensor | None:
    """Return how an affine slot changes with the features, or None if that is too large to hold.

    It is shaped (cells, channels, values), or (1, channels, values) if all cells count alike, as after pooling.
    """
    step = next(step for step in split.head.steps if slot in step.slots)
    size = math.prod(step.shapes[slot.part])
    # A linear layer's weights are at hand, and need not be found by sending a unit matrix through it.
    plain = step.name == "addmm" and step.reads == step.args[1:2] and not step.kwargs and step.shapes[0][0] == 1
    stretch = Stretch(split.head.steps, [split.cut], [step.reads[0] if plain else slot])
    whole = own.values[split.cut]
    stretch.tried_on([torch.stack([whole, 2 * whole + 1])], own.values)

    def gradients(mixes: Tensor) -> Tensor:
        with torch.enable_grad():
            grids = whole.new_zeros(len(mixes), *whole.shape).requires_grad_()
            total = (stretch.many([grids], own.values) * mixes).sum()
            return cells_of(split.tap, torch.autograd.grad(total, grids)[0].contiguous()).sum(1)

    mixes = step.args[2].T if plain else None
    if (mixes is None and size**2 > MOST_WEIGHTS) or size * stretch.work > _MOST_WORK:
        return None
    mixes = torch.eye(size).to(whole) if mixes is None else mixes
    mixed = gradients(torch.randn(1, size).to(mixes) @ mixes)[0]
    cells = 1 if torch.equal(mixed, mixed[:1].expand_as(mixed)) else len(mixed)
    if cells * mixed.shape[1] * size > MOST_WEIGHTS:
        return None
    weights, run = whole.new_empty(cells, mixed.shape[1], size), max(1, _VALUES_AT_ONCE // whole.numel())
    for start in range(0, size, run):
        weights[..., start : start + run] = gradients(mixes[start : start + run])[:, :cells].permute(1, 2, 0)
    return weights
