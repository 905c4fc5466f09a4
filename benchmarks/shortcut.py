"""A planted shortcut: how much of each map, and of its decisive part, lies on the mark."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import torch

import elsewise as ew
from common import CACHE, cached_network, chest_xrays, mnist, show
from elsewise.datasets.shortcut import Mark, Shortcut, build, by_colour, by_letter, by_place, by_presence


@dataclass(frozen=True)
class Case:
    shortcut: Shortcut
    read: object = mnist
    kept: tuple = (0, 1, 2, 3)  # The data set's classes that are used.
    fitted: int = 8000
    tested: int = 500


COLOURS = [(1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0), (1.0, 1.0, 0.0)]
CASES = {
    "place": Case(Shortcut(by_place(4, 28, size=3), backdrop=0.0)),
    "colour": Case(Shortcut(by_colour(COLOURS, row=22, column=22, size=5)), kept=(4, 5, 6, 7)),
    "faint": Case(Shortcut(by_presence(Mark(13, 1, size=2, colour=0.5)), backdrop=0.0), kept=(8, 9)),
    "letter": Case(Shortcut(by_letter("LR", row=12, column=196, size=14), side=224), chest_xrays, (0, 1), 2000, 100),
}


def chosen(case, part, count):
    images, labels = part.tensors
    rows = torch.isin(labels, torch.tensor(case.kept)).nonzero()[:, 0]
    rows = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:count]]
    return images[rows], torch.searchsorted(torch.tensor(case.kept), labels[rows])


def measured(name, reads, data, seed, **budget):
    case, classes = CASES[name], len(CASES[name].kept)
    (images, labels), (unseen, truth) = chosen(case, data.train, case.fitted), chosen(case, data.test, case.tested)
    # Mark and picture agree in every image that the explainer meets, so both classifiers are right on them.
    marked, test = case.shortcut.plant(images, labels), case.shortcut.plant(unseen, truth)

    def factory():
        return build(classes, test.images.shape[-1], test.images.shape[1])

    def train():
        if reads == "mark":
            return case.shortcut.train_reader(factory, images, 400, seed)
        return case.shortcut.train_ignorer(factory, images, labels, 600, seed)

    net = cached_network(CACHE / f"shortcut-{name}-{reads}-{seed}", factory, train)
    if "steps" in budget:
        budget["checkpoint"] = CACHE / f"shortcut-{name}-{reads}-{seed}-{budget['steps']}.checkpoint"
    maps = ew.CounterfactualMaps(net).fit(marked.images, seed=seed, progress=False, **budget)
    with torch.no_grad():
        own = net(test.images).argmax(1)
    others = torch.randint(1, classes, own.shape, generator=torch.Generator().manual_seed(seed))
    answer = maps.explain(test.images, (own + others) % classes)
    parts = maps.decisive(answer)
    ew.report(parts[:24], CACHE / f"shortcut-{name}-{reads}-{seed}.html", overwrite=True)

    def on_the_mark(change):
        return float((change.abs()[..., test.region].sum((1, 2)) / change.abs().sum((1, 2, 3))).nan_to_num().mean())

    return {
        "accuracy": float((own == truth).float().mean()),
        "steps": maps.fitted.record["steps"],
        "whole_valid": answer.validity,
        "whole_on_mark": on_the_mark(answer.maps),
        "decisive_valid": parts.validity,
        "decisive_on_mark": on_the_mark(parts.maps),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds mnist/ and pneumoniamnist/")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--steps", type=int, help="in place of minutes; such a fit is kept, and resumed")
    given = parser.parse_args()

    budget = {"steps": given.steps} if given.steps else {"minutes": given.minutes}
    for name in given.cases:
        data = CASES[name].read(given.data)
        for seed in given.seeds:
            for reads in ("mark", "picture"):
                show(f"{name}-{seed} reads the {reads}", measured(name, reads, data, seed, **budget))
