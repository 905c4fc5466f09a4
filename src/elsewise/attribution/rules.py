"""The backward rules of guided backpropagation, LRP-Z, DeepLIFT and integrated gradients."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from elsewise.attribution.audit import Audit, Refusal
from elsewise.attribution.operations import CURVES, KINKS, PIECEWISE_LINEAR, Call, Kind
from elsewise.attribution.watching import named, running_module


class _Redirected(torch.autograd.Function):
    """A result whose gradient goes back to `x` through a function of ours."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, compute: Callable[[], Tensor], back: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.back, result = back, compute()
        if result is x:
            ctx.mark_dirty(x)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.back(gradient), None, None


class Guided(Audit):
    """A ReLU passes back positive gradients only. Gates and norms keep their own gradient, if there are ReLUs."""

    def __init__(self, has_relus: bool) -> None:
        beside = {Kind.NORM, Kind.SIGMOID, Kind.PRODUCT} if has_relus else set()
        super().__init__("guided_backprop", frozenset({Kind.LINEAR, Kind.RELU, Kind.MAXIMUM, *beside}))

    def apply(self, call: Call, kind: Kind) -> Any:
        if kind != Kind.RELU:
            return call.run()
        # Work in place on a view has no node of its own in autograd's graph, so it is done on a copy.
        apart = call.in_place and call.args[0]._base is not None
        result = call.on(call.args[0]) if apart else call.run()
        result.grad_fn.register_hook(lambda passed, _given: (passed[0].relu_(),))
        return call.args[0].copy_(result) if apart else result


class Relevance(Audit):
    """LRP-Z as gradient times input, with f(x) / x as each activation's gradient (Ancona et al.).

    For a ReLU, leaky or not, and for a maximum, that is the gradient which they have anyway.
    """

    def __init__(self) -> None:
        super().__init__("lrp", PIECEWISE_LINEAR | {Kind.TANH})

    def has_rule(self, call: Call, kind: Kind) -> bool:
        # An activation that is not zero at zero would create relevance.
        return kind in self.allowed and not (kind == Kind.CLIP and call.on(call.args[0].new_zeros(1)).any())

    def apply(self, call: Call, kind: Kind) -> Any:
        if kind not in (Kind.CLIP, Kind.TANH):
            return call.run()
        x = call.args[0].detach()
        return _Redirected.apply(call.args[0], call.run, _slope(call, kind, x, torch.zeros_like(x)).mul)


class Secants(Audit, ABC):
    """Gives each activation the slope of its secant from the point before, so that gradient × step is exact.

    A pass holds `steps` points for each of `count` images, point by point. The first pass only sets the start.
    """

    def __init__(self, method: str, allowed: frozenset[Kind], net: nn.Module, count: int) -> None:
        super().__init__(method, allowed)
        self.net, self.count, self.steps = net, count, 1
        self._earlier: list[tuple[str, list[Tensor]]] | None = None
        self._kept: list[tuple[str, list[Tensor]]] = []

    @abstractmethod
    def shares(self, now: Tensor, before: Tensor, winner: Tensor, former: Tensor) -> tuple[Tensor, Tensor]:
        """Return the parts of a maximum's gradient for the place that wins `now`, and for that which won `before`."""

    def begin(self, batch: Tensor) -> None:
        super().begin(batch)
        self.steps = len(batch) // self.count

    def end(self, scores: Tensor, net: nn.Module) -> None:
        super().end(scores, net)
        if self._earlier:
            raise self._unaligned(net)
        self._earlier, self._kept = self._kept[::-1], []

    def apply(self, call: Call, kind: Kind) -> Any:
        if kind == Kind.MAXIMUM:
            return self._maximum(call)
        x = call.args[0].detach()
        if (before := self._before(call, x)) is None:
            return call.run()
        return _Redirected.apply(call.args[0], call.run, _slope(call, kind, x, before[0]).mul)

    def _maximum(self, call: Call) -> Any:
        flat, value, winner = _contest(call)
        now = flat.detach()
        if (before := self._before(call, now, winner)) is None:
            return call.run()
        former = before[1]
        to_winner, to_former = self.shares(now, before[0], winner, former)

        def back(gradient: Tensor) -> Tensor:
            gradient = gradient.reshape(winner.shape)
            spread = torch.zeros_like(now).scatter_add_(-1, winner, gradient * to_winner)
            return spread.scatter_add_(-1, former, gradient * to_former)

        result = _Redirected.apply(flat, lambda: value, back)
        return torch.return_types.max((result, winner.reshape(value.shape))) if call.name == "max" else result

    def _before(self, call: Call, *tensors: Tensor) -> list[Tensor] | None:
        """Keep `tensors` as they are at the last point, and return them as they were a point earlier."""
        last = [tensor if self.steps == 1 else tensor[-self.count :] for tensor in tensors]
        self._kept.append((call.name, [tensor.clone() for tensor in last]))
        if self._earlier is None:
            return None
        name, earlier = self._earlier.pop() if self._earlier else ("", [])
        in_rows = self.steps == 1 or len(tensors[0]) == self.steps * self.count
        if name != call.name or earlier[0].shape != last[0].shape or not in_rows:
            raise self._unaligned(running_module())
        return earlier if self.steps == 1 else [torch.cat([a, b[: -self.count]]) for a, b in zip(earlier, tensors)]

    def _unaligned(self, module: nn.Module | None) -> Refusal:
        return Refusal(
            f"{named(module, self.net)} runs other operations for the baseline than for the image, so {self.method} "
            "cannot compare them. Choose a method that suits any network, such as occlusion."
        )


