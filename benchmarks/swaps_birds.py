"""Twenty bird species: how often does a swap join the same part of two birds?"""

import argparse
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from torch import nn

import elsewise as ew
from common import CACHE, cached_network, cached_tensors, show
from elsewise.files.pictures import read_picture
from elsewise.swaps.matching import Matcher
from swaps_published import semantic

IMAGENET = ew.Normalise((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
SIDE, KEYPOINT_SIDE, GRID = 224, 192, 7


@cache
def resnet():
    import transformers

    return transformers.AutoModel.from_pretrained("microsoft/resnet-50").eval()


class OnResNet(nn.Module):
    def __init__(self, head):
        super().__init__()
        self.resnet, self.head = resnet(), head

    def forward(self, images):
        return self.head(self.resnet(IMAGENET(images)).last_hidden_state)


def on_features(head):
    """Return a network whose inputs are features, and pass to the head unchanged."""
    return nn.Sequential(nn.AvgPool2d(1), head)


class Birds:
    def __init__(self, data):
        self.folder = data / "cub20"
        self.table = pd.read_csv(self.folder / "labels.csv")
        self.labels, self.train = torch.tensor(self.table.label), torch.tensor(self.table.split == "train")
        self.names = sorted(set(self.table.species))

    def images(self, rows):
        return torch.stack(
            [torch.from_numpy(read_picture(self.folder / f, 3, (SIDE, SIDE))) for f in self.table.file[rows]]
        )

    @cached_property
    def features(self):
        return self._each("resnet", lambda image: resnet()(IMAGENET(image)).last_hidden_state[0])

    @cached_property
    def patches(self):
        matcher = cache(lambda: Matcher("facebook/dinov2-small"))
        return self._each("dinov2", lambda image: matcher().patches(image, torch.device("cpu")).half())

    def _each(self, name, describe):
        def make():
            return {"all": torch.stack([describe(self.images([row])) for row in range(len(self.table))])}

        return cached_tensors(CACHE / f"birds-{name}", make)["all"]

    @cached_property
    def head(self):
        """Average pooling and a logistic regression."""

        def build():
            return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2048, len(self.names)))

        def train():
            pooled, head = self.features.mean((2, 3))[self.train], build()
            fitted = LogisticRegression(max_iter=300).fit(pooled.numpy(), self.labels[self.train].numpy())
            head[2].weight.data, head[2].bias.data = (
                torch.tensor(x).float().contiguous() for x in (fitted.coef_, fitted.intercept_)
            )
            return head

        return cached_network(CACHE / "birds-head", build, train)

    @cached_property
    def parts(self):
        """Which parts lie in each cell of each image, as bits. A left and a right eye are the same part."""
        points = pd.read_csv(self.folder / "keypoints.csv.gz").query("visible == 1")
        kinds = pd.factorize(points.part.str.replace("left_|right_", "", regex=True))[0]
        y, x = ((points[axis].to_numpy() * GRID / KEYPOINT_SIDE).astype(int).clip(0, GRID - 1) for axis in "yx")
        parts = np.zeros((len(self.table), GRID * GRID), int)
        np.bitwise_or.at(parts, (pd.Index(self.table.file).get_indexer(points.file), GRID * y + x), 1 << kinds)
        return parts


def questions(logits, rows, distractors, count=None):
    """Return images, each with the class that is ranked second for it, and random images that are called that."""
    random, called, asked = np.random.default_rng(0), logits.argmax(1)[rows].numpy(), []
    for row in random.permutation(rows)[:count].tolist():
        target = int(logits[row].argsort()[-2])
        asked.append((row, target, random.permutation(rows[called == target])[:distractors].tolist()))
    return sorted(asked, key=lambda question: question[1])


def numbered(edits, grid):
    """Return edits as the published searches give them."""
    cells = int(np.prod(grid))
    return [
        (np.ravel_multi_index(e.cell, grid), np.ravel_multi_index(e.source, grid) + cells * e.distractor) for e in edits
    ]


def searches(birds):
    """Return each search as a function from a question to its edits."""
    features, net = birds.features, on_features(birds.head)
    rows = {float(grid.double().sum()): row for row, grid in enumerate(features)}

    def stored_patches(grids):
        return birds.patches[rows[float(grids.double().sum())]][None]

    @cache
    def cells(row):
        return F.adaptive_avg_pool2d(birds.patches[row].float(), GRID).flatten(1).T

    def ours(**options):
        swap = ew.FeatureSwap(net, **options)
        return lambda row, target, others: numbered(
            swap.explain(features[[row]], features[others], target, progress=False).edits[0], (GRID, GRID)
        )

    def theirs(**options):
        return lambda row, target, others: semantic(
            birds.head[2],
            features[row],
            features[others],
            target,
            cells(row),
            torch.cat([*map(cells, others)]),
            **options,
        )

    return {
        "plain": ours(),
        "fewest": ours(search="fewest"),
        "matched": ours(match=stored_patches),
        "vandenhende": theirs(),
        "vandenhende-light": theirs(weight=0.1, kept=1.0),
    }


def figures(birds, search, asked):
    edits = [search(*question) for question in asked]
    same = [
        [bool(birds.parts[row, cell] & birds.parts[others].flat[source]) for cell, source in found]
        for (row, _, others), found in zip(asked, edits)
        if found
    ]
    return {"same_part": np.concatenate(same).mean(), "edits": np.mean([*map(len, same)]), "flipped": len(same)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds cub20/")
    parser.add_argument("--split", choices=["train", "test"], default="test")
    parser.add_argument("--distractors", type=int, nargs="+", default=[1, 20])
    given = parser.parse_args()

    torch.set_grad_enabled(False)
    birds = Birds(given.data)
    logits, rows = birds.head(birds.features), np.flatnonzero(birds.table.split == given.split)
    show("head", {"images": len(rows), "accuracy": float((logits.argmax(1) == birds.labels)[rows].float().mean())})
    for count in given.distractors:
        for name, search in searches(birds).items():
            show(f"{count} distractors, {name}", figures(birds, search, questions(logits, rows, count)))
