"""The one loop that trains our own classifiers: the judges, and those of the data sets."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from elsewise.nets.devices import mixed_precision
from elsewise.nets.freezing import private_state


def train_on_batches(
    factory: Callable[[], nn.Module],
    draw: Callable[[], tuple[Tensor, Tensor]],
    steps: int,
    seed: int = 0,
    *,
    rate: float = 3e-3,
    bf16: bool = False,
    watch: Callable[[nn.Module, int], None] = lambda _net, _steps: None,
) -> nn.Module:
    """Build a network and train it on the images and labels that `draw` returns, under a private seed.

    `watch` is called after each step, with the number of steps taken.
    """
    with private_state(seed), torch.enable_grad():
        net = factory()
        optimiser = torch.optim.AdamW(net.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps)
        for step in range(steps):
            images, labels = draw()
            optimiser.zero_grad()
            with mixed_precision(images.device, bf16):
                loss = F.cross_entropy(net(images), labels)
            loss.backward()
            optimiser.step()
            schedule.step()
            watch(net, step + 1)
        optimiser.zero_grad()
    return net.eval()
