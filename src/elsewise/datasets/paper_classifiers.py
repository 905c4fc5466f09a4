"""The classifiers that Oh, Yoon and Suk explain (Tables S5, S6, S9, S10, S13 and S14). They return logits."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from itertools import pairwise

from torch import nn

ADNI_SIZE = (96, 114, 96)
# What the paper's decoder taps (Table S16). Left to itself, discovery skips the first, which has full resolution.
SONONET_LAYERS = ("enc1", "enc2", "enc3", "enc4", "enc5")


def shapes_classifier() -> nn.Module:
    """Return the untrained classifier for 3D Shapes: 3×64×64 to four hues."""
    widths = (3, 32, 32, 64, 64)
    stages = [_unit(before, after, 4, 2) for before, after in pairwise(widths)]
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(4 * 4 * 64, 4))


def mnist_classifier() -> nn.Module:
    """Return the untrained classifier for MNIST: 1×28×28 to ten digits."""
    stages = [
        # The third stage meets 7 pixels, and needs one more to give the table's 4.
        nn.Sequential(_unit(before, after, 3, 1), *[nn.ZeroPad2d((0, 1, 0, 1))] * odd, _unit(after, after, 4, 2))
        for before, after, odd in [(1, 32, False), (32, 64, False), (64, 128, True), (128, 256, False)]
    ]
    head = [nn.Dropout(0.5), nn.Linear(2 * 2 * 256, 128), nn.ReLU(), nn.Dropout(0.25), nn.Linear(128, 10)]
    return nn.Sequential(*stages, nn.Flatten(), *head)


def sononet16(size: Sequence[int] = ADNI_SIZE, classes: int = 3) -> nn.Module:
    """Return the untrained SonoNet-16 for scans of one channel and that size. The paper's classes are CN, MCI, AD."""
    stages: OrderedDict[str, nn.Module] = OrderedDict()
    before = 1
    for name, width, convs in zip(SONONET_LAYERS, (16, 32, 64, 128, 128), (2, 2, 3, 3, 3)):
        stage = nn.Sequential()
        if stages:
            kernel = tuple(min(2, side) for side in size)
            stage.append(nn.MaxPool3d(kernel))
            size = [side // step for side, step in zip(size, kernel)]
        for _ in range(convs):
            stage.extend([nn.Conv3d(before, width, 3, padding=1), nn.BatchNorm3d(width), nn.ReLU(inplace=True)])
            before = width
        stages[name] = stage
    hidden = nn.Linear(before * math.prod(size), 256)
    stages["head"] = nn.Sequential(nn.Flatten(), hidden, nn.ReLU(), nn.Linear(256, classes))
    return nn.Sequential(stages)


def _unit(before: int, after: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, kernel, stride, 1), nn.BatchNorm2d(after), nn.ReLU())
