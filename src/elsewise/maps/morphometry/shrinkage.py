"""Keeping only as much of an estimated pattern as stands out from the differences between subjects."""

import math
from itertools import pairwise

import torch
from torch import Tensor

from elsewise.maps.resampling import resize
from elsewise.metrics.changes import blurred

THRESHOLD, SHARPNESS = 3.0, 3  # A pattern with about this much more energy than noise is half kept.


class Shrinker:
    """A Wiener filter for each place and scale, set by some subjects' departures from their class."""

    def __init__(self, departures: Tensor, blurs: tuple[float, ...], window: int) -> None:
        self.blurs, self.window = blurs, window
        variances = (blurred(band.square().mean(0, keepdim=True), 0.7) for band in self._bands(departures))
        self.deviations = [(variance + 0.01 * variance.mean() + 1e-20).sqrt() for variance in variances]

    def __call__(self, patterns: Tensor, weights: Tensor) -> Tensor:
        """Take patterns, each the sum of the subjects under its row of `weights`.

        They are filtered together, so that a faint early stage borrows its outline from a plain late one.
        """
        sizes, axes = torch.linalg.eigh(weights.double() @ weights.double().T)
        free = sizes > 1e-6 * sizes[-1]
        sizes, axes = sizes[free].sqrt().float(), axes[:, free].float()
        return torch.tensordot(axes * sizes, self._filtered(torch.tensordot((axes / sizes).T, patterns, 1)), 1)

    def _filtered(self, patterns: Tensor) -> Tensor:
        """Their errors are independent, and each as large as one subject's departure."""
        kept, count = torch.zeros_like(patterns), len(patterns)
        grid = [math.ceil(cells / self.window) for cells in patterns.shape[2:]]
        for band, deviation in zip(self._bands(patterns), self.deviations):
            scores = band / deviation
            energy = blurred(resize((scores[:, None] * scores).mean(2), grid), 1.0)
            strengths, axes = torch.linalg.eigh(energy.permute(2, 3, 4, 0, 1))
            odds = (strengths.clamp(0, 1e6) / (THRESHOLD * (1 + math.sqrt(count) / 2))) ** SHARPNESS
            gains = (axes * (odds / (1 + odds))[..., None, :]) @ axes.mT
            kept += (resize(gains.permute(3, 4, 0, 1, 2), band.shape[2:])[:, :, None] * band).sum(1)
        return kept

    def _bands(self, volumes: Tensor) -> list[Tensor]:
        levels = [volumes, *(blurred(volumes, deviation) for deviation in self.blurs)]
        return [*(finer - coarser for finer, coarser in pairwise(levels)), levels[-1]]
