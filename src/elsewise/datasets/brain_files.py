"""A simulated cohort as a researcher would have it: NIfTI scans, a manifest, and an atlas."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from elsewise.datasets.brains import Brains
from elsewise.files.scans import scan_bytes


def write_cohort(brains: Brains, scans: Tensor, subjects: Sequence[int], stages: Sequence[int], manifest: Path) -> Path:
    """Write the scans beside their manifest. Ages, sexes and sites are made up, and leave no mark on the scans."""
    (manifest.parent / "scans").mkdir(exist_ok=True)
    with manifest.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["path", "subject", "label", "age", "sex", "site"])
        for scan, subject, stage in zip(scans, subjects, stages):
            random, label = np.random.default_rng([subject, 2]), brains.classes[stage]
            path = f"scans/sub-{subject:04}_{label}.nii.gz"
            (manifest.parent / path).write_bytes(scan_bytes(scan[0].numpy(), brains.affine))
            age, sex, site = (
                round(random.normal(70 + 3 * stage, 6)),
                random.choice(["F", "M"]),
                random.choice(list("ABC")),
            )
            table.writerow([path, f"sub-{subject:04}", label, age, sex, site])
    return manifest


def write_atlas(brains: Brains, folder: Path) -> tuple[Path, Path]:
    """Write the places that the simulated diseases strike as a label image, and its names."""
    (labels, names), paths = brains.atlas(), (folder / "atlas.nii.gz", folder / "atlas.tsv")
    paths[0].write_bytes(scan_bytes(labels.numpy(), brains.affine))
    paths[1].write_text("index\tname\n" + "".join(f"{label}\t{name}\n" for label, name in names.items()), "utf-8")
    return paths
