"""Concepts on captioned MNIST digits, where it is known what each network uses.

Seeds from 100 up chose the defaults; seed 0 gives the manual's figures.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.stats import ttest_ind

import elsewise as ew
from common import CACHE, cached_network, mnist, show
from elsewise.datasets import captions

STEPS, EXAMPLES, OTHERS, INPUTS = 500, 30, 200, 50
NOISES = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0)


class Study:
    def __init__(self, given):
        self.given, self.data = given, mnist(given.data)
        self.digits, self.labels = self.data.test.tensors

    def net(self, noise, trial=0):
        """Trials take turns among three networks."""
        seed = self.given.seed + trial % 3
        train = partial(captions.train, *self.data.train.tensors, noise, STEPS, seed)
        return cached_network(CACHE / f"captions-{noise}-{seed}", captions.build, train)

    def trials(self, noise, others=OTHERS):
        """Yield a TCAV, a class, the three concepts, random images and inputs. All are drawn anew each time."""
        nets = [self.net(noise, trial) for trial in range(min(3, self.given.trials))]
        for trial in range(self.given.trials):
            seed, number = 1000 * self.given.seed + trial, trial % 10
            concepts, random, inputs = captions.concept_sets(self.digits, self.labels, number, EXAMPLES, others, seed)
            yield ew.TCAV(nets[trial % 3], method=self.given.method), number, concepts, random, inputs[:INPUTS]


def table_of(tcav, concepts, random, inputs, target, **options):
    return tcav.fit(concepts, random, progress=False, **options).explain(inputs, target, progress=False).table


# For each setting: the sizes of the meaningless concepts, of the random set and of any own counter-examples.
MEANINGLESS = {
    "usual": ((30,), 200, None),
    "small pool": ((10,), 12, None),
    "three concepts": ((10, 30, 60), 100, None),
    "own counter-examples": ((30, 30), 100, 15),
    "ten classes": ((30,), 100, None),
}


def meaningless(study):
    """How often is anything in the table significant, when each concept is just more random images?"""
    for name in study.given.settings or MEANINGLESS:
        sizes, others, own = MEANINGLESS[name]
        tables, usual = [], []
        for tcav, number, _, pool, inputs in study.trials(0.1, 400):
            *sets, random, counter, _ = pool.tensor_split(np.cumsum([*sizes, others, own or 0]).tolist())
            concepts = {f"concept {place}": each for place, each in enumerate(sets)}
            against = {"concept 0": counter} if own else None
            target = "all" if name == "ten classes" else number
            tables.append(table_of(tcav, concepts, random, inputs, target, against=against))
            if name == "usual":
                usual.append(t_test(tcav.classifier.net, pool, inputs, number))
        rows = pd.concat(tables)
        figures = {
            "tables with any significant": np.mean([table.significant.any() for table in tables]),
            "rows with p at most 0.05": (rows.p_value <= 0.05).mean(),
            "effect intervals that hold zero": ((rows.effect_low <= 0) & (rows.effect_high >= 0)).mean(),
        }
        show(name, figures | ({"rows that the t-test passes": np.mean(usual)} if usual else {}))


def t_test(net, pool, inputs, number):
    """The paper's test at each block: one concept against ten random sets, beside random sets against each other."""
    passed = []
    for depth in (1, 2, 3):
        features = net[:depth](inputs).detach().requires_grad_()
        gradients = torch.autograd.grad(net[depth:](features)[:, number].sum(), features)[0].flatten(1)
        with torch.no_grad():
            concept, *random = net[:depth](pool[: 11 * EXAMPLES]).reshape(11, EXAMPLES, -1).mean(1) @ gradients.T
        scores = [float((concept > other).float().mean()) for other in random]
        null = [float((one > other).float().mean()) for one in random for other in random if one is not other]
        passed.append(ttest_ind(scores, null).pvalue <= 0.05)
    return passed


