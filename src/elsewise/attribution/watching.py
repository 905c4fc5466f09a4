"""Seeing a network's operations rather than its modules, so that the spelling of a ReLU cannot matter."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from elsewise.attribution.operations import SHAPE_ONLY, Call, spelling
from elsewise.core.errors import InputError

_SQUASHES = frozenset({"softmax", "log_softmax", "sigmoid", "log_sigmoid"})
_FLOORS = frozenset({"clamp", "clip", "clamp_min", "maximum", "max", "threshold", "leaky_relu", "mul", "where"})
_MASKS = frozenset({"gt", "ge", "float", "to", "type", "type_as"})
_NOTED = _SQUASHES | _FLOORS | _MASKS | {"view", "batch_norm"}


class Rules:
    """What becomes of the operations of one pass. These rules leave them as they are."""

    def begin(self, batch: Tensor) -> None:
        """Note the images that the pass starts from."""

    def run(self, call: Call) -> Any:
        return call.run()

    def end(self, scores: Tensor, net: nn.Module) -> None:
        """Look at the scores that will be differentiated."""


class Watch(TorchFunctionMode):
    """Passes each operation to `rules`, every ReLU as `relu`, and keeps what the last softmax or sigmoid was given."""

    def __init__(self, net: nn.Module, rules: Rules, keeps_logits: bool) -> None:
        super().__init__()
        self.net, self.rules, self.keeps_logits = net, rules, keeps_logits
        self.squash: tuple[str, Tensor, Tensor] | None = None  # Its name, argument and result.
        self._plain = type(rules) is Rules
        self._masks: dict[int, tuple[Tensor, Tensor, int]] = {}  # `x > 0`, with that x and its version.

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = spelling(func)[0]
        if name in SHAPE_ONLY or (self._plain and name not in _NOTED):
            return func(*args, **kwargs or {})
        call = Call.of(func, args, kwargs or {})
        if name in _FLOORS and (rectified := self._rectified(call)) is not None:
            # Unlike clamp, this has a ReLU's gradient at zero; unlike relu, its result may be overwritten.
            floor = torch.threshold_ if call.in_place else torch.threshold
            return self.rules.run(Call("relu", floor, (rectified, 0.0, 0.0), {}, call.in_place))
        if name == "batch_norm" and call.argument(5, "training"):
            raise InputError(
                f"{named(running_module(), self.net)} normalises by the statistics of its batch even in evaluation "
                "mode, so no image has a score of its own to explain. Give it running statistics."
            )
        if name in _SQUASHES and self.keeps_logits:
            logits = self.rules.run(Call.of(torch.clone, call.args[:1], {}))
            self.squash = (name, logits, self.rules.run(call))
            return self.squash[2]
        result = self._viewed(call) if name == "view" else self.rules.run(call)
        if name in _MASKS:
            self._note_mask(call, result)
        return result

    def _viewed(self, call: Call) -> Any:
        try:
            return self.rules.run(call)
        except RuntimeError:  # The network counts on the usual memory order, and we chose a quicker one.
            return self.rules.run(Call.of(Tensor.reshape, call.args, call.kwargs))

    def _rectified(self, call: Call) -> Tensor | None:
        """Return x, if `call` is max(x, 0) by another name."""
        first, second = call.argument(0, "condition"), call.argument(1, "other", call.kwargs.get("input"))
        x = None
        if call.name in ("clamp", "clip", "clamp_min"):
            x = first if call.argument(2, "max") is None and _is_zero(call.argument(1, "min"), first) else None
        elif call.name == "threshold":
            x = first if call.argument(1, "threshold") == call.argument(2, "value") == 0 else None
        elif call.name == "leaky_relu":
            x = first if call.argument(1, "negative_slope") == 0 else None
        elif call.name == "where":
            x = second if self._is_mask(first, second) and _is_zero(call.argument(2, "other"), second) else None
        elif isinstance(second, Tensor):
            pairs = [(first, second)] if call.in_place else [(first, second), (second, first)]
            fits = self._is_mask if call.name == "mul" else _is_zero
            x = next((one for one, other in pairs if _varies(one) and fits(other, one)), None)
        return x if _varies(x) and "out" not in call.kwargs else None

    def _note_mask(self, call: Call, result: Any) -> None:
        x = call.args[0]
        if not isinstance(result, Tensor):
            return
        if call.name in ("gt", "ge"):
            if _varies(x) and _is_zero(call.argument(1, "other"), x):
                self._masks[id(result)] = (result, x, x._version + result._version)
        elif (known := self._masks.get(id(x))) and self._is_mask(x, known[1]):
            self._masks[id(result)] = (result, known[1], known[1]._version + result._version)

    def _is_mask(self, mask: Any, x: Any) -> bool:
        known = self._masks.get(id(mask))
        return known is not None and known[1] is x and known[2] == x._version + mask._version


def running_module() -> nn.Module | None:
    """Return the innermost module that is running. The call stack knows, so no hook is needed."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "_call_impl":
        frame = frame.f_back
    return None if frame is None else frame.f_locals["self"]


def named(module: nn.Module | None, net: nn.Module) -> str:
    """Return a module as a message names it."""
    name = next((name for name, each in net.named_modules() if each is module), None)
    if name is None:
        return "The preprocessing" if module is None else f"A {type(module).__name__} outside the network's layers"
    return f"The layer {name!r} ({type(module).__name__})" if name else f"{type(module).__name__}.forward"


def _varies(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _is_zero(value: Any, beside: Tensor) -> bool:
    if isinstance(value, Tensor):
        return not value.requires_grad and (value.ndim == 0 or _fits(value, beside)) and not value.any()
    return isinstance(value, int | float) and value == 0


def _fits(small: Tensor, large: Tensor) -> bool:
    return small.ndim <= large.ndim and all(a in (1, b) for a, b in zip(small.shape[::-1], large.shape[::-1]))
