"""Distances between images, and between sets of them."""

import torch
from torch import Tensor


def energy_distance(first: Tensor, second: Tensor) -> float:
    """Return the unbiased energy distance of two sets of rows: zero, on average, if they come from one source."""
    # A single row says nothing of its source's spread, so it is taken to be the other set's.
    spreads = [float(torch.pdist(rows).mean()) for rows in (first, second) if len(rows) > 1] or [0.0]
    return 2 * (float(torch.cdist(first, second).mean()) - sum(spreads) / len(spreads))


def grey_share(images: Tensor) -> Tensor:
    """Return each image's share of values between 0.2 and 0.8. On line drawings, a ghost raises it."""
    return ((images > 0.2) & (images < 0.8)).flatten(1).float().mean(1)
