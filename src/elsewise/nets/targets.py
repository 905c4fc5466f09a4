"""Reading which class the user asks about."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from elsewise.core.classes import Classes
from elsewise.core.errors import InputError


def read_classes(
    target: Any, count: int, classes: Classes, cure: str = "one class, or one for each image"
) -> list[int]:
    """Return the numbers in `target`: of one class for all `count` images, or of one for each."""
    if isinstance(target, Tensor | np.ndarray):
        target = target.tolist()
    if isinstance(target, str) or not isinstance(target, Sequence):
        return [classes.find(target)]
    if len(target) != count:
        raise InputError(f"There are {len(target)} targets for {count} images. Give {cure}.")
    return [classes.find(each) for each in target]
