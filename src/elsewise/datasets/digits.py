"""6,000 real MNIST digits (see mnist_6000.txt for their credit), and a small classifier for them."""

from collections.abc import Callable
from importlib.resources import files

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from elsewise.nets.freezing import private_state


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


def train_classifier(
    factory: Callable[[], nn.Module], images: Tensor, labels: Tensor, steps: int, seed: int = 0
) -> nn.Module:
    """Build a network and train it on batches of 64."""
    with private_state(seed), torch.enable_grad():
        net = factory()
        optimiser = torch.optim.AdamW(net.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps)
        for _ in range(steps):
            rows = torch.randint(len(images), (64,))
            optimiser.zero_grad()
            F.cross_entropy(net(images[rows]), labels[rows]).backward()
            optimiser.step()
            schedule.step()
        optimiser.zero_grad()
    return net.eval()
