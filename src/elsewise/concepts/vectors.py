"""Concept vectors, as weights on the images: a vector is a weighted sum of their features.

Its product with a gradient is then the same weighted sum of each image's product, so no vector need be built.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor

Method = Literal["means", "classifier"]
METHODS: tuple[Method, ...] = get_args(Method)
RIDGE = 1.0  # The classifier's penalty, in mean squared distances of an image from the centre.
FOLDS = 5


class Separator:
    """Finds the step from counter-examples to examples, also under other labellings of the same images.

    The step runs along the concept vector, as far as the two sets' means lie apart in that direction.
    """

    def __init__(self, method: Method, features: Tensor, rows: np.ndarray, is_example: np.ndarray) -> None:
        self.is_example = is_example
        self.gram: Tensor | None = None
        if method == "classifier":
            own = features[rows]
            own -= own.mean(0)
            self.gram = (own @ own.T).double()

    def steps(self, labellings: np.ndarray) -> Tensor:
        """Return a step's weights for each labelling. Both are shaped (labellings, images).

        A classifier's normals are all stretched as the true one is. Stretched each to its own means, those of random
        sets would be short, and the noise in any clear concept's normal would stand out.
        """
        contrasts = _contrasts(labellings, ~labellings)
        return contrasts if self.gram is None else self._ridge(contrasts)

    def steps_among(self, kept: np.ndarray) -> Tensor:
        """Return the weights of the true step for each row of `kept`, which says what images it is found from."""
        steps = _contrasts(kept & self.is_example, kept & ~self.is_example)
        if self.gram is not None:
            for step, rows in zip(steps, map(np.flatnonzero, kept)):
                gram, contrast = self.gram[rows][:, rows], step[None, rows]
                gram = gram - gram.mean(0) - gram.mean(1, keepdim=True) + gram.mean()
                step[rows] = _ridge(gram, contrast)(contrast)[0]
        return steps

    @cached_property
    def _ridge(self) -> Callable[[Tensor], Tensor]:
        assert self.gram is not None
        return _ridge(self.gram, _contrasts(self.is_example[None], ~self.is_example[None]))


def _contrasts(examples: np.ndarray, others: np.ndarray) -> Tensor:
    """Return the weights of the examples' mean less the others'."""
    return torch.from_numpy(examples / examples.sum(1, keepdims=True) - others / others.sum(1, keepdims=True))


def _ridge(gram: Tensor, true: Tensor) -> Callable[[Tensor], Tensor]:
    """Return ridge regression on the labels in its dual form, stretched so that it gives `true` its step."""
    penalty = RIDGE * float(gram.diagonal().mean()) or 1.0
    factor = torch.linalg.cholesky(gram + penalty * torch.eye(len(gram), dtype=gram.dtype))
    normal = torch.cholesky_solve(true.T, factor)
    stretch = ((true @ gram @ normal) / (normal.T @ gram @ normal)).nan_to_num(0, 0, 0)
    return lambda contrasts: stretch * torch.cholesky_solve(contrasts.T, factor).T


def likeness(features: Tensor, step: Tensor, origin: Tensor) -> Tensor:
    """Return places along a step: 0 at the counter-examples' mean, and 1 at the examples'."""
    return ((features - origin) @ step / step.square().sum()).nan_to_num(0, 0, 0)


def held_out_likeness(separator: Separator, features: Tensor, seed: int) -> Tensor:
    """Return each image's likeness by a vector that was found without it."""
    random, is_example, folds = np.random.default_rng(seed), separator.is_example, np.empty(len(features), int)
    for side in (is_example, ~is_example):
        folds[side] = random.permutation(side.sum()) % FOLDS
    kept = folds != np.arange(folds.max() + 1)[:, None]
    others = torch.from_numpy(kept & ~is_example).float()
    steps, origins = separator.steps_among(kept).float() @ features, others @ features
    places = torch.empty(len(features))
    for seen, step, origin, count in zip(kept, steps, origins, others.sum(1)):
        places[~seen] = likeness(features[~seen], step, origin / count)
    return places


def balanced_accuracy(places: Tensor, is_example: np.ndarray) -> float:
    """Return the mean accuracy on the two sides, so that chance is a half whatever their sizes."""
    called = places.numpy() > 0.5
    return float(called[is_example].mean() + (~called[~is_example]).mean()) / 2
