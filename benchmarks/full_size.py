"""Time and memory at 96×114×96 on SonoNet-16: a training step beside the paper's, a whole fit, and a checked map.

Each job runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import resource
import subprocess
import sys
import time

import numpy as np
import torch

import elsewise as ew
from common import CACHE, cached_network, show
from elsewise.core.progress import Progress
from elsewise.datasets.brain_files import write_cohort
from elsewise.datasets.brains import Brains, true_maps_ncc
from elsewise.datasets.paper_classifiers import ADNI_SIZE, SONONET_LAYERS, sononet16
from elsewise.files.images import PictureFormat, open_images
from elsewise.maps.budget import Budget
from elsewise.maps.pool import make_pool
from elsewise.maps.trainer import Trainer
from elsewise.nets.context import Context
from elsewise.nets.examination import examined
from elsewise.nets.freezing import private_state
from elsewise.nets.survey import take_survey

SUBJECTS, TESTED = range(120), range(5000, 5008)
STAGES = [2 * (subject % 2) for subject in SUBJECTS]  # CN and AD
FOLDER = CACHE / "full-size"
MANIFEST = FOLDER / "cohort.csv"


@torch.no_grad()
def read_out(brains):
    """Write the cohort, and fit a linear head to SonoNet-16's untrained features. Training it would take a GPU."""
    scans, net = brains.scans(SUBJECTS, STAGES), sononet16(classes=2)
    FOLDER.mkdir(parents=True, exist_ok=True)
    write_cohort(brains, scans, SUBJECTS, STAGES, MANIFEST)
    torch.optim.swa_utils.update_bn([scans[:2]], net)
    features = torch.cat([net[:-1].eval()(scan[None]).flatten(1) for scan in scans])
    centred, ill = features - features.mean(0), torch.tensor(STAGES) - 1.0
    products = centred @ centred.T
    weights = 4 * torch.linalg.solve(products + products.diagonal().mean() * torch.eye(len(ill)), ill) @ centred
    hidden, last, signs = net.head[1], net.head[3], torch.tensor([-1.0, 1.0])
    hidden.weight[:2], hidden.bias[:2] = signs[:, None] * weights, -signs * (weights @ features.mean(0))
    last.weight[:], last.bias[:] = torch.eye(2, 256), 0
    return net


def clocked(work):
    started = time.perf_counter()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return result, time.perf_counter() - started


def step(classifier, recipe):
    images = open_images(MANIFEST, classifier, PictureFormat())
    with private_state(), examined(classifier, images, Context(), None) as network:
        survey = take_survey(network, images, Context(), np.arange(8), Progress(False))
        pool = make_pool(images, Context(), survey, network.anatomy.classes, None, 1)
        trainer = Trainer(network, ew.RECIPES[recipe], pool, Budget(None, 3), 0)
        seconds = [
            clocked(lambda n=n: trainer.learners.learn(trainer.sampler.batch(n), n, 0.0, 1e-4))[1] for n in range(3)
        ]
    return {"seconds_a_step": min(seconds), "batch": trainer.sampler.size}


def fit(net, brains):
    maps, seconds = clocked(lambda: ew.CounterfactualMaps(net).fit(MANIFEST, minutes=10))
    maps.explain(brains.scans([4999], [2]), 0)
    scans = brains.scans(TESTED, [2] * len(TESTED))
    answer, explaining = clocked(lambda: maps.explain(scans, 0))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with torch.no_grad():
        passing = clocked(lambda: [net.to(device)(scan[None].to(device)) for scan in scans])[1]
    ew.report(answer[:2], FOLDER / "report.html", overwrite=True)
    right = answer.predicted_before == 1
    ncc = true_maps_ncc(answer.maps, *(brains.scans(TESTED, [stage] * len(scans), False) for stage in (2, 0)))[right]
    figures = {"seconds": seconds, "steps": maps.fitted.record["steps"], "passes_a_map": explaining / passing}
    return figures | {
        "seconds_a_pass": passing / len(scans),
        "validity": answer.validity,
        "ncc": float(ncc.mean()),
        "scans": len(ncc),
    }


def main():
    jobs = ("cohort", "fit", "fast", "paper", "paper-found-taps")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", choices=jobs)
    if (job := parser.parse_args().job) is None:
        for job in jobs:
            subprocess.run([sys.executable, __file__, "--job", job], check=True)
        return
    torch.manual_seed(0)
    brains = Brains("staged", ADNI_SIZE)
    net = cached_network(FOLDER / "sononet", lambda: sononet16(classes=2), lambda: read_out(brains))
    if job != "cohort":
        classifier = ew.Classifier(net, layers=SONONET_LAYERS if job == "paper" else None)
        figures = fit(net, brains) if job == "fit" else step(classifier, "fast" if job == "fast" else "paper-adni")
        show(job, figures | {"peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6})


if __name__ == "__main__":
    main()
