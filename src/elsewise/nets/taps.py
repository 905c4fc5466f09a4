"""Feature taps: where a network holds a grid of features, and how to read it while the network runs."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

Arrangement = Literal["channels first", "channels last", "tokens", "tokens, batch second"]


@dataclass(frozen=True)
class Tap:
    """One output of one module, seen as (N, channels, *grid)."""

    module: str
    call: int  # A shared module, such as one ReLU, is called several times in a pass.
    channels: int
    grid: tuple[int, ...]
    arrangement: Arrangement = "channels first"
    first_token: int = 0  # Class and register tokens may come before the patches.

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        return cls(**{**stored, "grid": tuple(stored["grid"])})

    def as_grid(self, output: Tensor) -> Tensor:
        if self.arrangement == "channels first":
            return output
        if self.arrangement == "tokens, batch second":
            output = output.transpose(0, 1)
        if self.arrangement != "channels last":
            output = output.narrow(1, self.first_token, math.prod(self.grid)).unflatten(1, self.grid)
        return output.movedim(-1, 1)


@contextmanager
def listening(
    net: nn.Module, names: Iterable[str], hear: Callable[[str, int, Tensor], Tensor | None]
) -> Iterator[None]:
    """Pass each output of the named modules to `hear`, with the number of the call. No hook outlives this.

    If `hear` returns a tensor, the network goes on with that instead.
    """
    calls: Counter[str] = Counter()

    def hook(name: str, _module: nn.Module, _inputs: Any, output: Any) -> Any:
        first = output[0] if isinstance(output, tuple | list) and output else output
        other = hear(name, calls[name], first) if isinstance(first, Tensor) else None
        calls[name] += 1
        if other is None or first is output:
            return other
        return getattr(output, "_make", type(output))([other, *output[1:]])  # A named tuple has _make.

    modules = dict(net.named_modules())  # TorchScript has no get_submodule().
    with ExitStack() as hooks:
        for name in dict.fromkeys(names):
            module = modules[name]
            if not isinstance(module, torch.jit.ScriptModule):  # TorchScript takes no hooks.
                hooks.enter_context(module.register_forward_hook(partial(hook, name)))
        yield


@contextmanager
def tapping(net: nn.Module, taps: Sequence[Tap]) -> Iterator[dict[Tap, Tensor]]:
    """Collect the features at `taps` during one pass."""
    wanted = {(tap.module, tap.call): tap for tap in taps}
    features: dict[Tap, Tensor] = {}

    def keep(name: str, call: int, output: Tensor) -> None:
        if tap := wanted.get((name, call)):
            # A copy, since an in-place ReLU or a residual sum may overwrite the output.
            features[tap] = tap.as_grid(output).clone()

    with listening(net, (tap.module for tap in taps), keep):
        yield features
