"""The one loop that trains our own small classifiers: the judges, and those of the data sets."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from elsewise.nets.freezing import private_state


def train_on_batches(
    factory: Callable[[], nn.Module], draw: Callable[[], tuple[Tensor, Tensor]], steps: int, seed: int = 0
) -> nn.Module:
    """Build a network and train it on the images and labels that `draw` returns, under a private seed."""
    with private_state(seed), torch.enable_grad():
        net = factory()
        optimiser = torch.optim.AdamW(net.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps)
        for _ in range(steps):
            images, labels = draw()
            optimiser.zero_grad()
            F.cross_entropy(net(images), labels).backward()
            optimiser.step()
            schedule.step()
        optimiser.zero_grad()
    return net.eval()
