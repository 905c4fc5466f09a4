"""How often adversarial examples are called fragile, on five classifiers."""

import argparse
from pathlib import Path

import torch
from torch import nn

import elsewise as ew
from carry_over import CASES as CARRIED_OVER
from common import chest_xrays, mnist, show, trained
from elsewise.datasets.digits import build
from elsewise.metrics.judges import NeighbourJudge

BOUNDS, CONFIDENCE, MOST_STEPS = (0.03, 0.1, 0.3), 0.9, 50


def pooling_network(classes):
    """Large kernels, pooling and no batch norm, which make a smooth function of the image."""
    stages = [layer for a, b in [(1, 16), (16, 32)] for layer in (nn.Conv2d(a, b, 5), nn.ReLU(), nn.MaxPool2d(2))]
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, classes))


CASES = {
    "small": (mnist, build, 2000),
    **CARRIED_OVER,
    "pooling": (mnist, lambda: pooling_network(10), 1000),
    "pooling-xrays": (chest_xrays, lambda: pooling_network(2), 600),
}


def attacked(net, images, target, bound, low, high):
    """Projected gradient descent in steps of a tenth of the bound. Return the images, and which got confident."""
    bound, attacks, going = bound * (high - low), images.clone(), torch.arange(len(images))
    for _ in range(MOST_STEPS):
        current = attacks[going].requires_grad_()
        likelihood = net(current).log_softmax(1).gather(1, target[going, None])[:, 0]
        (slope,), unsure = torch.autograd.grad(likelihood.sum(), current), likelihood.exp() < CONFIDENCE
        going = going[unsure]
        if not len(going):
            break
        change = (attacks[going] + bound / 10 * slope[unsure].sign() - images[going]).clamp(-bound, bound)
        attacks[going] = (images[going] + change).clamp(low, high)
    return attacks, ~torch.isin(torch.arange(len(images)), going)


def measured(net, data, seed, count):
    random, real = torch.Generator().manual_seed(seed), data.train.tensors[0]
    images = data.test.tensors[0][torch.randperm(len(data.test), generator=random)[:count]]
    scores, judge = net(images), NeighbourJudge(*data.train.tensors)
    own = scores.argmax(1)
    target = (own + torch.randint(1, scores.shape[1], own.shape, generator=random)) % scores.shape[1]
    kept = []
    for bound in BOUNDS:
        attacks, confident = attacked(net, images, target, bound, float(real.min()), float(real.max()))
        kept.append([part[confident & (judge.vote(attacks) == own)] for part in (images, attacks, target)])
    reference = real[torch.randperm(len(real), generator=random)[:2000]]
    verdicts = ew.check(net, *map(torch.cat, zip(*kept)), reference=reference)
    fragile = torch.tensor([status == ew.Status.FRAGILE for status in verdicts.status])
    figures = {}
    for bound, caught in zip(BOUNDS, fragile.split([len(parts[0]) for parts in kept])):
        figures |= {f"attacks_{bound}": len(caught), f"fragile_{bound}": int(caught.sum())}
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds mnist/ and pneumoniamnist/")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--images", type=int, default=150, help="to attack, for each seed and bound")
    given = parser.parse_args()

    for case in given.cases:
        read, factory, steps = CASES[case]
        data = read(given.data)
        net = trained(case, factory, data, steps).requires_grad_(False)
        for seed in given.seeds:
            show(f"{case}-{seed}", measured(net, data, seed, given.images))
