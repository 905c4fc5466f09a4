"""Feature swaps against the published search: the same edits, and how much sooner."""

import argparse
import operator
import resource
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

import elsewise as ew
from commands import run
from common import CACHE, cached_network, mnist, show, trained
from elsewise.datasets import digits
from elsewise.metrics.supervised import train_on_batches
from elsewise.swaps.search import Search
from swaps_birds import Birds, OnResNet, numbered, on_features, questions
from swaps_published import exhaustive


class ClassToken(nn.Module):
    """A transformer's last block, over the cells."""

    def __init__(self, width):
        super().__init__()
        self.token, self.out = nn.Parameter(torch.randn(1, 1, width)), nn.Linear(width, 10)
        self.block = nn.TransformerEncoderLayer(width, 2, 2 * width, 0.0, batch_first=True)

    def forward(self, grid):
        tokens = torch.cat([self.token.expand(len(grid), -1, -1), grid.flatten(2).transpose(1, 2)], 1)
        return self.out(self.block(tokens)[:, 0])


def mlp(*sizes):
    return nn.Flatten(), nn.Linear(*sizes[:2]), nn.ReLU(), nn.Linear(*sizes[1:])


def digit_net(side, *head):
    """Two convolutions of 5×5 with max pooling, which leave 4×4 cells, or 7×7 with padding."""
    padding = 2 if side == 7 else 0
    stages = [(nn.Conv2d(a, b, 5, 1, padding), nn.ReLU(), nn.MaxPool2d(2)) for a, b in ((1, 16), (16, 32))]
    return nn.Sequential(nn.Sequential(*stages[0], *stages[1]), nn.Sequential(*head))


DIGITS = {
    "4x4-linear": lambda: digit_net(4, nn.Flatten(), nn.Linear(512, 10)),
    "7x7-linear": lambda: digit_net(7, nn.Flatten(), nn.Linear(1568, 10)),
    "4x4-mlp": lambda: digit_net(4, *mlp(512, 128, 10)),
    "7x7-mlp": lambda: digit_net(7, *mlp(1568, 128, 10)),
    "7x7-transformer": lambda: digit_net(7, ClassToken(32)),
}
BIRDS = {
    "linear": None,
    "mlp": lambda: nn.Sequential(nn.AdaptiveAvgPool2d(1), *mlp(2048, 256, 20)),
    "max": lambda: nn.Sequential(nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(2048, 20)),
}


def bird_head(birds, name):
    def draw():
        rows = torch.arange(len(birds.train))[birds.train][torch.randint(int(birds.train.sum()), (32,))]
        return birds.features[rows], birds.labels[rows]

    build = BIRDS[name]
    return (
        cached_network(CACHE / f"birds-{name}", build, lambda: train_on_batches(build, draw, 150, 0))
        if build
        else birds.head
    )


class Stopwatch:
    """Sums the seconds in a method, as it is."""

    def __init__(self, owner, name):
        self.seconds, method = 0.0, getattr(owner, name)

        def timed(*arguments):
            started = time.perf_counter()
            result = method(*arguments)
            self.seconds += time.perf_counter() - started
            return result

        setattr(owner, name, timed)


