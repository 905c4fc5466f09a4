"""Borrowing the user's network and torch's global state, and giving both back as they were."""

import operator
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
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


@contextmanager
def private_state(seed: int = 0) -> Iterator[None]:
    """Seed the global generators, which a user's Dataset may draw from, and undo the caller's modes."""
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
        undo.enter_context(torch.random.fork_rng(gpus))
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.no_grad())
        for kind in ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",):
            undo.enter_context(torch.autocast(kind, enabled=False))
        if torch.get_default_device().type != "cpu":  # Only then, since the override slows every call.
            undo.enter_context(torch.device("cpu"))
        torch.set_default_dtype(torch.float32)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def exact_arithmetic(device: torch.device) -> Iterator[None]:
    """Make float32 real float32, and a GPU's convolutions repeatable."""
    backends: Any = torch.backends
    with ExitStack() as undo:
        # torch has an older and a newer way to set precision, and reading the older fails once they are mixed.
        try:
            if (precision := torch.get_float32_matmul_precision()) != "highest":
                undo.callback(torch.set_float32_matmul_precision, precision)
                torch.set_float32_matmul_precision("highest")
        except RuntimeError:
            _swap(undo, backends.cuda.matmul, "fp32_precision", "ieee")
        if device.type == "cuda":
            try:
                _swap(undo, backends.cudnn, "allow_tf32", False)
            except RuntimeError:
                _swap(undo, backends.cudnn.conv, "fp32_precision", "ieee")
            _swap(undo, backends.cudnn, "deterministic", True)
            _swap(undo, backends.cudnn, "benchmark", False)
        yield


def _swap(undo: ExitStack, owner: Any, name: str, value: Any) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)
