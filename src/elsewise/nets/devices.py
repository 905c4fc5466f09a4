"""Where to compute, and in what precision."""

from functools import partial
from typing import Any

import torch

from elsewise.core.errors import explained

CPU = torch.device("cpu")


def choose_device(wanted: str | torch.device | None, home: torch.device) -> torch.device:
    """Return the device that the user named, else the GPU that the network is on, else any GPU."""
    if wanted is None:
        if home.type == "cuda" or not torch.cuda.is_available():
            return home if home.type == "cuda" else CPU
        wanted = "cuda"
    with explained(f"The device {wanted!r} cannot be used", "Give cpu or cuda, or leave it out."):
        return torch.empty(0, device=wanted).device


def has_fast_bf16(device: torch.device) -> bool:
    """Say whether the hardware computes in bfloat16 itself. Emulated, it is slower than float32.

    An older GPU gets float32. In float16 a user's network may overflow, and nothing would show it.
    """
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def mixed_precision(device: torch.device, enabled: bool) -> torch.autocast:
    """Return a block that computes in bfloat16 if `enabled`, and as the weights are stored if not."""
    # The cache empties only when the outermost block ends, so inside ours it would serve stale weights.
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


def guard_thin_volumes(network: torch.nn.Module) -> None:
    """Keep a CPU's 3D convolutions in float32 where a side of their input is shorter than their kernel.

    There torch 2.13 gives wrong values in bfloat16, above all for the weights' gradients, and may corrupt memory.
    """
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv3d | torch.nn.ConvTranspose3d):
            layer.forward = partial(_guarded_convolution, layer)  # type: ignore[method-assign]


def _guarded_convolution(layer: Any, batch: torch.Tensor) -> torch.Tensor:
    thin = any(side < kernel for side, kernel in zip(batch.shape[2:], layer.kernel_size))
    if thin and batch.is_cpu and torch.is_autocast_enabled("cpu"):
        with mixed_precision(CPU, False):
            return type(layer).forward(layer, batch.float()).bfloat16()
    return type(layer).forward(layer, batch)


def channels_last(batch: torch.Tensor) -> torch.Tensor:
    """Return the same values in the memory order that convolutions are quickest on."""
    return batch.to(memory_format=torch.channels_last if batch.ndim == 4 else torch.channels_last_3d)


def plain_copies(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Return tensors as safetensors takes them."""
    return {name: value.to("cpu", copy=True, memory_format=torch.contiguous_format) for name, value in tensors.items()}
