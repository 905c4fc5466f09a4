"""The real images that an evaluation judges counterfactuals against."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from elsewise.core.errors import InputError
from elsewise.files.further import own_context
from elsewise.maps.asking import Sitting
from elsewise.nets.inputs import Images
from elsewise.nets.survey import true_classes

MOST_VALUES = 2**26


@dataclass(frozen=True)
class Reference:
    """A random sample of real images, held in memory, with their classes."""

    images: Tensor
    classes: Tensor
    labelled: bool
    # For each evaluated image, its own place in `images`, or -1. No judge may lean on it to judge that image.
    places: Tensor

    @classmethod
    def of(cls, sitting: Sitting, given: Images | None, random: np.random.Generator) -> Self:
        """Sample the `given` images, or else those that are evaluated."""
        real = sitting if given is None else replace(sitting, images=given)
        shape = real.images.layout.shape
        rows = random.permutation(len(real.images))[: max(8, MOST_VALUES // math.prod(shape))]
        labels = labels_of(real, rows)
        if labels is None and given is not None and sitting.context.tensors:
            if (context := own_context(sitting.context, given)) is None:
                raise InputError("Without their context the reference images cannot be classified. Give them labels.")
            real = replace(real, context=context)
        held = torch.empty(len(rows), *shape)
        for part in real.images.chunks(np.arange(len(rows))):
            held[part] = real.images.read(rows[part])
        places = torch.full((len(sitting.images),), -1)
        if given is None:
            places[rows] = torch.arange(len(rows))
        return cls(held, real.predicted(rows) if labels is None else labels, labels is not None, places)

    @property
    def taught(self) -> int:
        """How many of the first images train the second network and anchor the Fréchet distance.

        Where the evaluated images are their own reference, half of them stay apart, to be judged.
        """
        return min(len(self.images), -(-len(self.places) // 2)) if (self.places >= 0).any() else len(self.images)

    @property
    def apart(self) -> Tensor:
        """Which evaluated images are not among the taught ones."""
        return (self.places < 0) | (self.places >= self.taught)


def labels_of(sitting: Sitting, rows: np.ndarray) -> Tensor | None:
    """Return the labelled class of each row, if all have one."""
    classes = true_classes(sitting.images, rows, sitting.explainer.fitted.anatomy.classes)
    return torch.from_numpy(classes) if (classes >= 0).all() else None
