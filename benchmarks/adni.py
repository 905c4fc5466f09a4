"""The Born Identity Network paper's test on brain scans: longitudinal NCC, with its ablations. See docs/adni.md."""

import argparse
from pathlib import Path

from common import CACHE
from rerun.adni_jobs import all_jobs
from rerun.adni_study import Study
from rerun.adni_tables import write_results
from rerun.running import add_job_options, run_command, run_jobs, waiting_jobs


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path, help="a manifest of prepared scans, or a folder from `elsewise mri train`")
    parser.add_argument("--adni", action="store_true", help="state that the scans are ADNI's")
    parser.add_argument("--out", type=Path, default=CACHE, help=f"where results are kept (default {CACHE})")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float, default=30, help="for each method (default 30)")
    budget.add_argument("--steps", type=int, help="for each fit instead, to see that everything runs")
    parser.add_argument("--full", action="store_true", help="give the baselines their published schedules")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="of the fits (default 0)")
    training = parser.add_argument_group("with a manifest, as for `elsewise mri train`")
    training.add_argument("--epochs", type=int, help="of the classifier (default 30)")
    training.add_argument("--longitudinal", help="all (the default), a number, or table-s4")
    training.add_argument("--classes", type=lambda text: text.split(","), help="the stages in order, if not CN,MCI,AD")
    training.add_argument("--column", help="the column of labels")
    add_job_options(parser)
    return parser


def main(given):
    study = Study.of(given.scans, given.out, given.epochs, given.longitudinal, given.classes, given.column)
    jobs = all_jobs(study, given.minutes, given.steps, given.full, given.seeds)
    run_jobs(waiting_jobs(jobs, given), given, lambda: write_results(jobs, given.adni))


if __name__ == "__main__":
    run_command(arguments(), main)
