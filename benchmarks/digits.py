"""Full MNIST: the default recipe, beside the paper's given ten times as long."""

import argparse
from itertools import product
from pathlib import Path

import elsewise as ew
from common import CACHE, measured, mnist, show, trained
from elsewise.datasets.digits import build

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds mnist/")
    parser.add_argument("--recipes", nargs="+", default=["fast", "paper"])
    parser.add_argument("--minutes", type=float, default=5, help="for the fast recipe")
    parser.add_argument("--steps", type=int, help="in place of minutes; such a fit can be stopped and resumed")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    given = parser.parse_args()

    data = mnist(given.data)
    net = trained("small", build, data, 2000)
    for recipe, seed in product(given.recipes, given.seeds):
        name = f"digits-{recipe}-{seed}"
        budget = {"minutes": given.minutes * (1 if recipe == "fast" else 10)}
        if given.steps:
            budget = {"steps": given.steps, "checkpoint": CACHE / f"{name}-{given.steps}.checkpoint"}
        maps = ew.CounterfactualMaps(net, recipe).fit(data.train.tensors[0], seed=seed, **budget)
        show(name, measured(maps, data, name))
