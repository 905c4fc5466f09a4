"""Rerun the Born Identity Network paper: its tables, its figures and its two claims. See docs/paper.md."""

import argparse
from pathlib import Path

from elsewise.core.errors import InputError
from rerun.jobs import all_jobs
from rerun.running import add_job_options, run_command, run_jobs, waiting_jobs
from rerun.settings import BUDGET, FULL, SMOKE, Settings
from rerun.tables import write_results


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds mnist/")
    parser.add_argument("--minutes", type=float, default=5, help="for each fit of Table 1 (default 5)")
    parser.add_argument("--ablation-minutes", type=float, help="for each other fit (default 0.3 times as long)")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of Table 1 (default 0 1 2)")
    parser.add_argument("--ablation-seeds", nargs="+", type=int, default=[0], help="of the other fits (default 0)")
    parser.add_argument("--shapes", type=Path, help="the published 3dshapes.h5, in place of rendered scenes")
    scale = parser.add_mutually_exclusive_group()
    scale.add_argument("--full", action="store_true", help="give the baselines their published schedules and data")
    scale.add_argument("--smoke", action="store_true", help="use very little data, to see that everything runs")
    add_job_options(parser)
    return parser


def main(given):
    settings = Settings(
        given.data,
        given.shapes,
        FULL if given.full else SMOKE if given.smoke else BUDGET,
        given.minutes,
        round(0.3 * given.minutes, 6) if given.ablation_minutes is None else given.ablation_minutes,
        tuple(given.seeds),
        tuple(given.ablation_seeds),
    )
    jobs = all_jobs(settings)
    waiting = waiting_jobs(jobs, given)
    if any(job.table == "digits" for job in waiting) and not (given.data / "mnist").is_dir():
        raise InputError(f"{given.data} holds no folder mnist/. Put MNIST's four .gz files there.")
    run_jobs(waiting, given, lambda: write_results(jobs))


if __name__ == "__main__":
    run_command(arguments(), main)
