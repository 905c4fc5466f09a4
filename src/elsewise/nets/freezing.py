"""Borrowing torch's global state, and giving it back as it was."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch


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


def uncompiled() -> Any:
    """Return a block in which a compiled network runs its operations one by one."""
    # Nothing can have been compiled if the compiler is not loaded, and loading it takes seconds.
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


def _swap(undo: ExitStack, owner: Any, name: str, value: Any) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)
