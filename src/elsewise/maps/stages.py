"""Paths through several classes, such as the stages of a disease."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from elsewise.core.errors import InputError
from elsewise.maps.asking import Sitting
from elsewise.maps.targets import Questions, one_hot


def path_questions(sitting: Sitting, start: Any, through: Sequence[Any], target: Any, steps: int) -> Questions:
    """Return each image's frames: `steps` from one stop to the next, with the stop that two legs share given once."""
    maps, count = sitting.explainer, len(sitting.images)
    end = maps.questions(target, count)
    own = [one_hot(sitting.predicted(), maps.fitted.anatomy.classes)] if start is None else []
    stops = own + [maps.questions(stop, count).weights for stop in (through if own else [start, *through])]
    if any(len(stop) != count for stop in stops):
        raise InputError("A slide starts from, and passes through, one class or mixture for each image. Name one.")
    stops = [*(stop[end.rows] for stop in stops), end.weights]
    shares = torch.linspace(0, 1, steps)[1:, None]
    legs = [torch.lerp(first[:, None], last[:, None], shares) for first, last in pairwise(stops)]
    weights = torch.cat([stops[0][:, None], *legs], 1)
    length = weights.shape[1]
    return Questions(np.repeat(end.rows, length), weights.flatten(0, 1), torch.arange(length).repeat(len(end)))
