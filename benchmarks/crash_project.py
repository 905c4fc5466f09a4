"""Tiny models and inputs for every long command, and the commands that take them."""

from pathlib import Path

import numpy as np
import pandas as pd
import skops.io
from PIL import Image
from sklearn.linear_model import LogisticRegression

from elsewise.files.scans import scan_bytes
from elsewise.mri import pipeline, preparing
from elsewise.mri.quality import Quality
from elsewise.mri.resampling import resampled
from elsewise.mri.template import standard_grid

NETWORK = """from torch import nn

def build():
    net = nn.Sequential(nn.Conv2d(1, 1, 2, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1, 2))
    net[0].weight.data.fill_(1 / 4), net[0].bias.data.zero_()
    net[4].weight.data[:, 0], net[4].bias.data = net[4].bias.new([-20, 20]), net[4].bias.new([10, -10])
    return net  # Dark or bright.

def judge():
    net = build()
    net[4].weight.data *= 1.01
    return net
"""
_TABLE = "model.skops rows.csv --data train.csv --actions actions.toml --to 1 --chunk 10"
COMMANDS = {
    "maps fit": "maps fit net.py:build photos --steps 3",
    "maps explain": "maps explain net.py:build photos/0 --using saved.maps --to 1",
    "maps evaluate": "maps evaluate net.py:build photos --using saved.maps --judge net.py:judge",
    "attribute": "attribute net.py:build photos.npz --method saliency",
    "check": "check net.py:build photos/0 photos/1 --reference photos",
    "swap": "swap net.py:build photos/0/0.png photos/1",
    "concepts": "concepts net.py:build photos/0 --concept bright=photos/1 --random photos/0",
    "mri prepare": "mri prepare scans/0 --spacing 12 --extractor builtin --jobs 1",
    "mri train": "mri train scans.csv --epochs 1",
    "recourse": f"recourse {_TABLE}",
    "audit": f"audit {_TABLE} --by group",
    "demo": "demo credit",
}


def write_project(folder: Path) -> None:
    random, lines = np.random.default_rng(0), ["path,subject,label"]
    (folder / "net.py").write_text(NETWORK)
    for label in (0, 1):
        pictures = random.integers(100 * label, 156 + 100 * label, (12, 8, 8), np.uint8)
        for kind in ("photos", "scans"):
            (folder / kind / str(label)).mkdir(parents=True)
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).save(folder / f"photos/{label}/{number}.png")
        for number in range(5):
            path = f"scans/{label}/{number}.nii.gz"
            (folder / path).write_bytes(scan_bytes(random.random((16, 16, 16)) + label, np.diag([9.0, 9, 9, 1])))
            lines.append(f"{path},{label}-{number},{label}")
    np.savez_compressed(folder / "photos.npz", images=pictures[:4, None] / np.float32(255))
    (folder / "scans.csv").write_text("\n".join(lines))
    table = pd.DataFrame(random.integers(0, 100, (200, 2)), columns=["income", "savings"])
    skops.io.dump(LogisticRegression().fit(table, (table.sum(axis=1) > 100).astype(int)), folder / "model.skops")
    table.to_csv(folder / "train.csv", index=False)
    (folder / "actions.toml").touch()
    table[:30].assign(group=random.choice(["a", "b"], 30)).to_csv(folder / "rows.csv", index=False)


def skip_the_anatomy() -> None:
    """Registering a head takes seconds and writes nothing, so `mri prepare` only resamples here."""

    def resample(raw, settings):
        scan = resampled(raw, standard_grid(settings.spacing))
        quality = Quality(0.9, 0.95, 1500, 0, 0, 0.7, 5, 1.1, 1)
        return pipeline.Prepared(scan, scan, raw, scan, np.eye(4), "builtin", quality, [])

    from elsewise.report import preparation

    preparing.prepared, preparing.template = resample, lambda: None
    preparation.picture = lambda result: b"picture"
