"""How many MNIST digits are explained and checked a second, and how many get their decisive part."""

import argparse
import time
from pathlib import Path
from statistics import median

import torch

import elsewise as ew
from common import mnist, show, trained
from elsewise.datasets.digits import build


def a_second(count, work):
    def seconds():
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return count / median(seconds() for _ in range(3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds mnist/")
    parser.add_argument("--steps", type=int, default=1500)
    given = parser.parse_args()

    data = mnist(given.data)
    net, images = trained("small", build, data, 2000), data.test.tensors[0][:5000]
    maps = ew.CounterfactualMaps(net).fit(data.train.tensors[0][:10_000], steps=given.steps)
    with torch.no_grad():
        target = (net(images).argmax(1) + 1) % 10
    answer = maps.explain(images[:1000], target[:1000])
    parts = maps.decisive(answer)
    figures = {
        "explained_per_second": a_second(len(images), lambda: maps.explain(images, target)),
        "decisive_per_second": a_second(len(answer), lambda: maps.decisive(answer)),
        "decisive_valid": parts.validity,
        "decisive_kept": float(parts.maps.abs().sum() / answer.maps.abs().sum()),
    }
    show("digits", figures)
