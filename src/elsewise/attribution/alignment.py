"""Grad-CAM lays a grid over the image, which is wrong if the image was cropped or turned on its way in."""

from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from elsewise.attribution.audit import Refusal
from elsewise.attribution.operations import CONVOLUTIONS, Call
from elsewise.attribution.question import Question
from elsewise.attribution.watching import Rules, named, running_module
from elsewise.nets.discovery import ancestors

PLACES = (0.2, 0.8)  # Along each axis.
# How far a pixel may have moved, which leaves room for the usual padding.
SLACK_PIXELS, SLACK_SHARE = 3, 0.05


class _Convolutions(Rules):
    """Keeps each convolution's input, its node in autograd's graph, and its layer."""

    def __init__(self) -> None:
        self.kept: list[tuple[Tensor, Any, nn.Module | None]] = []

    def run(self, call: Call) -> Any:
        result = call.run()
        if call.name in CONVOLUTIONS and call.args[0].requires_grad and result.grad_fn is not None:
            self.kept.append((call.args[0], result.grad_fn, running_module()))
        return result


@torch.enable_grad()
def check_alignment(one: Question) -> None:
    """Refuse a network whose first convolutions are not given the whole image, the right way round."""
    image, seen = one.images.detach().requires_grad_(), _Convolutions()
    reached = ancestors(one.score(image, seen))
    nodes, rows = {node for _, node, _ in seen.kept}, 1 + one.scorer.network.anatomy.needs_pairs
    for given, node, module in seen.kept:
        is_first = node in reached and given.ndim == image.ndim and nodes.isdisjoint(ancestors(given))
        if is_first and (len(given) > rows or not _in_place(given, image)):
            raise Refusal(
                f"{named(module, one.scorer.net)} is given the image cropped, padded, turned or in pieces, so "
                "grad_cam's map would lie in the wrong place. Do that to the images beforehand or in load=, or "
                "choose a method that suits any network, such as integrated_gradients."
            )


def _in_place(given: Tensor, image: Tensor) -> bool:
    """Say whether some pixels of `given` come from the same places in `image`."""
    mix = torch.linspace(1, 2, given.shape[1]).to(given)  # Uneven, since normalised channels may sum to a constant.
    for shares in product(PLACES, repeat=image.ndim - 2):
        cell = [int(share * cells) for share, cells in zip(shares, given.shape[2:])]
        pixel = (given[0].movedim(0, -1)[tuple(cell)] * mix).sum()
        (gradient,) = torch.autograd.grad(pixel, image, retain_graph=True, materialize_grads=True)
        sources, near = gradient[0].abs().sum(0), []
        for at, cells, side in zip(cell, given.shape[2:], sources.shape):
            middle, slack = (at + 0.5) * side / cells, max(SLACK_PIXELS, SLACK_SHARE * side, side / cells / 2)
            near.append(slice(max(0, int(middle - slack)), int(middle + slack) + 1))
        if sources[tuple(near)].max() < sources.max() / 4:
            return False
    return True
