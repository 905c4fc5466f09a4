"""Training a data set's classifier."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from elsewise.metrics.supervised import train_on_batches


def train_classifier(
    factory: Callable[[], nn.Module], images: Tensor, labels: Tensor, steps: int, seed: int = 0
) -> nn.Module:
    """Build a network and train it on batches of 64."""

    def draw() -> tuple[Tensor, Tensor]:
        rows = torch.randint(len(images), (64,))
        return images[rows], labels[rows]

    return train_on_batches(factory, draw, steps, seed)
