"""Choosing the layers, by name or by running the network, and how far each is pooled."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge

from elsewise.concepts.layers import Layer, Pooling, batch_axis
from elsewise.core.errors import InputError, listing
from elsewise.nets.context import Context
from elsewise.nets.discovery import ancestors, blocks_among, possible_taps, spread_taps
from elsewise.nets.network import Network
from elsewise.nets.taps import Tap, listening

MOST_FEATURES = 2**13  # Of a layer's grid, under "auto".
MOST_FOUND = 4  # The deepest layers. Each further test costs power, and the first layers know few concepts.
Place = tuple[str, int]  # A module's name, and the number of its call.
Shapes = dict[Place, tuple[int, ...]]  # In the order of running.


class _Probe:
    """One traced pass of two images, which shows the outputs that the scores depend on."""

    def __init__(self, network: Network, pair: Tensor, context: Context) -> None:
        net, heard = network.classifier.net, {}
        self._edges: dict[Place, GradientEdge] = {}

        def note(name: str, call: int, output: Tensor) -> Tensor:
            output = output.clone()  # In-place work on a view would cut the view out of autograd's graph.
            if output.requires_grad:
                heard[name, call], self._edges[name, call] = tuple(output.shape), get_gradient_edge(output)
            return output

        with torch.enable_grad(), listening(net, [name for name, _ in net.named_modules() if name], note):
            self.scores = network.scores(images := pair.clone().requires_grad_(), context)
            self._start = get_gradient_edge(images).node
        reached = ancestors(self.scores)
        self.shapes: Shapes = {place: shape for place, shape in heard.items() if self._edges[place].node in reached}

    def is_gate(self, tap: Tap) -> bool:
        """Say whether every way from the images to the scores passes through it."""
        return self._start not in ancestors(self.scores, without=self._edges[tap.module, tap.call].node)

    def grid_counts(self, tap: Tap) -> bool:
        """Say whether any gradient reaches its grid, and not only its class token."""
        edge, seed = self._edges[tap.module, tap.call], torch.rand_like(self.scores)
        return bool(tap.as_grid(torch.autograd.grad(self.scores, [edge], seed)[0]).any())


def choose_layers(
    network: Network, pair: Tensor, context: Context, names: Sequence[str] | None, pooling: Pooling
) -> tuple[Layer, ...]:
    """Return the layers named, or else some that span the network. `pair` holds two real images."""
    probe, same = _Probe(network, pair, context), context[[0, 0]]
    _refuse_mixing(network, probe.scores.detach()[0], network.scores(pair[[0, 0]], same)[0])
    taps = possible_taps(network.classifier.net, lambda batch: network.scores(batch, same), pair[0])
    grids = {place: tap for tap in taps if (place := (tap.module, tap.call)) in probe.shapes}
    vectors = [place for place, shape in probe.shapes.items() if shape[:1] == (2,)]
    if names is not None:
        places = [_named(name, [*vectors, *grids]) for name in dict.fromkeys(names)]
    else:
        found = [(tap.module, tap.call) for tap in _found(network, probe, list(grids.values()))]
        places = (found or _hidden(network, vectors, probe.shapes))[-MOST_FOUND:]
        if 0 < len(found) < MOST_FOUND and not any(tap.arrangement.startswith("tokens") for tap in grids.values()):
            head = vectors[vectors.index(next(reversed(grids))) + 1 :]
            places += _hidden(network, head, probe.shapes, dense_only=True)[-1:]
    if not places:
        raise InputError(
            "There is no inner layer to look for concepts in. Name one with layers= (--layers), and give the network "
            "as an ordinary torch.nn.Module: TorchScript takes no hooks."
        )
    uses = Counter(module for module, _ in places)
    layers = []
    for module, call in places:
        tap, shape = grids.get((module, call)), list(probe.shapes[module, call])
        del shape[batch_axis(tap)]
        layer = Layer(module if uses[module] == 1 else f"{module} (call {call + 1})", module, call, tuple(shape))
        layers.append(replace(layer, tap=tap, cells=_cells(tap, pooling)) if tap else layer)
    return tuple(layers)


def _refuse_mixing(network: Network, beside_other: Tensor, beside_itself: Tensor) -> None:
    """A concept's batches would differ from random ones, whatever they showed."""
    share = max(1e-3, 8 * torch.finfo(network.runner.dtype).eps)
    if not torch.allclose(beside_other, beside_itself, 0, share * float(beside_other.nan_to_num(0, 0, 0).norm())):
        raise InputError(
            "An image's scores are random, or depend on the other images of its batch, even in evaluation mode. Make "
            "any randomness depend on self.training, and take any statistics of each image rather than of the batch."
        )


def _found(network: Network, probe: _Probe, taps: list[Tap]) -> Sequence[Tap]:
    """Return the last layer at each resolution, or three late blocks of a transformer."""
    # Inside a residual branch a layer sees only part of what decides, so it serves only for want of a better.
    gates = set(filter(probe.is_gate, taps))
    gated = {tap.grid for tap in gates}
    net, taps = network.classifier.net, [tap for tap in taps if tap in gates or tap.grid not in gated]
    spread = spread_taps(net, taps, network.anatomy.shape[1:])
    if len(spread) == 1:  # A shallow network has so few layers that the one at full resolution is wanted too.
        finer = [tap for tap in taps[: taps.index(spread[0])] if math.prod(tap.grid) >= 2 * math.prod(spread[0].grid)]
        return [*finer[-1:], *spread]
    if not spread or spread[0].grid != spread[-1].grid:
        return spread
    blocks = blocks_among([tap for tap in taps if tap.grid == spread[0].grid], dict(net.named_modules()))
    if len(blocks) > 3 and not probe.grid_counts(blocks[-1]):
        blocks.pop()  # All inputs have nearly one gradient there, so the score says little.
    return blocks[:: -max(1, len(blocks) // 5)][2::-1]


def _named(name: str, places: list[Place]) -> Place:
    if calls := [place for place in places if place[0] == name]:
        return max(calls)
    raise InputError(
        f"The network has no layer {name!r} with an output for each image that the scores depend on. "
        f"Leave layers out, or choose from: {listing(dict.fromkeys(module for module, _ in places), 20)}."
    )


def _hidden(network: Network, places: list[Place], shapes: Shapes, dense_only: bool = False) -> list[Place]:
    """Return the last output of each width after each dense layer, short of the scores.

    What comes before the first dense layer is left out if it is only the pixels and there are others, or on request.
    """
    modules, dense, last = dict(network.classifier.net.named_modules()), 0, {}
    for place in places:
        dense += isinstance(modules[place[0]], nn.Linear)
        last[dense, math.prod(shapes[place][1:])] = place
    last.pop((dense, network.reading.outputs), None)
    if len(last) > 1:
        last.pop((0, math.prod(network.anatomy.shape)), None)
    return sorted((place for (after, _), place in last.items() if after or not dense_only), key=places.index)


def _cells(tap: Tap, pooling: Pooling) -> tuple[int, ...]:
    most = {"auto": MOST_FEATURES, "none": math.inf, "global": 0}[pooling]
    for step in range(1, max(tap.grid) + 1):
        cells = tuple(-(-side // step) for side in tap.grid)
        if tap.channels * math.prod(cells) <= most:
            break
    return cells
