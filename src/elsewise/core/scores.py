"""Telling logits from probabilities in what a torch module returns. Importing this file imports torch."""

from typing import Any, Literal, get_args

from torch import Tensor

Kind = Literal["logits", "probabilities", "log-probabilities"]
KINDS: tuple[Kind, ...] = get_args(Kind)
_RESHAPING = ("View", "Squeeze", "Unsqueeze", "Reshape", "UnsafeView", "Clone", "ToCopy", "Select", "Slice", "Alias")
_AFFINE = ("Addmm", "Mm", "Mv", "Convolution", "Linear")


def kind_of(scores: Tensor) -> Kind:
    """Tell the kind of scores from their values, and from the operation that made them."""
    if scores.shape[1] > 1:
        if in_unit_range(scores) and sum_to_one(scores):
            return "probabilities"
        if scores.max() <= 1e-4 and sum_to_one(scores.exp()):
            return "log-probabilities"
    return "probabilities" if in_unit_range(scores) and not _ends_in_linear_layer(scores) else "logits"


def in_unit_range(scores: Tensor) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1 + 1e-5)


def sum_to_one(scores: Tensor) -> bool:
    return bool((scores.sum(1) - 1).abs().max() < 1e-2)


def last_operation(scores: Tensor, beyond: tuple[str, ...] = ()) -> Any:
    """Return the node of autograd's graph that made `scores`, before any reshaping and any operation in `beyond`."""
    node = scores.grad_fn
    while node is not None and node.name().split("Backward")[0] in _RESHAPING + beyond:
        node = node.next_functions[0][0]
    return node


def _ends_in_linear_layer(scores: Tensor) -> bool:
    # Logits can fall in [0, 1] by chance, and only the last operation tells them from a sigmoid's.
    node = last_operation(scores)
    return node is not None and node.name().split("Backward")[0] in _AFFINE
