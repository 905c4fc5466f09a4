"""Which class each input is scored for."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elsewise.core.classes import Classes
from elsewise.core.errors import InputError
from elsewise.nets.inputs import Images
from elsewise.nets.survey import true_classes
from elsewise.nets.targets import read_classes


@dataclass(frozen=True)
class Targets:
    """The classes of each input, shaped (N, each); or None for the one that it is predicted to be."""

    asked: Tensor | None

    @classmethod
    def of(cls, target: Any, images: Images, classes: Classes) -> "Targets":
        if target is None:
            return cls(None)
        word = target if isinstance(target, str) and not classes.matches(target) else None
        if word == "labels":
            return cls(_labels(images, classes)[:, None])
        if word == "all" or isinstance(target, Set):
            numbers = range(len(classes)) if word else sorted({classes.find(each) for each in target})
            if not numbers:
                raise InputError("No classes were named. Name at least one, or leave the target out.")
            return cls(torch.tensor(numbers).expand(len(images), -1))
        cure = "one class, one for each image, or a set such as {3, 5} to score each of them on all the images"
        return cls(torch.tensor(read_classes(target, len(images), classes, cure))[:, None].expand(len(images), 1))

    @property
    def each(self) -> int:
        return 1 if self.asked is None else self.asked.shape[1]


def _labels(images: Images, classes: Classes) -> Tensor:
    numbers = true_classes(images, np.arange(len(images)), classes)
    if (numbers < 0).any():
        row = int(numbers.argmin())
        has = f"has the label {images.labels[row]!r}, which is no class" if row in images.labels else "has no label"
        raise InputError(
            f"The target is each image's label, but {images.where(row)} {has}. Put the images in a subfolder for "
            "each class, or give a manifest with a label column; --classes (classes=) names the outputs."
        )
    return torch.from_numpy(numbers)
