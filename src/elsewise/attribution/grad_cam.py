"""Grad-CAM, and finding the features that it weighs."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.graph import get_gradient_edge

from elsewise.attribution.alignment import check_alignment
from elsewise.attribution.audit import Refusal
from elsewise.attribution.operations import CONVOLUTIONS, Call
from elsewise.attribution.question import Drawn, Question
from elsewise.attribution.settings import Settings
from elsewise.attribution.watching import Rules, named, running_module
from elsewise.nets.discovery import ancestors, find_taps, possible_taps
from elsewise.nets.taps import Tap, listening


def grad_cam(question: Question, settings: Settings) -> Drawn:
    images, found = question.images, question.scorer.found
    if "tap" not in found:
        check_alignment(question[:1])
        found["tap"] = _tap(question[:1], settings.layer)
    with torch.enable_grad():
        features, gradient, layer = _at_tap(question, found["tap"]) if found["tap"] else _at_last_grid(question)
    weights = gradient.mean(tuple(range(2, gradient.ndim)), keepdim=True)
    coarse = (weights * features).sum(1, keepdim=True)[: len(images)].to(images)
    mode = "bilinear" if images.ndim == 4 else "trilinear"
    maps = F.interpolate(coarse if settings.signed else coarse.relu(), images.shape[2:], mode=mode)
    used = {"layer": layer, "grid": list(coarse.shape[2:]), "signed": bool(settings.signed)}
    return Drawn(maps.expand_as(images), settings=used)


def _tap(one: Question, layer: str | None) -> Tap | None:
    """Return the layer that the user named, or a transformer's; or None, which stands for the last convolution."""
    network, net = one.scorer.network, one.scorer.net
    layers = [layer] if layer is not None else network.classifier.layers

    def run(probe: Tensor) -> Tensor:
        return network.scores(probe, one.context[[0, 0]])

    if layers:
        return find_taps(net, run, one.images[0], layers[-1:])[0]
    taps = [] if one.scorer.piecewise_linear else possible_taps(net, run, one.images[0])
    if not taps or not taps[-1].arrangement.startswith("tokens"):
        return None
    tokens = [tap for tap in taps if tap.arrangement.startswith("tokens")]
    norms = [tap for tap in tokens if "Norm" in type(net.get_submodule(tap.module)).__name__]
    # After the last attention only the class token counts, and a map of the patches would be blank.
    with torch.enable_grad():
        return next((tap for tap in reversed(norms or tokens) if _at_tap(one, tap)[1].any()), tokens[0])


def _at_tap(question: Question, tap: Tap) -> tuple[Tensor, Tensor, str]:
    heard = []

    def keep(_name: str, call: int, output: Tensor) -> None:
        if call == tap.call:  # Both as they are now, since an in-place ReLU may follow.
            heard.append((output.detach().clone(), get_gradient_edge(output)))

    with listening(question.scorer.net, [tap.module], keep):
        scores = question.score(question.images.detach().requires_grad_(), ends_in_images=True)
    gradient = torch.autograd.grad(scores.sum(), heard[0][1], allow_unused=True)[0] if heard else None
    if gradient is None:
        raise Refusal(f"No gradient reaches the output of the layer {tap.module!r}. Name another with layer=.")
    return tap.as_grid(heard[0][0]), tap.as_grid(gradient), tap.module


class _Grids(Rules):
    """Keeps the results that may be grids. A module's output would depend on how ReLUs are spelled."""

    def __init__(self, axes: int) -> None:
        self.axes = axes
        self.kept: list[tuple[Tensor, bool, nn.Module | None]] = []  # Whether a convolution made it, and where.

    def run(self, call: Call) -> Any:
        result = call.run()
        if isinstance(result, Tensor) and result.ndim == self.axes and result.requires_grad:
            if call.name in CONVOLUTIONS and math.prod(result.shape[2:]) > 1:
                self.kept.append((result, True, running_module()))
            else:
                self.kept.append((result, False, None))
        return result


def _at_last_grid(question: Question) -> tuple[Tensor, Tensor, str]:
    net, grids = question.scorer.net, _Grids(question.images.ndim)
    scores = question.score(question.images.detach().requires_grad_(), grids, ends_in_images=True)
    reached = ancestors(scores)
    live = [kept for kept in grids.kept if kept[0].grad_fn in reached]
    convolutions = [kept for kept in live if kept[1]]
    if not convolutions:
        first = next(
            module for module in net.modules() if list(module.parameters(False)) or not list(module.children())
        )
        raise Refusal(
            f"{named(first, net)} and the layers after it show no convolution or patches, so grad_cam has no grid "
            "of features to weigh. Choose a method that suits any network, such as integrated_gradients."
        )
    last, _, module = convolutions[-1]
    features = next(kept[0] for kept in reversed(live) if kept[0].shape[2:] == last.shape[2:])
    name = next((name for name, each in net.named_modules() if each is module), "") or "the last convolution"
    return features.detach(), torch.autograd.grad(scores.sum(), features)[0], f"after {name}"
