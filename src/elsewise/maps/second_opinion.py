"""What a second network makes of an evaluation's answers: whether it agrees, and the Fréchet distances."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from elsewise.maps.asking import Sitting
from elsewise.maps.reference import Reference
from elsewise.metrics.frechet import FEWEST_IMAGES, Sample, class_distances
from elsewise.metrics.second_network import SecondNetwork

MOST_FEATURE_VALUES = 2**23  # In each set that is kept.
DISTANCES = ("frechet", "frechet_floor", "frechet_unedited")


class SecondOpinion:
    """Looks at the answers as they come, and keeps the features of a random sample."""

    def __init__(
        self, network: SecondNetwork, reference: Reference, truth: Tensor, random: np.random.Generator
    ) -> None:
        self.network, self.truth, self.apart = network, truth, reference.apart
        self.width = network.look(reference.images[:1])[1].shape[1]
        self.most = MOST_FEATURE_VALUES // self.width
        count = min(self.most, reference.taught)
        self.anchor = Sample(network.look(reference.images[:count])[1], reference.classes[:count])
        self.places = torch.from_numpy(random.permutation(len(truth)))
        self._kept: list[tuple[Tensor, ...]] = []

    def add(self, rows: Tensor, target: Tensor, before: Tensor, after: Tensor) -> dict[str, Tensor]:
        """Return its verdicts on these images and their counterfactuals; NaN for images that may have taught it."""
        (was, unedited), (now, edited) = self.network.look(before), self.network.look(after)
        kept = self.places[rows] < self.most
        self._kept.append((rows[kept], target[kept], unedited[kept], edited[kept]))
        verdicts = {"second_network_agrees": now == target, "second_network_on_real": was == self.truth[rows]}
        return {key: right.float().where(self.apart[rows], torch.nan) for key, right in verdicts.items()}

    def distances(self, sitting: Sitting, targets: list[int]) -> list[dict[str, Any]]:
        """Return the Fréchet figures of each target."""
        rows, target, unedited, edited = (torch.cat(parts) for parts in zip(*self._kept))
        order = self.places[rows].argsort()
        drawn = [Sample(features[order], target[order]) for features in (edited, unedited)]
        # Read again, since images of the only target are asked no question, and they are its floor.
        real = self.places.argsort()
        real = real[self.apart[real]][: self.most]
        features = [self.network.look(sitting.images.read(part))[1] for part in sitting.images.chunks(real.numpy())]
        floor = Sample(torch.cat([self.anchor.features[:0], *features]), self.truth[real])
        return [class_distances(number, self.anchor, drawn[0], drawn[1], floor) for number in targets]

    def summary(self, distances: list[dict[str, Any]]) -> tuple[dict[str, Any], list[str]]:
        """Return the names and the means over the classes, and what a reader must be told about them."""
        measured = [row for row in distances if row["frechet"] is not None]
        figures: dict[str, Any] = {"second_network": self.network.name, "frechet_features": self.network.feature_name}
        for key in DISTANCES:
            values = [row[key] for row in measured]
            figures[key] = sum(values) / len(values) if values and None not in values else None
        remarks = []
        if missing := len(distances) - len(measured):
            remarks.append(
                f"{missing:,} of {len(distances):,} targets have no Fréchet distance, which takes at least "
                f"{FEWEST_IMAGES} counterfactuals and {FEWEST_IMAGES} reference images of the class."
            )
        if measured and (fewest := min(row["frechet_images"] for row in measured)) < 2 * self.width:
            remarks.append(
                f"A class has as few as {fewest:,} images for {self.width:,} features, which makes its Fréchet "
                f"distance rough and too high. Read it beside the floor, or give {2 * self.width:,} or more a class."
            )
        return figures, remarks
