"""The Fréchet distance between counterfactuals and real images, class by class, in a network's features."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

FEWEST_IMAGES = 8


def frechet_distance(first: Tensor, second: Tensor) -> float:
    """Return |μ₁ − μ₂|² + tr(C₁ + C₂ − 2 √(C₁C₂)) for the means and covariances of two sets of rows.

    This is the square that the literature on FID reports.
    """
    means = [rows.double().mean(0) for rows in (first, second)]
    # With C = RᵀR the trace of the root is the sum of the singular values of R₁R₂ᵀ. Unlike a matrix root,
    # that stays exact where there are fewer rows than features.
    one, other = (
        torch.linalg.qr((rows - mean) / math.sqrt(len(rows) - 1), mode="r").R
        for rows, mean in zip((first, second), means)
    )
    spreads = one.square().sum() + other.square().sum() - 2 * torch.linalg.svdvals(one @ other.T).sum()
    return max(0.0, float((means[0] - means[1]).square().sum() + spreads))


@dataclass(frozen=True)
class Sample:
    """Rows of features in random order, and the class of each."""

    features: Tensor
    classes: Tensor

    def of(self, number: int) -> Tensor:
        return self.features[self.classes == number]


def class_distances(number: int, reference: Sample, edited: Sample, unedited: Sample, real: Sample) -> dict[str, Any]:
    """Return how far three sets are from the reference images of one class.

    They are the counterfactuals, the inputs that those were made from, and other real images of the class: the
    floor. Few samples make any distance larger, so all three are cut to one size.
    """
    anchor, floor = reference.of(number), real.of(number)
    count = len(edited.of(number))
    count = min(count, len(floor)) if len(floor) >= FEWEST_IMAGES else count

    def distance(rows: Tensor) -> float | None:
        enough = min(len(anchor), len(rows), count) >= FEWEST_IMAGES
        return frechet_distance(rows[:count], anchor) if enough else None

    return {
        "frechet": distance(edited.of(number)),
        "frechet_floor": distance(floor),
        "frechet_unedited": distance(unedited.of(number)),
        "frechet_images": min(count, len(anchor)),
    }
