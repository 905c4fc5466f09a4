"""The jobs of `adni.py`, and how each one's maps are scored against a subject's own later or earlier scan."""

import time
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F

import elsewise as ew
from elsewise.core.errors import InputError
from elsewise.core.status import Status
from elsewise.maps.recipes import FAST, PAPER_ADNI
from elsewise.metrics.correlation import ncc
from rerun import published
from rerun.ablations import REMOVED
from rerun.adni_study import DIRECTIONS
from rerun.experiments import fit_figures
from rerun.jobs import ATTRIBUTIONS, Job
from rerun.pictures import generated
from vagan import VAGAN_ADNI, fit_vagan


@dataclass(frozen=True)
class ScanJob(Job):
    """Its `settings` are a `Study`."""

    steps: int | None = None

    @property
    def folder(self):
        plain = super().folder
        return plain.with_name(f"{plain.name}-{self.steps}steps") if self.steps is not None else plain

    def budget(self, fits=1, number=0):
        steps = {} if self.steps is None else {"steps": self.steps}
        return super().budget(fits, number) | steps | {"checkpoint": self.folder / f"{number}.checkpoint"}


def all_jobs(study, minutes, steps, full, seeds):
    """Return the jobs in the order in which they run."""

    def fits(table, row, experiment, recipe):
        budget = (None, None) if full and recipe is not FAST else (minutes if steps is None else None, steps)
        return [ScanJob(study, table, row, experiment, recipe, budget[0], seed, budget[1]) for seed in seeds]

    jobs = [ScanJob(study, "stages", "class-means", class_means)]
    jobs += fits("stages", "fast", multi_way, FAST)
    jobs += fits("stages", "paper-adni", multi_way, PAPER_ADNI)
    jobs += [ScanJob(study, "stages", method, attribution) for method in ATTRIBUTIONS]
    jobs += fits("stages", "vagan", vagan, VAGAN_ADNI)
    for row in filter(REMOVED.get, published.TABLE_2_ADNI):  # The whole recipe is the job above.
        jobs += fits("ablation", row, multi_way, PAPER_ADNI.without(*REMOVED[row]))
    return jobs


def score(study, ask):
    """Return each figure for each direction and subject. `ask(scan, source, target)` returns an answer with one map."""
    figures = {}
    for scans, brain in study.courses():
        for source, target in DIRECTIONS:
            answer, truth = ask(scans[source], source, target), (scans[target] - scans[source])[None]
            row = {
                "ncc": ncc(answer.maps, truth, brain),
                "cosine": F.cosine_similarity(answer.maps.flatten(1).double(), truth.flatten(1).double(), eps=1e-30),
            }
            if hasattr(answer, "status"):
                reached = answer.predicted_after[0] == target
                row["validity"] = reached and answer.status[0] != Status.FRAGILE
                row["accuracy"] = answer.predicted_before[0] == source
            for key, value in row.items():
                figures.setdefault(key, {}).setdefault(study.direction_name(source, target), []).append(float(value))
    return figures


def asking(maps):
    """As in the paper, the map is the generator's own, also for a scan that the classifier gets wrong."""
    return lambda scan, _source, target: generated(maps, scan, torch.eye(3)[target, None])


def multi_way(job):
    study = job.settings
    classifier, started = study.classifier if job.recipe is FAST else study.papers_classifier, time.process_time()
    maps = ew.CounterfactualMaps(classifier, job.recipe).fit(study.train, targets=[0, 1, 2], **job.budget())
    return fit_figures([maps], started) | score(study, asking(maps)) | {"doubts": maps.fitted.record["doubts"]}


def vagan(job):
    study = job.settings
    decisions, started = study.decisions, time.process_time()
    if len(np.unique(decisions)) < 3:
        raise InputError("The classifier never predicts one of the stages. Train it for longer.")
    models = {
        way: fit_vagan(
            study.classifier, study.train, decisions, *way, job.recipe, **job.budget(len(DIRECTIONS), number)
        )
        for number, way in enumerate(DIRECTIONS)
    }
    figures = fit_figures(models.values(), started)
    return figures | score(study, lambda scan, *way: asking(models[way])(scan, *way))


def attribution(job):
    method = ew.Attribution(job.settings.classifier, method=job.row)
    return score(job.settings, lambda scan, _source, target: method.explain(scan[None], target=target))


def class_means(job):
    study = job.settings
    stages = [study.train[study.labels == stage] for stage in range(3)]
    means = [sum(scans.read_checked(rows).double().sum(0) for rows in scans.chunks()) / len(scans) for scans in stages]
    return score(study, lambda _scan, source, target: SimpleNamespace(maps=(means[target] - means[source])[None]))
