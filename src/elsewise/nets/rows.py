"""Cutting and joining answers: dataclasses whose tensors, lists and context have one entry for each row."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from elsewise.nets.context import Context

Answer = TypeVar("Answer", bound=Any)


def chosen_rows(answer: Answer, which: Any) -> Answer:
    """Return some rows as an answer of their own."""
    rows = np.atleast_1d(np.arange(len(answer))[np.asarray(which) if isinstance(which, Tensor) else which])
    parts: dict[str, Any] = {}
    for field in fields(answer):
        if isinstance(value := getattr(answer, field.name), Tensor | Context):
            parts[field.name] = value[rows]
        elif isinstance(value, list):
            parts[field.name] = [value[row] for row in rows]
        elif type(value) is type(answer):
            parts[field.name] = chosen_rows(value, rows)
    return replace(answer, **parts)


def joined(answers: Sequence[Answer]) -> Answer:
    """Return the rows of several answers as one."""
    if len(answers) == 1:
        return answers[0]
    parts: dict[str, Any] = {}
    for field in fields(answers[0]):
        values = [getattr(answer, field.name) for answer in answers]
        if isinstance(values[0], Tensor):
            parts[field.name] = torch.cat(values)
        elif isinstance(values[0], Context):
            parts[field.name] = Context.joined(values)
        elif isinstance(values[0], list):
            parts[field.name] = [item for value in values for item in value]
        elif type(values[0]) is type(answers[0]):
            parts[field.name] = joined(values)
    return replace(answers[0], **parts)


def in_turn(classes: np.ndarray) -> np.ndarray:
    """Return the places in `classes` in an order that takes one of each class, then another of each, and so on."""
    by_class = np.argsort(classes, kind="stable")
    turn = np.arange(len(classes)) - np.searchsorted(classes[by_class], classes[by_class])
    return by_class[np.lexsort((by_class, turn))]
