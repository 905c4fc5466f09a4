"""The demo on a simulated cohort of brain scans."""

import sys
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from elsewise.datasets.brain_classifier import train_brain_classifier
from elsewise.datasets.brain_files import write_atlas, write_cohort
from elsewise.datasets.brains import Brains, true_maps_ncc
from elsewise.maps.explainer import CounterfactualMaps
from elsewise.nets.classifier import Classifier
from elsewise.report.regions_command import RegionsRun
from elsewise.report.results import write_parts, write_paths, write_report
from elsewise.report.tally import Tally

SIMULATED = "These scans are simulated, and nothing here is for diagnosis."
# What a minute buys, up to the most that is of use.
SUBJECTS, CLASSIFIER_STEPS, PATIENTS, REFITS = (90, 450), (130, 800), (4, 24), (4, 20)


def run(folder: Path, minutes: float, seed: int) -> tuple[dict[str, Any], str]:
    def afforded(amount: tuple[int, int], least: int) -> int:
        return max(least, min(amount[1], round(amount[0] * minutes)))

    brains = Brains("eroding") if minutes >= 1 else Brains("eroding", (24, 28, 24))
    subjects = range(1000 * seed, 1000 * seed + afforded(SUBJECTS, 36))
    patients = range(subjects.stop, subjects.stop + afforded(PATIENTS, 3))
    stages, last = [subject % 3 for subject in subjects], [2] * len(patients)
    print(f"Simulating {len(subjects)} subjects at three stages, and training a classifier on them.", file=sys.stderr)
    scans = brains.scans(subjects, stages)
    fitting = write_cohort(brains, scans, subjects, stages, folder / "fitting.csv")
    new = write_cohort(brains, brains.scans(patients, last), patients, last, folder / "patients.csv")
    net = train_brain_classifier(scans, torch.tensor(stages), afforded(CLASSIFIER_STEPS, 400), seed)
    maps = CounterfactualMaps(Classifier(net, classes=brains.classes)).fit(
        fitting, minutes=max(minutes, 0.1) / 2, seed=seed
    )

    tally = Tally(maps)
    with maps.sitting(new) as sitting:
        regions = RegionsRun(sitting, *write_atlas(brains, folder), str(fitting), afforded(REFITS, 5), None)
        answer = maps.decisive(whole := maps.explain(new, "CN"))
        summary = write_parts([answer], tally, folder, several_each=False, regions=regions)
        summary["paths"] = write_paths(sitting, ["AD", "MCI", "CN"], 3, tally, folder)
    summary["ncc"] = float(
        true_maps_ncc(whole.maps, *(brains.scans(patients, [s] * len(last), False) for s in (2, 0))).mean()
    )
    summary["fit"] = summary["fit"] | {"doubts": [SIMULATED, *summary["fit"]["doubts"]]}
    write_report(summary, tally, folder)
    maps.save(folder / "stages.maps")
    save_file({name: value.contiguous() for name, value in net.state_dict().items()}, folder / "classifier.safetensors")
    counts = ", ".join(f"{count} {status}" for status, count in summary["status"].items())
    return summary, (
        f"{len(patients)} new patients with AD, each turned into CN: {counts}.\n"
        f"The maps correlate {summary['ncc']:.2f} with the true change, inside the brain.\n{SIMULATED}"
    )