class Rescale(Secants):
    """DeepLIFT's rescale rule: one step from the baseline to the image."""

    def __init__(self, net: nn.Module, count: int) -> None:
        super().__init__("deeplift", PIECEWISE_LINEAR | CURVES, net, count)
        self._activations: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self._follows_activation = False

    def apply(self, call: Call, kind: Kind) -> Any:
        self._follows_activation = id(call.args[0]) in self._activations
        if isinstance(result := super().apply(call, kind), Tensor):
            self._activations[id(result)] = result
        return result

    def shares(self, now: Tensor, before: Tensor, winner: Tensor, former: Tensor) -> tuple[Tensor, Tensor]:
        # A rise goes to the image's winner, and a fall to the baseline's.
        top, former_top, start = now.gather(-1, winner), before.gather(-1, former), before.gather(-1, winner)
        rise = top - former_top
        to_winner = rise >= 0
        if self._follows_activation:
            # A flat baseline has no one winner. captum then picks the image's here, and elsewhere the first.
            to_winner |= torch.isclose(start, former_top, 1e-6, 0)
        share = (rise / torch.where(to_winner, top - start, now.gather(-1, former) - former_top)).nan_to_num_(1.0)
        return share.clamp_(0, 1) * to_winner, share * ~to_winner


class Crossings(Secants):
    """The mean gradient over a short step: each side of a kink counts for the share of the step spent there."""

    def __init__(self, net: nn.Module, count: int) -> None:
        super().__init__("integrated_gradients", PIECEWISE_LINEAR, net, count)

    def shares(self, now: Tensor, before: Tensor, winner: Tensor, former: Tensor) -> tuple[Tensor, Tensor]:
        lead = now.gather(-1, winner).sub_(now.gather(-1, former))
        former_lead = before.gather(-1, former).sub_(before.gather(-1, winner))
        share = lead.div_(former_lead.add_(lead)).nan_to_num_(1.0)
        return share, 1 - share


def _slope(call: Call, kind: Kind, x: Tensor, before: Tensor) -> Tensor:
    """Return the slope of an activation's secant from `before` to `x`, or its tangent's where they meet."""
    if kind == Kind.RELU or call.name == "leaky_relu":
        # The share of the way that lies above zero. No two large numbers cancel in this form.
        share = torch.maximum(x, before).div_((x - before).abs_()).nan_to_num_(0.0).clamp_(0, 1)
        leak = 0 if kind == Kind.RELU else call.argument(1, "negative_slope", 0.01)
        return share.mul_(1 - leak).add_(leak) if leak else share
    y = call.on(tracked := x.detach().requires_grad_())
    (tangent,) = torch.autograd.grad(y, tracked, torch.ones_like(y))
    # Closer than this, rounding would swamp the difference.
    near = torch.finfo(x.dtype).eps ** 0.5 * (x.abs() + (kind not in KINKS))
    step = x - before
    return torch.where(step.abs() <= near, tangent, (y.detach() - call.on(before)) / step)


def _contest(call: Call) -> tuple[Tensor, Tensor, Tensor]:
    """Return a maximum's argument with the contestants along the last axis, its result, and the winners' places."""
    x = call.args[0]
    if "pool" in call.name:
        options = {name: value for name, value in call.kwargs.items() if name != "return_indices"}
        value, places = getattr(F, f"{call.name}_with_indices")(x.detach(), *call.args[1:], **options)
        axes = int(call.name[-2])
        return x.flatten(-axes), value, places.flatten(-axes)
    over = call.argument(1, "dim")
    over = (over,) if isinstance(over, int) else tuple(over)
    flat = x.movedim(over, tuple(range(-len(over), 0))).flatten(-len(over))
    return flat, x.detach().amax(over, call.argument(2, "keepdim", False)), flat.argmax(-1, keepdim=True)
