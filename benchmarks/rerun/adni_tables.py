"""The tables of `adni.py`, from whichever jobs have finished."""

import numpy as np

from elsewise.core.errors import dimensions
from elsewise.core.storage import write_file
from rerun import published
from rerun.adni_study import DIRECTIONS
from rerun.tables import NONE, cell, markdown, runs_of

PUBLISHED_PAIRS = ("AD↔CN", "AD↔MCI", "MCI↔CN")
OTHER_DATA = (
    "**These scans are not stated to be ADNI's, so the paper's figures come from another test and cannot be compared "
    "with these.** Compare with the row `paper-adni`."
)
ADNI = (
    "These scans are stated to be ADNI's. The preparation, the split and the classifier still differ from the "
    "paper's, and so may the length of the fits."
)


def scores(run, key):
    """Return a figure shaped (direction, subject)."""
    return np.array(list(run[key].values()))


def direction_table(title, study, rows, key, theirs=None, pairs=0):
    def line(name, runs):
        values = [scores(run, key) for run in runs]
        means = [cell([float(run[way].mean()) for run in values]) for way in range(len(DIRECTIONS))]
        # Over subjects, since one subject's six maps are not independent.
        subjects = np.mean(values, (0, 1)) if runs else []
        error = f"{np.std(subjects, ddof=1) / len(subjects) ** 0.5:.3f}" if len(subjects) > 1 else NONE
        quoted = [f"{plus:.3f} / {minus:.3f}" for plus, minus in (theirs or {}).get(name, ())] or [NONE] * pairs
        return [f"`{name}`", *means, cell([float(run.mean()) for run in values]), error, len(runs), *quoted]

    header = ["", *(study.direction_name(*way) for way in DIRECTIONS), "mean", "its standard error", "runs"]
    header += [f"the paper on ADNI, {pair} (+) / (−)" for pair in PUBLISHED_PAIRS[:pairs]]
    return markdown(title, header, [line(*row) for row in rows.items()])


def fit_table(jobs):
    def line(name, run):
        shares = [f"{scores(run, key).mean():.0%}" for key in ("validity", "accuracy")]
        times = [f"{run[key]:,.0f}" for key in ("steps", "seconds", "cpu_seconds")]
        return [f"`{name}`", *times, *shares, " ".join(run.get("doubts", ()))]

    header = ["", "steps", "seconds", "CPU seconds", "valid", "inputs classified rightly", "doubts"]
    return markdown(
        "The fits", header, [line(job.folder.name, job.figures) for job in jobs if job.recipe and job.figures]
    )


def write_results(jobs, is_adni):
    """Write `results.md`, and return its path."""
    study = jobs[0].settings
    stages = runs_of(jobs, "stages")
    ablations = {"whole": stages["paper-adni"]} | runs_of(jobs, "ablation")
    about = [
        f"{sum(bool(job.figures) for job in jobs)} of {len(jobs)} jobs have finished. A cell is a mean over "
        f"{len(study.split.courses())} held-out subjects with a scan in each stage, with its range over the seeds. "
        "The paper does not say which direction of a pair is (+), and its authors' code takes a cosine."
    ]
    if training := study.training:
        test = training["test"]
        about.append(
            f"SonoNet-16, on scans of {dimensions(training['size'])}, is right on {test['accuracy']:.1%} of "
            f"{test['scans']:,} test scans. The paper's was right on {published.ADNI_ACCURACY:.2%} of ADNI's."
        )
        about += training["doubts"]
    pearson, cosine = "Pearson's NCC inside the brain", "the authors' cosine, over the whole volume"
    parts = [
        f"# Longitudinal NCC\n\n{ADNI if is_adni else OTHER_DATA}\n\n{' '.join(about)}\n",
        direction_table(f"Table S1: {pearson}", study, stages, "ncc"),
        direction_table(f"Table S1: {cosine}", study, stages, "cosine", published.TABLE_S1, 3),
        direction_table(f"Table 2, ablations: {pearson}", study, ablations, "ncc"),
        direction_table(f"Table 2, ablations: {cosine}", study, ablations, "cosine", published.TABLE_2_ADNI, 1),
        fit_table(jobs),
    ]
    write_file(study.folder / "results.md", "\n".join(parts).encode(), overwrite=True)
    return study.folder / "results.md"
