"""Training on a batch that is split over a team, with the gradients that the whole batch would give."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from elsewise.nets.team import Team

Loss = Callable[[], Tensor]


class _Objective(nn.Module):
    """DistributedDataParallel allows one forward pass for each backward pass, and a loss may run a network twice."""

    def __init__(self, weights: Sequence[nn.Parameter]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(weights)

    def forward(self, loss: Loss) -> Tensor:
        # It also waits for a gradient for every weight, and a recipe may leave a network out of its loss.
        return loss() + 0 * torch.stack([weight.sum() for weight in self.weights]).sum()


def averaging_gradients(weights: Sequence[nn.Parameter], team: Team) -> Callable[[Loss], Tensor]:
    """Return a function that computes a loss, whose gradients for `weights` are then averaged over the team."""
    if team.size == 1:
        return lambda loss: loss()
    team.wait()
    for weight in weights:
        if weight.ndim >= 4 and 1 in weight.shape:  # Such a kernel's gradient has other strides, and torch would warn.
            weight.register_hook(partial(_laid_out_as, weight.detach()))
    return DistributedDataParallel(_Objective(weights))


def _laid_out_as(weight: Tensor, gradient: Tensor) -> Tensor:
    return torch.empty_like(weight).copy_(gradient)


def share_batch_norms(network: nn.Module, team: Team) -> None:
    """Make the batch norms take their statistics from all processes. torch's SyncBatchNorm refuses a CPU."""
    if team.size > 1:
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d):
                layer.forward = partial(_normalised, layer, team)  # type: ignore[method-assign]


def _normalised(layer: Any, team: Team, batch: Tensor) -> Tensor:
    if not layer.training:
        return type(layer).forward(layer, batch)
    variance, mean = (v.double() for v in torch.var_mean(batch.float(), (0, *range(2, batch.ndim)), correction=0))
    moments = torch.stack([torch.ones_like(mean), mean, variance + mean.square()])
    count, total, squares = team.summed(moments * (batch.numel() // batch.shape[1]))
    mean = total / count
    variance = squares / count - mean.square()
    with torch.no_grad():
        layer.running_mean.lerp_(mean.float(), layer.momentum)
        layer.running_var.lerp_((variance * count / (count - 1)).float(), layer.momentum)
        layer.num_batches_tracked += 1
    centre, scale, shift = (
        values.float().view(-1, *[1] * (batch.ndim - 2))
        for values in (mean, layer.weight * (variance + layer.eps).rsqrt(), layer.bias)
    )
    return torch.addcmul(shift, batch - centre, scale).to(batch.dtype)
