"""Finding real images of a class that look like a given image."""

import numpy as np
import torch
from torch import Tensor

from elsewise.maps.gist import Gist
from elsewise.maps.pool import Pool
from elsewise.nets.devices import CPU

MOST_CANDIDATES = 32_768
# Each search sees this share of a class, so that an image meets several of its neighbours over a fit.
SHARE_SEARCHED = 1 / 3


class Lookalikes:
    """Holds the gists of some images of each class, and never the images."""

    def __init__(self, pool: Pool, gist: Gist) -> None:
        self.gist = gist
        self.rows = [rows[: max(64, MOST_CANDIDATES // len(pool.members))] for rows in pool.members]
        self.gists = [torch.cat([self.gist(part) for part in pool.read_in_parts(rows, CPU)]) for rows in self.rows]
        self.squares = [gists.square().sum(1) for gists in self.gists]

    def find(self, images: Tensor, rows: np.ndarray, classes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Return a row like each image for each of its `classes`, which are shaped (any, len(images))."""
        gists, found = self.gist(images), np.empty_like(classes)
        for place in np.unique(classes).tolist():
            which, asking = np.nonzero(classes == place)
            count = len(self.rows[place])
            width = max(min(count, 4), int(count * SHARE_SEARCHED))
            start = int(random.integers(count - width + 1))
            seen = slice(start, start + width)
            distances = torch.addmm(
                self.squares[place][seen], gists[asking], self.gists[place][seen].T, alpha=-2
            ).numpy()
            distances[rows[asking, None] == self.rows[place][seen]] = np.inf  # Not the image itself.
            found[which, asking] = self.rows[place][seen][distances.argmin(1)]
        return found
