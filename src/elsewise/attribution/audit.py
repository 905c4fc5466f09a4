"""Following the image through a network, to refuse whatever a method has no rule for."""

import weakref
from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from elsewise.attribution.operations import Call, Kind, tensors_in
from elsewise.attribution.watching import Rules, named, running_module
from elsewise.core.errors import InputError

_HIDDEN = "TorchScript, a backward hook or a custom autograd function"


class Refusal(InputError):
    """The method cannot be right for this network."""


@dataclass(frozen=True)
class _Trace:
    """What is known of a tensor. An offence spreads to all that is made from it, and counts if it reaches a score."""

    tensor: weakref.ref[Tensor]
    varies: bool
    offence: tuple[nn.Module | None, str] | None


class Audit(Rules):
    """Lets the operations in `allowed` through to `apply`, and refuses a score that depends on any other."""

    def __init__(self, method: str, allowed: frozenset[Kind]) -> None:
        self.method, self.allowed = method, allowed
        self.counts: Counter[Kind] = Counter()
        self._traces: dict[int, _Trace] = {}

    def apply(self, call: Call, kind: Kind) -> Any:
        """Run an allowed operation that is not linear."""
        return call.run()

    def has_rule(self, call: Call, kind: Kind) -> bool:
        return kind in self.allowed

    def begin(self, batch: Tensor) -> None:
        self._mark(batch, True, None)

    def run(self, call: Call) -> Any:
        traces = [(tensor, self._trace(tensor)) for tensor in call.tensors]
        varying = [tensor for tensor, trace in traces if trace and trace.varies]
        offence = next((trace.offence for _, trace in traces if trace and trace.offence), None)
        kind = call.kind(varying) if varying else Kind.LINEAR
        self.counts[kind] += 1
        if varying and not offence:
            if not torch.is_grad_enabled():
                offence = (running_module(), "torch.no_grad() or a custom autograd function")
            elif not self.has_rule(call, kind):
                between = " of two things that depend on the image" if kind == Kind.PRODUCT else ""
                offence = (running_module(), f"`{call.name}`{between}")
        result = call.run() if offence or kind == Kind.LINEAR else self.apply(call, kind)
        changed = [*call.args[:1], call.args[0]._base] if call.in_place and isinstance(call.args[0], Tensor) else []
        for tensor in tensors_in(changed) or tensors_in(result):
            if varying:
                cut = None if offence or tensor.requires_grad else (running_module(), f"`{call.name}` with no gradient")
                self._mark(tensor, True, offence or cut)
            elif tensor.requires_grad:  # Made from weights that a function holds, which we cannot freeze.
                self._mark(tensor, False, None)
        return result

    def end(self, scores: Tensor, net: nn.Module) -> None:
        trace = self._trace(scores)
        if trace and trace.offence:
            module, what = trace.offence
            if what == _HIDDEN:
                module = next((m for m in net.modules() if isinstance(m, torch.jit.ScriptModule)), module)
            raise Refusal(
                f"{named(module, net)} uses {what}, for which {self.method} has no rule, so its map would be wrong. "
                "Choose a method that suits any network, such as integrated_gradients or occlusion."
            )

    def _mark(self, tensor: Tensor, varies: bool, offence: tuple[nn.Module | None, str] | None) -> None:
        known = self._known(tensor)
        self._traces[id(tensor)] = _Trace(weakref.ref(tensor), varies, offence or (known.offence if known else None))

    def _known(self, tensor: Tensor) -> _Trace | None:
        trace = self._traces.get(id(tensor))
        return trace if trace and trace.tensor() is tensor else None

    def _trace(self, tensor: Tensor) -> _Trace | None:
        trace = self._known(tensor)
        # A view shares whatever has since been done to its base in place.
        if tensor._base is not None and (base := self._known(tensor._base)) and base.varies:
            trace = base if base.offence or (trace is None and not tensor.requires_grad) else trace
        if trace is None and tensor.grad_fn is not None:
            return _Trace(weakref.ref(tensor), True, (running_module(), _HIDDEN))
        return trace
