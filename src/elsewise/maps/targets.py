"""Reading what the user wants each input to become."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elsewise.core.classes import Classes
from elsewise.core.errors import InputError
from elsewise.nets.inputs import as_tensor
from elsewise.nets.targets import read_classes

EVERY_CLASS = "all"


@dataclass(frozen=True)
class Questions:
    """For each answer to give: the input's row, and weights over the classifier's classes that sum to one."""

    rows: np.ndarray
    weights: Tensor
    frames: Tensor | None = None  # Each question's place along its path, if it is on one.

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> "Questions":
        return Questions(self.rows[part], self.weights[part], None if self.frames is None else self.frames[part])


def read_targets(target: Any, count: int, classes: Classes, fitted: Sequence[int]) -> Questions:
    """Return the questions that `target` puts to `count` inputs."""
    if isinstance(target, str) and target == EVERY_CLASS and not classes.matches(target):
        return each_to_each(np.arange(count), one_hot(fitted, classes))
    weights = _weights(target, count, classes)
    check_fitted(weights, classes, fitted)
    return Questions(np.arange(count), weights.expand(count, -1))


def each_to_each(rows: np.ndarray, weights: Tensor) -> Questions:
    """Ask every target of every row, an input's questions next to one another."""
    return Questions(np.repeat(rows, len(weights)), weights.repeat(len(rows), 1))


def one_hot(numbers: Sequence[int] | Tensor, classes: Classes) -> Tensor:
    return torch.zeros(len(numbers), len(classes)).scatter_(1, torch.as_tensor(numbers)[:, None], 1.0)


def check_fitted(weights: Tensor, classes: Classes, fitted: Sequence[int]) -> None:
    if absent := sorted(set(weights.amax(0).nonzero()[:, 0].tolist()) - set(fitted)):
        raise InputError(
            f"No map was fitted towards {classes.spelled(absent)}: the classifier never predicted it for the "
            f"fitting images, or the fit named other targets. Choose from {classes.spelled(fitted)}, or fit again "
            "with images of that class."
        )


def _weights(target: Any, count: int, classes: Classes) -> Tensor:
    if isinstance(target, Mapping):
        mixture = torch.zeros(1, len(classes))
        for name, share in target.items():
            mixture[0, classes.find(name)] += share
        return _checked_mixture(mixture)
    if isinstance(target, Tensor | np.ndarray):
        target = target.tolist()
    if isinstance(target, Sequence) and target and _is_row(target[0]):
        rows = [as_tensor(row).float() for row in target]
        if len(rows) not in (1, count) or any(row.shape != (len(classes),) for row in rows):
            raise InputError(
                f"The mixture is shaped ({len(rows)}, {rows[0].numel()}). Give ({count}, {len(classes)}): "
                "for each image, a share for every class."
            )
        return _checked_mixture(torch.stack(rows))
    cure = "one class, one for each image, or a mixture such as {3: 0.7, 8: 0.3}"
    return one_hot(read_classes(target, count, classes, cure), classes)


def _is_row(item: Any) -> bool:
    return isinstance(item, Sequence | Tensor | np.ndarray) and not isinstance(item, str)


def _checked_mixture(weights: Tensor) -> Tensor:
    totals = weights.sum(1, keepdim=True)
    if not ((weights >= 0).all() and ((totals - 1).abs() <= 0.011).all()):
        raise InputError("A mixture's shares must not be negative, and must sum to one. Rescale them.")
    return weights / totals
