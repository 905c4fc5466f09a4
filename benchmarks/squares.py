"""VAGAN's squares: one model must take away both subtypes' squares."""

import argparse

from torch.utils.data import TensorDataset

import elsewise as ew
from common import CACHE, Data, show, trained
from elsewise.datasets import squares
from elsewise.metrics.correlation import ncc

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--minutes", type=float, default=5)
    given = parser.parse_args()

    train, test = squares.make_squares(4000, seed=0), squares.make_squares(1000, seed=1)
    data = Data("squares", *(TensorDataset(part.images, part.labels) for part in (train, test)))
    classifier, ill = (
        ew.Classifier(trained("small", squares.build, data, 300), classes=squares.CLASSES),
        test.labels == 1,
    )
    for seed in given.seeds:
        maps = ew.CounterfactualMaps(classifier).fit(train.images, minutes=given.minutes, seed=seed)
        answer = maps.explain(test.images[ill], "healthy")
        ew.report(answer[:12], CACHE / f"squares-{seed}.html", overwrite=True)
        scores = ncc(answer.maps, test.true_maps[ill])
        by_subtype = {squares.SUBTYPES[k]: float(scores[test.subtypes[ill] == k].mean()) for k in (1, 2)}
        show(f"squares-{seed}", {"steps": maps.fitted.record["steps"], "validity": answer.validity} | by_subtype)
