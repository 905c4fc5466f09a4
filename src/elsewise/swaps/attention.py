"""A transformer's last block. Only the class token leaves it, and an edit changes one term of that token's average."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from elsewise.nets.replay import SHAPING, Stretch, Values
from elsewise.nets.split import Pass, Split
from elsewise.nets.tape import Slot, Step, downstream
from elsewise.swaps.summaries import After, AtState, Summary


@dataclass(frozen=True, eq=False)
class Attention(Summary):
    """Its slot is the product of the attention and the values, shaped (heads, tokens, width). It takes one image."""

    logits: Slot  # Of the attention.
    values: Slot
    tokens: int
    first: int  # The first token that is a cell.
    read: list[int]  # The tokens that the classifier reads.

    def tail(self, split: Split) -> Stretch:
        """Return the rest of the head, for the tokens that are read alone."""

        def narrowed(step: Step) -> Step:
            args = list(step.args)
            if step.name in SHAPING:
                args[1] = [len(self.read) if side == self.tokens else side for side in args[1]]
            elif step.name == "select":
                args[2] = self.read.index(args[2] % self.tokens)
            share = len(self.read) / self.tokens if self.tokens in step.shapes[0] else 1
            return replace(step, args=tuple(args), work=int(step.work * share))

        steps = Stretch(split.head.steps, [self.slot], [split.end]).steps
        return Stretch([*map(narrowed, steps)], [self.slot], [split.end])

    def narrowed(self, value: Tensor) -> Tensor:
        """Return the tokens that are read, of a value that has all."""
        if self.tokens not in value.shape:
            return value
        return value.index_select(value.shape.index(self.tokens), torch.tensor(self.read, device=value.device))

    def facing(self, split: Split, own: Pass, sources: Tensor) -> AtState:
        patches = slice(self.first, self.first + split.cells)
        front = Stretch(split.head.steps, [split.cut], [self.logits, self.values])
        grids = split.placed(own.values[split.cut], sources[0].unflatten(0, (-1, 1, split.cells)))
        runs = (front.run({**own.values, split.cut: grid}) for grid in grids)
        parts = [(logits[..., patches], values[:, patches]) for logits, values in map(self._terms, runs)]
        new_logits = torch.cat([logits for logits, _ in parts], 2).permute(2, 0, 1)
        new_values = torch.cat([values for _, values in parts], 1).transpose(0, 1)[:, :, None].contiguous()

        def at(values: Values, _features: Tensor, _images: Tensor) -> After:
            logits, old_values = self._terms(values)
            left_out = torch.eye(self.tokens, dtype=torch.bool, device=logits.device)[patches]
            others = logits[:, :, None].masked_fill(left_out, -torch.inf)  # (heads, read, cells, tokens)
            means = (others.softmax(3) @ old_values[:, None]).permute(2, 0, 1, 3).contiguous()
            return Mixtures(means, others.logsumexp(3).permute(2, 0, 1), new_values, new_logits)

        return at

    def _terms(self, values: Values) -> tuple[Tensor, Tensor]:
        logits = values[self.logits].reshape(len(values[self.values]), -1, self.tokens)
        return logits[:, self.read], values[self.values]


@dataclass(frozen=True, eq=False)
class AttentionPooling(Attention):
    """A mean of the cells, weighted by one softmax over them. Its tail holds no tokens."""

    def tail(self, split: Split) -> Stretch:
        return Stretch(split.head.steps, [self.slot], [split.end])

    def narrowed(self, value: Tensor) -> Tensor:
        return value

    def _terms(self, values: Values) -> tuple[Tensor, Tensor]:
        cells = values[self.values]
        channels_last = cells.ndim == 3 and cells.shape[1] == self.tokens
        return values[self.logits].reshape(1, 1, -1), cells if channels_last else cells.flatten(2).transpose(1, 2)


def attentions_in(split: Split) -> list[Attention]:
    """Return the ways in which the head's first softmax, and the product with it, may be an attention."""
    steps = split.head.steps
    softmax = next((step for step in steps if step.name in ("_softmax", "_safe_softmax")), None)
    if softmax is None or (tokens := softmax.shapes[0][softmax.args[1]]) < split.cells:
        return []
    weights = downstream(steps, softmax.slots)
    later = [step for step in steps if step.slots[0] in weights and step is not softmax]
    product = next((step for step in later if step.name in ("bmm", "mul") and set(step.reads) - weights), None)
    if product is None:
        return []
    (values,), later = set(product.reads) - weights, later[later.index(product) :]
    firsts = dict.fromkeys([tokens - split.cells, 0])  # Class tokens come before the cells, or after them.
    if math.prod(softmax.shapes[0]) == tokens:
        mean = next((step for step in later if step.name in ("bmm", "sum")), product)
        return [AttentionPooling(mean.slots[0], softmax.reads[0], values, tokens, first, [0]) for first in firsts]
    if product.shapes[0][1] != tokens:  # A few learnt queries.
        read = list(range(product.shapes[0][1]))
    else:
        read = sorted({step.args[2] % tokens for step in later if step.name == "select"})
    return [Attention(product.slots[0], softmax.reads[0], values, tokens, first, read) for first in firsts if read]


@dataclass(frozen=True)
class Mixtures:
    """The attention's average without each cell, and each source's term; both with the logarithm of their weight."""

    means: Tensor  # (cells, heads, read, width)
    weights: Tensor
    new_values: Tensor  # (sources, heads, 1, width)
    new_weights: Tensor

    def __call__(self, rows: Tensor, columns: Tensor) -> Tensor:
        share = (self.new_weights[columns] - self.weights[rows, None]).sigmoid()
        return self.means[rows, None].lerp(self.new_values[columns], share[..., None].to(self.means))[None]

    def along(self, direction: Tensor) -> Tensor:
        """Return the product of `direction` and the summary after every edit, shaped (cells, sources)."""
        old, new = (self.means * direction).sum(3), (self.new_values * direction).sum(3)
        shares = ((self.new_weights - weights).sigmoid().to(old) for weights in self.weights)
        return torch.stack([kept.lerp(new, share).sum((1, 2)) for kept, share in zip(old, shares)])
