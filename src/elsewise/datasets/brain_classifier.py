"""A small classifier for the simulated cohorts."""

from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from elsewise.metrics.supervised import train_on_batches
from elsewise.nets.devices import channels_last

WIDTHS, BATCH = (1, 8, 16, 32), 8


class BrainClassifier(nn.Module):
    """It reads each feature by place, which shows atrophy, and at its peak, which shows a lesion anywhere."""

    def __init__(self, classes: int = 3) -> None:
        super().__init__()
        self.stages = nn.Sequential(
            *(nn.Sequential(*_unit(before, after, 2), *_unit(after, after, 1)) for before, after in pairwise(WIDTHS))
        )
        self.by_place = nn.Sequential(nn.AdaptiveAvgPool3d(3), nn.Flatten(), nn.Linear(27 * WIDTHS[-1], classes))
        self.by_peak = nn.Linear(WIDTHS[-1], classes)

    def forward(self, scans: Tensor) -> Tensor:
        features = self.stages(scans)
        return self.by_place(features) + self.by_peak(features.amax((2, 3, 4)))


def train_brain_classifier(scans: Tensor, stages: Tensor, steps: int, seed: int = 0) -> nn.Module:
    """Train on scans that are mirrored and shifted at random, so that a few hundred are not learnt by heart."""

    def draw() -> tuple[Tensor, Tensor]:
        rows = torch.randint(len(scans), (BATCH,))
        shifted = [scans[row].roll(torch.randint(-1, 2, (3,)).tolist(), (1, 2, 3)) for row in rows]
        return channels_last(torch.stack([scan.flip(1) if n % 2 else scan for n, scan in enumerate(shifted)])), stages[
            rows
        ]

    return train_on_batches(partial(BrainClassifier, int(stages.max()) + 1), draw, steps, seed)


def _unit(before: int, after: int, stride: int) -> list[nn.Module]:
    return [nn.Conv3d(before, after, 3, stride, 1, bias=False), nn.BatchNorm3d(after), nn.ReLU()]
