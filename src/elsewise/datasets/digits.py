"""6,000 real MNIST digits (see mnist_6000.txt for their credit), and a small classifier for them."""

from importlib.resources import files

import numpy as np
import torch
from torch import Tensor, nn

from elsewise.datasets.training import train_classifier

__all__ = ["build", "load_digits", "train_classifier"]


def load_digits() -> tuple[Tensor, Tensor]:
    """Return images in [0, 1], shaped (6000, 1, 28, 28), and labels. Every run of ten holds 0 to 9."""
    with (files("elsewise.datasets") / "mnist_6000.npz").open("rb") as file, np.load(file) as stored:
        return torch.from_numpy(stored["images"])[:, None] / 255, torch.from_numpy(stored["labels"]).long()


def build(classes: int = 10, widths: tuple[int, ...] = (16, 32, 64)) -> nn.Module:
    """Return an untrained classifier for grey images of 28×28."""
    stages = [
        nn.Sequential(
            nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU(),
            nn.Conv2d(after, after, 3, 1, 1), nn.BatchNorm2d(after), nn.ReLU(),
        )
        for before, after in zip((1, *widths), widths)
    ]  # fmt: skip
    side = -(-28 // 2 ** len(widths))
    return nn.Sequential(*stages, nn.Flatten(), nn.Dropout(0.25), nn.Linear(widths[-1] * side**2, classes))