def compare(title, head, features, rows, distractors, count):
    """Time both searches on the same features. Ours ends in a pass of the whole network, which is timed apart."""
    asked, swap = questions(head(features), rows, distractors, count), ew.FeatureSwap(on_features(head))

    def ours(some):
        """Return the answer, and the seconds of the search, of the search with its pass, and of the whole call."""
        places, targets, others = map(list, zip(*some))
        given = features[places], [features[each] for each in others], targets
        SEARCH.seconds, CONFIRMING.seconds, started = 0, 0, time.perf_counter()
        answer = swap.explain(*given, progress=False)
        return answer, SEARCH.seconds - CONFIRMING.seconds, SEARCH.seconds, time.perf_counter() - started

    def theirs(row, target, others):
        started = time.perf_counter()
        return exhaustive(head, features[row], features[others], target), time.perf_counter() - started

    ours(asked), theirs(*asked[0])  # Both are timed warm.
    expected, seconds = zip(*(theirs(*question) for question in asked))
    answer, search, with_pass, call = ours(asked)
    every = max(1, count // 10)
    alone = sum(ours([question])[1] for question in asked[::every])
    found = [numbered(edits, answer.grid) for edits in answer.edits]
    tied = sum(
        mine != published and parted_at_a_tie(head, features[row], features[others], target, mine, published)
        for (row, target, others), mine, published in zip(asked, found, expected)
    )
    figures = {"images": count, "same": sum(map(operator.eq, found, expected)), "tied": tied}
    figures |= {"their_ms": 1e3 * sum(seconds) / count, "our_us": 1e6 * search / count, "ratio": sum(seconds) / search}
    figures |= {"with_pass": sum(seconds) / with_pass, "whole_call": sum(seconds) / call}
    show(f"{title}, {distractors} distractors", figures | {"alone": sum(seconds[::every]) / alone})


def parted_at_a_tie(head, grid, distractors, target, ours, theirs):
    """Say whether the first two edits that differ give the same probability, but for rounding."""
    sources, step = (
        distractors.flatten(2).transpose(1, 2).flatten(0, 1),
        np.argmin([a == b for a, b in zip(ours, theirs)] or [0]),
    )
    grids = grid.flatten(1).repeat(2, 1, 1)
    for edited, pairs in zip(grids, (ours, theirs)):
        for cell, source in pairs[: step + 1]:
            edited[:, cell] = sources[source]
    return bool(head(grids.view(2, *grid.shape)).log_softmax(1)[:, target].diff().abs() < 1e-5)


def whole(birds):
    """Photographs through ResNet-50 itself, with 20 distractors."""
    test = (birds.table.split == "test").to_numpy()
    images, others = (
        birds.images(np.flatnonzero(test & (birds.table.species == name))[:20])
        for name in ("Blue_Grosbeak", "Indigo_Bunting")
    )
    net, target = OnResNet(birds.head), birds.names.index("Indigo_Bunting")
    images = images[[row for row, image in enumerate(images) if net(image[None]).argmax() != target]]
    before, swap, seconds = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, ew.FeatureSwap(net), {}
    for name, asked in (("first", images[:1]), ("one", images[1:2]), ("each_of_ten", images[2:12])):
        started = time.perf_counter()
        answer = swap.explain(asked, [others] * len(asked), target, progress=False)
        seconds[name] = (time.perf_counter() - started) / len(asked)
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    show("ResNet-50, seconds", seconds | {"more_mb": grown, "flipped": sum(map(bool, answer.edits))})


def commands(data):
    """`elsewise swap` on digits, from the start of the process to the written report."""
    trained("swaps-cli", digits.build, data, 400)
    stem, images = CACHE / "swaps", data.test.tensors[0].numpy()
    np.save(f"{stem}-pool.npy", images[-1000:])
    for count in (100, 1000):
        np.save(f"{stem}.npy", images[:count])
        model = ["elsewise.datasets.digits:build", "--weights", CACHE / "mnist-swaps-cli.safetensors"]
        files = [f"{stem}.npy", f"{stem}-pool.npy", "--out", stem, "--overwrite"]
        summary, seconds, _ = run("swap", *model, *files, "--to", 8, "--choose", 20)
        show(f"{count} digits", {"seconds": seconds, "validity": summary["validity"]})


def draw(path):
    images, labels = digits.load_digits()
    net = digits.train_classifier(digits.build, images[:5000], labels[:5000], 600)
    pairs = [(3, 8), (4, 9), (1, 7), (5, 6), (7, 2), (9, 8)]
    answer = ew.FeatureSwap(net).explain(images[[5500 + a for a, _ in pairs]], images[[5510 + b for _, b in pairs]])
    path.write_bytes(answer._repr_png_())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds mnist/ and cub20/")
    parser.add_argument("part", choices=["digits", "birds", "whole", "command", "picture"])
    parser.add_argument("--share", type=float, default=1, help="of the usual number of images")
    given = parser.parse_args()

    def some(count):
        return max(1, round(given.share * count))

    SEARCH, CONFIRMING = Stopwatch(Search, "results"), Stopwatch(Search, "_confirmed")
    if given.part == "picture":
        draw(Path("docs/swaps.png"))
    elif given.part == "command":
        commands(mnist(given.data))
    elif given.part == "whole":
        with torch.no_grad():
            whole(Birds(given.data))
    elif given.part == "digits":
        data = mnist(given.data)
        for name, build in DIGITS.items():
            extractor, head = trained(f"swaps-{name}", build, data, 400)
            with torch.no_grad():
                features, slow = extractor(data.test.tensors[0][:2000]), name.startswith("7")
                for distractors, count in (
                    (1, 10 if "transformer" in name else 50 if slow else 200),
                    (20, 6 if slow else 100),
                ):
                    if distractors == 1 or "transformer" not in name:
                        compare(f"digits {name}", head, features, np.arange(2000), distractors, some(count))
    else:
        birds = Birds(given.data)
        for name in BIRDS:
            head = bird_head(birds, name)
            with torch.no_grad():
                compare(f"birds {name}", head, birds.features, np.flatnonzero(~birds.train), 1, some(3))
