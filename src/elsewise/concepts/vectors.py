"""Concept vectors, as weights on the images: a vector is a weighted sum of their features.

Its product with a gradient is then the same weighted sum of each image's product, so no vector need be built.
"""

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
    """Finds the step from counter-examples to examples, under any labelling of the same images.

    The step runs along the concept vector, as far as the two sets' means lie apart in that direction.
    """

    def __init__(self, method: Method, features: Tensor, rows: np.ndarray) -> None:
        self.gram: Tensor | None = None
        if method == "classifier":
            own = features[rows]
            own -= own.mean(0)
            self.gram = (own @ own.T).double()

    def steps(self, is_example: np.ndarray) -> Tensor:
        """Return a step's weights for each labelling. Both are shaped (labellings, images)."""
        contrasts = _contrasts(is_example, ~is_example)
        return contrasts if self.gram is None else _ridge_steps(self.gram, self._factor, contrasts)

    def steps_among(self, kept: np.ndarray, is_example: np.ndarray) -> Tensor:
        """Return the weights of a step for each row of `kept`, which says what images it is found from."""
        steps = _contrasts(kept & is_example, kept & ~is_example)
        if self.gram is not None:
            for step, rows in zip(steps, map(np.flatnonzero, kept)):
                gram = self.gram[rows][:, rows]
                gram = gram - gram.mean(0) - gram.mean(1, keepdim=True) + gram.mean()
                step[rows] = _ridge_steps(gram, _penalised_factor(gram), step[None, rows])[0]
        return steps

    @cached_property
    def _factor(self) -> Tensor:
        assert self.gram is not None
        return _penalised_factor(self.gram)  # It does not depend on the labels, so all labellings share it.


def _contrasts(examples: np.ndarray, others: np.ndarray) -> Tensor:
    """Return the weights of the examples' mean less the others'."""
    return torch.from_numpy(examples / examples.sum(1, keepdims=True) - others / others.sum(1, keepdims=True))


def _penalised_factor(gram: Tensor) -> Tensor:
    penalty = RIDGE * float(gram.diagonal().mean()) or 1.0
    return torch.linalg.cholesky(gram + penalty * torch.eye(len(gram), dtype=gram.dtype))


def _ridge_steps(gram: Tensor, factor: Tensor, contrasts: Tensor) -> Tensor:
    normals = torch.cholesky_solve(contrasts.T, factor).T  # Ridge regression on the labels, in its dual form.
    reach = normals @ gram
    return normals * ((reach * contrasts).sum(1) / (reach * normals).sum(1)).nan_to_num(0, 0, 0)[:, None]


def likeness(features: Tensor, step: Tensor, origin: Tensor) -> Tensor:
    """Return places along a step: 0 at the counter-examples' mean, and 1 at the examples'."""
    return ((features - origin) @ step / step.square().sum()).nan_to_num(0, 0, 0)


def held_out_likeness(separator: Separator, features: Tensor, is_example: np.ndarray, seed: int) -> Tensor:
    """Return each image's likeness by a vector that was found without it."""
    random, folds = np.random.default_rng(seed), np.empty(len(features), int)
    for side in (is_example, ~is_example):
        folds[side] = random.permutation(side.sum()) % FOLDS
    kept = folds != np.arange(folds.max() + 1)[:, None]
    others = torch.from_numpy(kept & ~is_example).float()
    steps, origins = separator.steps_among(kept, is_example).float() @ features, others @ features
    places = torch.empty(len(features))
    for seen, step, origin, count in zip(kept, steps, origins, others.sum(1)):
        places[~seen] = likeness(features[~seen], step, origin / count)
    return places


def balanced_accuracy(places: Tensor, is_example: np.ndarray) -> float:
    """Return the mean accuracy on the two sides, so that chance is a half whatever their sizes."""
    called = places.numpy() > 0.5
    return float(called[is_example].mean() + (~called[~is_example]).mean()) / 2
