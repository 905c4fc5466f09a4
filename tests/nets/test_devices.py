import copy

import pytest
import torch
from torch import nn

from elsewise.nets.devices import CPU, guard_thin_volumes, mixed_precision


@pytest.mark.parametrize(
    ("kind", "kernel", "stride", "size"),
    [(nn.Conv3d, 3, 1, (2, 4, 4)), (nn.Conv3d, 4, 2, (4, 2, 6)), (nn.ConvTranspose3d, 4, 2, (3, 1, 3))],
)
def test_thin_volumes_get_true_gradients_in_mixed_precision(kind, kernel, stride, size):
    original = kind(32, 32, kernel, stride, 1)
    guard_thin_volumes(original)
    layer, batch = copy.deepcopy(original), torch.randn(5, 32, *size, generator=torch.Generator().manual_seed(0))
    exact = torch.autograd.grad(layer(batch).square().sum(), layer.weight)[0]
    with mixed_precision(CPU, True):
        mixed = torch.autograd.grad(layer(batch).float().square().sum(), layer.weight)[0]
    assert (mixed - exact).norm() < 0.02 * exact.norm()
