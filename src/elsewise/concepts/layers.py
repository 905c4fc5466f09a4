"""The layers at which concepts are looked for, and the features that are kept of each."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self, get_args

import torch
from torch import Tensor

from elsewise.nets.taps import Tap

Pooling = Literal["auto", "none", "global"]
POOLINGS: tuple[Pooling, ...] = get_args(Pooling)


@dataclass(frozen=True)
class Layer:
    """One output of one module. A grid of features may be pooled into fewer cells; anything else is kept whole."""

    name: str
    module: str
    call: int
    shape: tuple[int, ...]  # Of the output for one image.
    tap: Tap | None = None
    cells: tuple[int, ...] = ()

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        tap = stored["tap"] and Tap.from_stored(stored["tap"])
        return cls(
            stored["name"], stored["module"], stored["call"], tuple(stored["shape"]), tap, tuple(stored["cells"])
        )

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def width(self) -> int:
        """How many features are kept."""
        merged = self.tap.channels * (math.prod(self.tap.grid) - math.prod(self.cells)) if self.tap else 0
        return math.prod(self.shape) - merged

    def features(self, output: Tensor) -> Tensor:
        """Return a copy of outputs, or of their gradients, shaped (N, width).

        The projection is orthonormal, so a product of features is that of the full gradient with a vector that is
        constant within each cell.
        """
        output = output.float()
        if self.tap is None:
            return output.reshape(len(output), -1).clone()
        grid = self.tap.as_grid(output)
        if self.cells != self.tap.grid:
            for side, cells in zip(self.tap.grid[::-1], self.cells[::-1]):
                grid = (grid @ _merging(side, cells).to(grid)).movedim(-1, 2)
        parts = [grid]
        if self.tap.arrangement.startswith("tokens"):
            # Late in a transformer the class token carries the decision, and after the last block nothing else does.
            tokens, first = output.movedim(batch_axis(self.tap), 0), self.tap.first_token
            parts += [tokens[:, :first], tokens[:, first + math.prod(self.tap.grid) :]]
        return torch.cat([part.flatten(1) for part in parts], 1)

    def spread(self, vector: Tensor) -> Tensor:
        """Return the output-shaped vector that a vector of features stands for."""
        with torch.enable_grad():
            output = torch.zeros(self.shape, requires_grad=True)
            return torch.autograd.grad(self.features(output.unsqueeze(batch_axis(self.tap)))[0], output, vector)[0]


def _merging(side: int, cells: int) -> Tensor:
    """Return orthonormal columns, each of which covers one run of places."""
    inside = torch.nn.functional.one_hot((2 * torch.arange(side) + 1) * cells // (2 * side), cells).float()
    return inside / inside.sum(0).sqrt()


def batch_axis(tap: Tap | None) -> int:
    return int(tap is not None and tap.arrangement == "tokens, batch second")
