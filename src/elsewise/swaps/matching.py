"""Swapping like parts for like: a second network says which cells show the same thing."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from elsewise.core.borrowing import frozen
from elsewise.core.errors import InputError, dimensions, explained
from elsewise.core.libraries import required
from elsewise.nets.classifier import Normalise

SIDE, TEMPERATURE = 224, 0.05
MOST_PATCHES = 4096
_IMAGENET = Normalise((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Matcher:
    """Describes an image's patches, with a self-supervised transformer or with the user's own function."""

    def __init__(self, match: str | Callable[[Tensor], Tensor]) -> None:
        self.name = match if isinstance(match, str) else getattr(match, "__name__", type(match).__name__)
        self._describe = _Transformer(match) if isinstance(match, str) else match

    def patches(self, image: Tensor, device: torch.device) -> Tensor:
        """Return unit vectors shaped (channels, *grid), on the CPU, for a batch of one image with channels first."""
        module = self._describe if isinstance(self._describe, torch.nn.Module) else torch.nn.Identity()
        cure = "It takes a batch with channels first, and returns a grid of features shaped (N, C, h, w)."
        with explained(f"match= ({self.name}) failed", cure), frozen(module, device):
            grid = self._describe(image.to(device, torch.float32, copy=True))[0].float().cpu()
        if grid.ndim != image.ndim - 1 or not 1 < grid[0].numel() <= MOST_PATCHES or not grid.isfinite().all():
            raise InputError(
                f"match= ({self.name}) gave features of {dimensions(grid.shape)} for an image of "
                f"{dimensions(image.shape[1:])}. Return finite ones, on a grid of 2 to {MOST_PATCHES:,} patches."
            )
        return F.normalize(grid, dim=0)


def likeness(own: Tensor, others: Sequence[Tensor], grid: Sequence[int]) -> np.ndarray:
    """Return how surely each cell and each source show the same part, as a log-probability up to a constant.

    Each patch spreads its vote over the other image, and the votes between two cells are summed, both ways. So a
    patch of sky, which is like many others, counts for little, and an eye for much.
    """
    shares = reduce(torch.kron, map(_overlaps, grid, own.shape[1:]))
    blocks = []
    for other in others:
        cosines = own.flatten(1).T @ other.flatten(1) / TEMPERATURE
        blocks.append(sum((shares @ cosines.softmax(axis) @ shares.T + 1e-10).log() for axis in (0, 1)))
    return torch.cat(blocks, 1).double().numpy()  # type: ignore[arg-type]


def _overlaps(cells: int, patches: int) -> Tensor:
    """Return the share of each cell that each patch covers, along one axis."""
    return torch.eye(patches).repeat_interleave(cells, 0).view(cells, patches, patches).mean(1)


class _Transformer(torch.nn.Module):
    """The last patch tokens of a Hugging Face model such as DINOv2."""

    def __init__(self, name: str) -> None:
        super().__init__()
        transformers = required("transformers", "hf")
        cure = "Check its name and the connection, name a folder that holds it, or leave match out."
        with explained(f"The model {name} for matching parts cannot be loaded", cure):
            self.model: Any = transformers.AutoModel.from_pretrained(
                name, use_safetensors=True, trust_remote_code=False
            ).float()
        if not isinstance(getattr(self.model.config, "patch_size", None), int):
            raise InputError(f"{name} is not a vision transformer. Name one, such as facebook/dinov2-small.")

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4:
            raise InputError("A named model matches the parts of pictures only. For volumes, give match= a function.")
        if images.min() < 0 or images.max() > 1:  # Normalised, or in 8 bits. Stretching undoes either, nearly.
            low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
            images = (images - low) / (high - low).clamp(min=1e-30)
        colour = images if images.shape[1] == 3 else images.mean(1, keepdim=True).expand(-1, 3, -1, -1)
        pixels = _IMAGENET(F.interpolate(colour, (SIDE, SIDE), mode="bilinear", antialias=True))
        side = SIDE // self.model.config.patch_size
        return self.model(pixels).last_hidden_state[:, -(side**2) :].transpose(1, 2).unflatten(2, (side, side))
