"""The layers at which concepts are looked for, and the features that are kept of each."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self, get_args

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge

from elsewise.core.errors import InputError, listing
from elsewise.nets.context import Context
from elsewise.nets.discovery import ancestors, possible_taps, spread_taps
from elsewise.nets.network import Network
from elsewise.nets.taps import Tap, listening

Pooling = Literal["auto", "none", "global"]
POOLINGS: tuple[Pooling, ...] = get_args(Pooling)
MOST_FEATURES = 2**13  # Of a layer's grid, under "auto".
MOST_FOUND = 4  # The deepest layers. Each further test costs power, and the first layers know few concepts.
Place = tuple[str, int]  # A module's name, and the number of its call.
Shapes = dict[Place, tuple[int, ...]]  # In the order of running.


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
        return cls(**stored | {"shape": tuple(stored["shape"]), "tap": tap, "cells": tuple(stored["cells"])})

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
            tokens, first = output.movedim(_batch_axis(self.tap), 0), self.tap.first_token
            parts += [tokens[:, :first], tokens[:, first + math.prod(self.tap.grid) :]]
        return torch.cat([part.flatten(1) for part in parts], 1)

    def spread(self, vector: Tensor) -> Tensor:
        """Return the output-shaped vector that a vector of features stands for."""
        with torch.enable_grad():
            output = torch.zeros(self.shape, requires_grad=True)
            return torch.autograd.grad(self.features(output.unsqueeze(_batch_axis(self.tap)))[0], output, vector)[0]


def choose_layers(
    network: Network, pair: Tensor, context: Context, names: Sequence[str] | None, pooling: Pooling
) -> tuple[Layer, ...]:
    """Return the layers named, or else some that span the network. `pair` holds two real images."""
    net, same = network.classifier.net, context[[0, 0]]
    shapes, is_gate = _outputs(network, pair, context)
    vectors = [place for place, shape in shapes.items() if shape[:1] == (2,)]
    taps = possible_taps(net, lambda probe: network.scores(probe, same), pair[0])
    grids = {place: tap for tap in taps if (place := (tap.module, tap.call)) in shapes}
    if names is not None:
        places = [_named(name, [*vectors, *grids]) for name in dict.fromkeys(names)]
    else:
        # Inside a residual branch a layer sees only part of what decides, so it serves only for want of a better.
        gates = {tap for place, tap in grids.items() if is_gate(place)}
        gated = {tap.grid for tap in gates}
        candidates = [tap for tap in grids.values() if tap in gates or tap.grid not in gated]
        spread = spread_taps(net, candidates, pair.shape[2:])
        places = [(tap.module, tap.call) for tap in spread] or _hidden(vectors, shapes, network.reading.outputs)
        places = places[-MOST_FOUND:]
    if not places:
        raise InputError(
            "There is no inner layer to look for concepts in. Name one with layers= (--layers), and give the network "
            "as an ordinary torch.nn.Module: TorchScript takes no hooks."
        )
    uses = Counter(module for module, _ in places)
    layers = []
    for module, call in places:
        tap, shape = grids.get((module, call)), list(shapes[module, call])
        del shape[_batch_axis(tap)]
        layer = Layer(module if uses[module] == 1 else f"{module} (call {call + 1})", module, call, tuple(shape))
        layers.append(replace(layer, tap=tap, cells=_cells(tap, pooling)) if tap else layer)
    return tuple(layers)


def _outputs(network: Network, pair: Tensor, context: Context) -> tuple[Shapes, Callable[[Place], bool]]:
    """Return the shape of each output that the scores depend on, and a test of whether all ways to them pass it."""
    net, heard = network.classifier.net, {}

    def note(name: str, call: int, output: Tensor) -> Tensor:
        output = output.clone()  # In-place work on a view would cut the view out of autograd's graph.
        heard[name, call] = tuple(output.shape), output.grad_fn
        return output

    with torch.enable_grad(), listening(net, [name for name, _ in net.named_modules() if name], note):
        scores = network.scores(probe := pair.clone().requires_grad_(), context)
    # A concept's batches would then differ from random ones whatever they showed.
    tolerance = max(1e-3, 8 * torch.finfo(network.runner.dtype).eps) * float(scores.detach().nan_to_num(0, 0, 0).norm())
    if not torch.allclose(network.scores(pair[[0, 0]], context[[0, 0]])[0], scores[0], 0, tolerance):
        raise InputError(
            "An image's scores are random, or depend on the other images of its batch, even in evaluation mode. Make "
            "any randomness depend on self.training, and take any statistics of each image rather than of the batch."
        )
    reached, start = ancestors(scores), get_gradient_edge(probe).node
    shapes = {place: shape for place, (shape, node) in heard.items() if node in reached}
    return shapes, lambda place: start not in ancestors(scores, without=heard[place][1])


def _named(name: str, places: list[Place]) -> Place:
    if calls := [place for place in places if place[0] == name]:
        return max(calls)
    raise InputError(
        f"The network has no layer {name!r} with an output for each image that the scores depend on. "
        f"Leave layers out, or choose from: {listing(dict.fromkeys(module for module, _ in places), 20)}."
    )


def _hidden(places: list[Place], shapes: Shapes, outputs: int) -> list[Place]:
    """Return the last output of each width, for a network with no grids."""
    by_width = {math.prod(shapes[place][1:]): place for place in places}
    return sorted((place for width, place in by_width.items() if width != outputs), key=places.index)


def _cells(tap: Tap, pooling: Pooling) -> tuple[int, ...]:
    most = {"auto": MOST_FEATURES, "none": math.inf, "global": 0}[pooling]
    for step in range(1, max(tap.grid) + 1):
        cells = tuple(-(-side // step) for side in tap.grid)
        if tap.channels * math.prod(cells) <= most:
            break
    return cells


def _merging(side: int, cells: int) -> Tensor:
    """Return orthonormal columns, each of which covers one run of places."""
    inside = torch.nn.functional.one_hot((2 * torch.arange(side) + 1) * cells // (2 * side), cells).float()
    return inside / inside.sum(0).sqrt()


def _batch_axis(tap: Tap | None) -> int:
    return int(tap is not None and tap.arrangement == "tokens, batch second")
