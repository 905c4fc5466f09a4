"""How hard the L1 term presses. Validity comes before size, so it eases while the maps miss their targets."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

LEAST, FIRST = 0.03, 0.3
RATE = 0.015  # The most that it changes in a step, as a share.
MEMORY = 0.05
WANTED_VALIDITY = 0.9


class Pressure(nn.Module):
    """A factor of at most one. Under a fixed weight, a map that is slow to pay off shuts for good."""

    logarithm: Tensor
    validity: Tensor

    def __init__(self, adapts: bool) -> None:
        super().__init__()
        self.register_buffer("logarithm", torch.tensor(math.log(FIRST) if adapts else 0.0))
        self.register_buffer("validity", torch.tensor(WANTED_VALIDITY))

    @property
    def factor(self) -> Tensor:
        return self.logarithm.exp()

    def observe(self, reached: Tensor, counted: Tensor, mean: Callable[[Tensor], Tensor] = torch.mean) -> None:
        """Take in a batch: which maps `reached` their target, and which are `counted`."""
        self.validity += MEMORY * mean((reached.float() - self.validity) * counted)
        to_spare = ((self.validity - WANTED_VALIDITY) / 0.05).clamp(-1, 1)
        self.logarithm.add_(RATE * to_spare).clamp_(math.log(LEAST), 0)
