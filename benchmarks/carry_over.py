"""The defaults, unchanged, on chest X-rays and on normalised MNIST under a residual network."""

import argparse
from pathlib import Path

from torch import nn

import elsewise as ew
from common import chest_xrays, measured, mnist, show, trained
from elsewise.datasets.digits import build


class Block(nn.Module):
    def __init__(self, before, after, stride):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after))
        self.second = nn.Sequential(nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after))
        self.shortcut = nn.Conv2d(before, after, 1, stride) if stride > 1 else nn.Identity()
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        out = self.second(self.relu(self.first(x)))
        out += self.shortcut(x)
        return self.relu(out)


def residual_network():
    stem = [nn.Conv2d(1, 16, 3, 1, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU(inplace=True)]
    blocks = [Block(16, 16, 1), Block(16, 32, 2), Block(32, 64, 2)]
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


CASES = {
    "xrays": (chest_xrays, lambda: build(classes=2), 500),
    "residual": (lambda folder: mnist(folder).normalised(), residual_network, 1000),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds mnist/ and pneumoniamnist/")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--minutes", type=float, default=5)
    given = parser.parse_args()

    for case in given.cases:
        read, factory, steps = CASES[case]
        data = read(given.data)
        net = trained(case, factory, data, steps)
        for seed in given.seeds:
            maps = ew.CounterfactualMaps(net).fit(data.train.tensors[0], minutes=given.minutes, seed=seed)
            show(f"{case}-{seed}", measured(maps, data, f"{case}-{seed}"))