def planted(study):
    """The caption decides, and the lines were drawn at random in training."""
    tables = [
        table_of(tcav, {name: concepts[name] for name in ("caption", "lines")}, random, inputs, number)
        for tcav, number, concepts, random, inputs in study.trials(0.0)
    ]
    rows = pd.concat(tables, keys=range(len(tables)), names=["trial", "row"])
    used, ignored = (rows[rows.concept == name].droplevel("row") for name in ("caption", "lines"))
    found = used.significant & (used.effect > 0)
    ratios = ignored.effect.abs().groupby("trial").max() / used.effect.groupby("trial").max()
    by_layer = used.groupby("layer").effect.mean()
    figures = {
        "found": found.groupby("trial").any().mean(),
        "found at the last layer": found[used.layer == "block3"].mean(),
        "planted effect": used.effect.mean(),
        "ignored effect": ignored.effect.abs().mean(),
        "worst layer's ratio": (ignored.effect.abs().groupby(ignored.layer).mean() / by_layer).max(),
        "greatest ratio": ratios.max(),
        "ignored called significant": ignored.significant.groupby("trial").any().mean(),
        "planted accuracy": used.accuracy.mean(),
        "ignored accuracy": ignored.accuracy.mean(),
    }
    show("planted", figures)


def noisy_captions(study):
    """All ten classes at each level of noise, beside what the network does when picture and caption disagree."""
    for noise in NOISES:
        net, tables, relative = study.net(noise), [], []
        tcav = ew.TCAV(net, method=study.given.method)
        for number in range(10):
            seed = 1000 * study.given.seed + number
            concepts, random, inputs = captions.concept_sets(study.digits, study.labels, number, EXAMPLES, OTHERS, seed)
            del concepts["lines"]
            if study.given.shuffled:
                shuffle_other_cue(concepts, seed)
            tables.append(table_of(tcav, concepts, random, inputs[:INPUTS], number))
            relative.append(tcav.compared().explain(inputs[:INPUTS], number, progress=False).table)
        rows = pd.concat(tables).eval("significant_score = score * significant")
        means = rows.groupby("concept")[["score", "significant", "significant_score", "effect"]].mean()
        means["relative_score"] = pd.concat(relative).groupby("concept").score.mean()
        means["decides"] = pd.Series(captions.what_decides(net, study.digits, study.labels))
        show(f"noise {noise}", {" ".join(key): value for key, value in means.stack().items()})


def shuffle_other_cue(concepts, seed):
    """Shuffle the pixels of the cue that a concept is not about, as the paper does for its captions."""
    random = torch.Generator().manual_seed(seed)
    for part in (concepts["caption"][:, 0, : captions.SIDE], concepts["picture"][:, 0, captions.SIDE :]):
        order = torch.rand(part.flatten(1).shape, generator=random).argsort(1)
        part.copy_(part.flatten(1).gather(1, order).view_as(part))


def intervals(study):
    """Do the intervals from 30 examples hold what 500 examples, 1,000 random images and 300 inputs give?"""
    held = []
    for tcav, number, concepts, random, inputs in study.trials(0.1):
        *large, many = captions.concept_sets(*study.data.train.tensors, number, 500, 1000, len(held))
        truth, table = table_of(tcav, *large, many[:300], number), table_of(tcav, concepts, random, inputs, number)
        held.append({x: truth[x].between(table[f"{x}_low"], table[f"{x}_high"]).mean() for x in ("score", "effect")})
    show("intervals that hold the truth", pd.DataFrame(held).mean().to_dict())


PARTS = {"meaningless": meaningless, "planted": planted, "captions": noisy_captions, "intervals": intervals}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that holds mnist/.")
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--settings", nargs="+", choices=MEANINGLESS)
    parser.add_argument("--method", default="means")
    parser.add_argument("--shuffled", action="store_true", help="For `captions`: the other cue's pixels are shuffled.")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.filterwarnings("ignore", "Precision loss")  # The t-test meets scores that are all 0 or 1.
    for part in given.parts:
        PARTS[part](Study(given))
