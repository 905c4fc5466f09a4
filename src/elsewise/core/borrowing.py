"""Borrowing the user's torch module, and giving it back as it was. Importing this file imports torch."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from elsewise.core.errors import InputError


@contextmanager
def frozen(net: nn.Module, device: torch.device) -> Iterator[None]:
    """Hold `net` in evaluation mode on `device`, with no gradients for its weights.

    A copy would not do: closures and compiled wrappers inside it would still call the original.
    """
    modules, parameters = list(net.modules()), list(net.parameters())
    if any(not nn.parameter.is_lazy(weight) and weight.is_inference() for weight in parameters):
        raise InputError("The network was made under torch.inference_mode(), so it has no gradients. Make it outside.")
    # A plain list and the modules' own dicts, since this runs for every question and a pass may take a millisecond.
    earlier: list[tuple[Callable[[Any, str, Any], None], Any, str, Any]] = []

    def swap(owner: Any, name: str, value: Any) -> None:
        earlier.append((setattr, owner, name, getattr(owner, name)))
        setattr(owner, name, value)

    def swap_entry(entries: Any, name: str, value: Any) -> None:
        earlier.append((operator.setitem, entries, name, entries[name]))
        entries[name] = value

    try:
        for module in modules:
            # Not eval(), which a module may override to change its weights.
            if "training" in (attributes := vars(module)):
                swap_entry(attributes, "training", False)
            else:  # TorchScript and compiled wrappers keep it elsewhere.
                swap(module, "training", False)
            # Copies, since some modules write to their buffers even in evaluation mode.
            for name, buffer in list(module._buffers.items()):
                if buffer is not None:
                    swap_entry(module._buffers, name, buffer.to(device, copy=True))
            for name in [name for name, value in attributes.items() if Tensor in type(value).__mro__]:
                swap_entry(attributes, name, attributes[name].to(device))
        for parameter in parameters:
            if parameter.requires_grad:
                swap(parameter, "requires_grad", False)
            if parameter.device != device:
                swap(parameter, "grad", None)
                swap(parameter, "data", parameter.data.to(device))
        yield
    finally:
        for put, owner, name, value in reversed(earlier):
            put(owner, name, value)
