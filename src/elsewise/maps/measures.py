"""Measuring the images of a fit, so that one set of weights suits any data."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from elsewise.maps.gist import Gist, thumbnail
from elsewise.maps.lookalikes import Lookalikes
from elsewise.maps.pool import Pool
from elsewise.nets.devices import CPU

MOST_MEASURED = 2048


@dataclass(frozen=True)
class Measures:
    """Of images in [0, 1]."""

    mean: Tensor
    spread: float  # The root mean square distance from the mean image.
    gap: float  # About the mean absolute change that takes an image to another class.
    gist: Gist
    lookalikes: Lookalikes


def measure(pool: Pool) -> Measures:
    """Measure a sample of each class."""
    most = max(64, min(MOST_MEASURED, 2**26 // math.prod(pool.images.layout.shape)))
    each = max(2, most // min(len(pool.known), 16))
    total, squares, count = torch.zeros(()), 0.0, 0
    gaps, gap_weights, thumbnails = [], [], []
    previous: Tensor | None = None
    # The largest classes, each against the next, since the mean of a few images is mostly noise.
    for place in np.argsort(-pool.counts, kind="stable"):
        rows, class_total = pool.members[place][:each], torch.zeros(())
        for batch in pool.read_in_parts(rows, CPU):
            class_total = class_total + batch.sum(0)
            squares += float(batch.square().mean()) * len(batch)
            thumbnails.append(thumbnail(batch))
        if previous is not None:
            gaps.append(float((class_total / len(rows) - previous).abs().mean()))
            gap_weights.append(len(rows))
        previous, total, count = class_total / len(rows), total + class_total, count + len(rows)
        if count >= most and gaps:
            break
    mean = total / count
    spread = math.sqrt(max(squares / count - float(mean.square().mean()), 1e-8))
    gist = Gist.of(torch.cat(thumbnails))
    lookalikes = Lookalikes(pool, gist)
    gap = max(float(np.average(gaps, weights=gap_weights)), _lookalike_gap(pool, lookalikes, most // 4), 0.01 * spread)
    return Measures(mean, spread, gap, gist, lookalikes)


def _lookalike_gap(pool: Pool, lookalikes: Lookalikes, count: int) -> float:
    """Return twice how much further an image is from its lookalike in another class than from that in its own.

    Where the object may lie anywhere in the picture, the mean images hardly differ, but this does. On digits,
    whose means show the whole difference, the two measures agree.
    """
    random, further = np.random.default_rng(0), []
    largest = np.argsort(-pool.counts, kind="stable")[:16]
    for own, other in zip(largest, np.roll(largest, 1)):
        for rows in pool.images.chunks(pool.members[own][: max(2, count // len(largest))]):
            images = pool.read(rows, CPU)
            pairs = lookalikes.find(images, rows, np.repeat([[other], [own]], len(rows), 1), random)
            across, within = ((pool.read(found, CPU) - images).abs().flatten(1).mean(1) for found in pairs)
            further.append(across - within)
    return 2 * float(torch.cat(further).mean())
