"""Distances between images, and between sets of them."""

import torch
from torch import Tensor


def energy_distance(first: Tensor, second: Tensor) -> float:
    """Return the unbiased energy distance of two sets of rows: zero, on average, if they come from one source."""

    def within(rows: Tensor) -> Tensor:
        return torch.pdist(rows).mean() if len(rows) > 1 else rows.new_zeros(())

    return float(2 * torch.cdist(first, second).mean() - within(first) - within(second))


def grey_share(images: Tensor) -> Tensor:
    """Return each image's share of values between 0.2 and 0.8. On line drawings, a ghost raises it."""
    return ((images > 0.2) & (images < 0.8)).flatten(1).float().mean(1)
