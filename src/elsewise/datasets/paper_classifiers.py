"""The classifiers that Oh, Yoon and Suk explain (Tables S5, S6, S9 and S10). They return logits."""

from itertools import pairwise

from torch import nn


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


def _unit(before: int, after: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, kernel, stride, 1), nn.BatchNorm2d(after), nn.ReLU())
