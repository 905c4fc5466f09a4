"""Running a stretch of a tape again, on other values, and on many at once."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, Self

import torch
from torch import Tensor

from elsewise.nets.tape import Slot, Step, downstream, mapped, results_of, upstream, works_in_place

SHAPING = frozenset({"view", "_unsafe_view", "expand"})  # Their second argument is a shape.
Values = Mapping[Slot, Tensor]


class Stretch:
    """The steps from `starts` to `ends`. Whatever else they read is a side, and is held fixed."""

    def __init__(self, steps: list[Step], starts: Iterable[Slot], ends: Iterable[Slot]) -> None:
        self.starts, self.ends = list(starts), list(ends)
        changing = downstream(steps, self.starts)
        self.steps = [step for step in upstream(steps, self.ends, self.starts) if step.slots[0] in changing]
        self.sides = sorted({slot for step in self.steps for slot in step.reads} - changing)
        self.work = sum(step.work for step in self.steps)
        self._stacks = False

    def run(self, values: Values, copies: int = 1) -> dict[Slot, Tensor]:
        """Return `values`, with the result of every step. `copies` of each lie along its first axis."""
        known = dict(values)
        for step in self.steps:
            args = mapped(step.args, Slot, known.__getitem__)
            if copies > 1 and step.name in SHAPING and args[1] and args[1][0] > 0:
                args = args[0], [copies * args[1][0], *args[1][1:]]
            result = _harmless(step.op)(*args, **mapped(step.kwargs, Slot, known.__getitem__))
            known.update(zip(step.slots, results_of(result)))
        return known

    def many(self, starts: list[Tensor], values: Values) -> Tensor:
        """Return the first end, flattened, for each row of `starts`, which have one more axis than their slots."""
        count, sides = len(starts[0]), {slot: values[slot] for slot in self.sides}
        if self._stacks:
            stacked = {slot: rows.flatten(0, 1) for slot, rows in zip(self.starts, starts)}
            stacked |= {slot: side.expand(count, *side.shape).flatten(0, 1) for slot, side in sides.items()}
            return self.run(stacked, count)[self.ends[0]].reshape(count, -1)
        with warnings.catch_warnings(action="ignore"):  # That some operation loops over the rows.
            return torch.vmap(lambda *row: self._one(row, sides))(*starts)

    def tried_on(self, starts: list[Tensor], values: Values) -> Self:
        """Let `many` pass its rows as one plain batch, if that works for these. It is quicker than `torch.vmap`."""
        expected = torch.stack([self._one(row, values) for row in zip(*starts)])
        self._stacks, stacks = True, False
        with suppress(RuntimeError, IndexError):
            stacks = agree(self.many(starts, values), expected)
        self._stacks = stacks
        return self

    def in_float64(self) -> Self:
        """Return the same steps with a copy of their weights in float64, for values of that type."""

        def widened(arguments: Any) -> Any:
            types = mapped(arguments, torch.dtype, lambda dtype: torch.float64 if dtype.is_floating_point else dtype)
            return mapped(types, Tensor, in_float64)

        steps = [replace(step, args=widened(step.args), kwargs=widened(step.kwargs)) for step in self.steps]
        return type(self)(steps, self.starts, self.ends)

    def _one(self, row: Iterable[Tensor], values: Values) -> Tensor:
        return self.run({**values, **dict(zip(self.starts, row))})[self.ends[0]].reshape(-1)


def in_float64(values: Tensor) -> Tensor:
    return values.double() if values.is_floating_point() else values


def agree(ours: Tensor, theirs: Tensor, dtype: torch.dtype | None = None) -> bool:
    """Say whether two results differ by no more than rounding in `dtype` explains."""
    share = max(1e-4, 8 * torch.finfo(dtype or theirs.dtype).eps)
    size = float(theirs.nan_to_num(0, 0, 0).abs().max())
    return ours.shape == theirs.shape and torch.allclose(ours.to(theirs), theirs, 0, share * size)


@cache
def _harmless(op: Any) -> Any:
    """Return an operation's twin that overwrites nothing, and takes any memory order."""
    name = op.overloadpacket.__name__
    if name in ("view", "_unsafe_view"):
        return torch.reshape
    return getattr(torch.ops.aten, name[:-1]) if works_in_place(op) else op
