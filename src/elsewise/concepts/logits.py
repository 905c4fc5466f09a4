"""The gradient of a class's logit, whatever the network returns."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.graph import GradientEdge

from elsewise.core.errors import explained
from elsewise.core.scores import last_operation
from elsewise.nets.outputs import Reading


class Logits:
    """The logits behind one batch of scores. A last softmax or sigmoid is stepped over in autograd's graph."""

    def __init__(self, scores: Tensor, reading: Reading) -> None:
        self.reading = reading
        squash = None if reading.kind == "logits" else _squash(scores, reading)
        self.are_true = reading.kind == "logits" or squash is not None
        self._start: Any
        if squash is not None:
            self._start, self._shape = GradientEdge(*squash.next_functions[0]), squash._saved_result.shape
            self._columns, self._label = reading.outputs, reading.label
        else:
            self._start = reading.logits(scores)
            self._shape, self._columns, self._label = self._start.shape, reading.classes, 1

    def gradients(self, target: Tensor, at: Sequence[Tensor]) -> Sequence[Tensor | None]:
        """Return the gradient of each image's logit for its `target`. That of `absent` is minus that of `present`."""
        if self.reading.label is None:
            weights = F.one_hot(target, self._columns)
        else:
            weights = target.new_zeros(len(target), self._columns)
            weights[:, self._label] = 2 * target - 1
        with explained("The network's gradient cannot be taken", "If it uses gradient checkpointing, turn that off."):
            seed = weights.float().reshape(self._shape)
            return torch.autograd.grad([self._start], at, [seed], retain_graph=True, allow_unused=True)


def _squash(scores: Tensor, reading: Reading) -> Any:
    """Return the softmax or sigmoid in autograd's graph, if the scores are nothing but its result or logarithm."""
    node = last_operation(scores, ("Log", "Exp"))
    name = "" if node is None else node.name().split("Backward")[0]
    if name not in (("Softmax", "LogSoftmax") if reading.label is None else ("Sigmoid",)):
        return None
    made = node._saved_result.detach().float().flatten()
    made = made.exp() if name == "LogSoftmax" else made
    given = reading.label_probabilities(scores.detach()).flatten()
    return node if made.shape == given.shape and torch.allclose(made, given, 0, 1e-2) else None
