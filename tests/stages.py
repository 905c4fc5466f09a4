"""A tiny longitudinal cohort on disk: balls whose dark middle grows from stage to stage."""

import csv

import numpy as np

from elsewise.files.scans import scan_bytes

STAGES = ("CN", "MCI", "AD")


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_cohort(folder, each=8, converters=2, size=(32, 7, 6)):
    random, rows = np.random.default_rng(0), []
    radius = np.linalg.norm(np.meshgrid(*(np.linspace(-1, 1, side) for side in size), indexing="ij"), axis=0)
    for number, stages in enumerate([[stage] for stage in range(3)] * each + [range(3)] * converters):
        anatomy = 1 + 0.05 * random.standard_normal(size)
        for stage in stages:
            values = (anatomy - 0.8 * (radius < 0.3 + 0.2 * stage) + 0.01 * random.standard_normal(size)) * (
                radius < 0.9
            )
            (folder / f"{number}-{stage}.nii.gz").write_bytes(scan_bytes(values, np.diag([2.0, 2, 2, 1])))
            rows.append({"path": f"{number}-{stage}.nii.gz", "subject": f"p{number}", "label": STAGES[stage]})
    return write_table(folder / "manifest.csv", rows)
