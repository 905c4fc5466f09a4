"""Maps of simulated cohorts against their true maps, beside the difference of class means, `paper` and VAGAN.

python benchmarks/brains.py staged --peers
python benchmarks/brains.py lesions --seeds 5
python benchmarks/brains.py staged one-sided mixed --anatomy DATA/colin27_aal/ch2bet.nii.gz
"""

import argparse
from functools import partial
from itertools import permutations
from pathlib import Path

import torch

import elsewise as ew
from common import CACHE, cached_network, cached_tensors, show
from elsewise.datasets.anatomy import Anatomy
from elsewise.datasets.brain_classifier import BrainClassifier, train_brain_classifier
from elsewise.datasets.brains import DISEASES, Brains, true_maps_ncc, with_noise
from vagan import VAGAN_ADNI, fit_vagan

SUBJECTS_A_CLASS, TEST_SUBJECTS, CLASSIFIER_STEPS = 150, 40, 600


class Study:
    """Subjects to fit on, a classifier trained on them, and other subjects at every stage."""

    def __init__(self, brains, name, seed):
        self.brains, self.name, self.seed, count = brains, f"{name}-{seed}", seed, len(brains.classes)
        self.stages = torch.arange(count * SUBJECTS_A_CLASS) % count
        first = 100_000 + 10_000 * seed
        tested = range(first + 5000, first + 5000 + TEST_SUBJECTS)

        def simulated():
            clean = torch.stack([brains.scans(tested, [stage] * len(tested), noisy=False) for stage in range(count)])
            return {"clean": clean, "scans": brains.scans(range(first, first + len(self.stages)), self.stages)}

        stored = cached_tensors(CACHE / f"brains-{self.name}", simulated)
        self.scans, self.clean, self.noisy = stored["scans"], stored["clean"], with_noise(stored["clean"], seed)
        train = partial(train_brain_classifier, self.scans, self.stages, CLASSIFIER_STEPS, seed)
        self.net = cached_network(CACHE / f"brains-{self.name}-classifier", partial(BrainClassifier, count), train)
        self.directions = list(permutations(range(count), 2))

    def score(self, method, maps, directions):
        """Score the scans that the classifier places in their true stage; the others have no true map."""
        record = maps.fitted.record
        for start, end in directions:
            answer = maps.explain(self.noisy[start], end)
            right, before, after = answer.predicted_before == start, self.clean[start], self.clean[end]
            means = self.scans[self.stages == end].mean(0) - self.scans[self.stages == start].mean(0)
            ncc, of_means = (
                true_maps_ncc(drawn, before, after)[right].mean() for drawn in (answer.maps, means.expand_as(before))
            )
            title = f"{self.name} {method} {self.brains.classes[start]}-{self.brains.classes[end]}"
            figures = {"ncc": ncc, "ncc_of_means": of_means, "error_ratio": (1 - ncc) / (1 - of_means)}
            figures |= {"validity": answer.validity or 0, "scans": right.sum(), "steps": record["steps"]}
            show(title, {key: float(value) for key, value in figures.items()} | {"seconds": record["seconds"]})
            ew.report(answer[:4], CACHE / f"{title}.html", overwrite=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("diseases", nargs="+", choices=DISEASES)
    parser.add_argument("--anatomy", type=Path, help="a stripped brain in MNI space, in place of MNI152")
    parser.add_argument("--individual", action="store_true", help="give each subject folds of its own")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--peers", action="store_true", help="also fit paper, and VAGAN's models, for as long")
    options = parser.parse_args()
    anatomy = Anatomy.of(options.anatomy) if options.anatomy else Anatomy.mni152()
    marks = [options.anatomy.name.partition(".")[0]] if options.anatomy else []
    for disease in options.diseases:
        for seed in range(options.seeds):
            name = "-".join([disease, *marks, *["individual"] * options.individual])
            study = Study(Brains(disease, anatomy=anatomy, individual=options.individual), name, seed)
            budget = {"minutes": options.minutes, "seed": seed, "progress": False}
            for recipe in ["fast", *["paper"] * options.peers]:
                study.score(
                    recipe, ew.CounterfactualMaps(study.net, recipe).fit(study.scans, **budget), study.directions
                )
            budget["minutes"] /= len(study.directions)
            for direction in study.directions * options.peers:
                maps = fit_vagan(study.net, study.scans, study.stages, *direction, VAGAN_ADNI, **budget)
                study.score("vagan", maps, [direction])


if __name__ == "__main__":
    main()
