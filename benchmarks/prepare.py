"""`elsewise mri prepare` on variants of the Colin27 head: mask Dice, landmark spread and seconds.

python benchmarks/prepare.py COLIN27_FOLDER  # It holds ch2.nii.gz and ch2bet.nii.gz, from Debian's mricron-data.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine

from head_variants import variant


def landmarks(brain, affine):
    """Return a 20 mm lattice through the brain, and its six outermost points, where an affine errs most."""
    voxels = np.argwhere(brain)
    return apply_affine(
        affine, [*voxels[(voxels % 20 == 0).all(1)], *voxels[voxels.argmin(0)], *voxels[voxels.argmax(0)]]
    )


def timed_prepare(source, out):
    start = time.perf_counter()
    command = [
        sys.executable,
        "-m",
        "elsewise",
        "mri",
        "prepare",
        source,
        "--out",
        out,
        "--extractor",
        "builtin",
        "--json",
    ]
    summary = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return {row["name"]: row for row in summary["scans"]}, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("colin27", type=Path)
    parser.add_argument("--variants", type=int, default=12)
    parser.add_argument("--seed", type=int, default=100, help="Of the first variant. The method was tuned on 1 to 22.")
    options = parser.parse_args()
    image = nib.load(options.colin27 / "ch2.nii.gz")
    head, brain = image.get_fdata(dtype=np.float32), nib.load(options.colin27 / "ch2bet.nii.gz").get_fdata() > 0
    points = landmarks(brain, image.affine)

    with tempfile.TemporaryDirectory() as scratch:
        raw, out = Path(scratch, "raw"), Path(scratch, "prepared")
        raw.mkdir()
        nib.save(image, raw / "original.nii.gz")
        truths = {"original": (brain, np.eye(4), "as published")}
        for seed in range(options.seed, options.seed + options.variants):
            made = variant(head, brain, image.affine, seed)
            nib.save(made.image, raw / f"{seed}.nii.gz")
            truths[str(seed)] = made.brain, made.motion, made.description
        _, alone = timed_prepare(raw / "original.nii.gz", Path(scratch, "alone"))
        rows, together = timed_prepare(raw, out)

        dice, places = [], []
        for name, (true, motion, description) in truths.items():
            if rows[name]["status"] == "failed":
                sys.exit(rows[name]["error"])
            found = nib.load(out / rows[name]["raw_mask"]).get_fdata(dtype=np.float32) > 0
            dice.append(2 * (found & true).sum() / (found.sum() + true.sum()))
            to_mni = np.array(json.loads((out / rows[name]["transform"]).read_text())["to_mni"])
            places.append(apply_affine(to_mni @ motion, points))
            shift = np.linalg.norm(places[-1] - places[0], axis=1).max()
            print(f"{name:>8}  Dice {dice[-1]:.3f}  landmarks {shift:.2f} mm  {rows[name]['status']:8} {description}")

    apart = np.linalg.norm(np.array(places)[:, None] - np.array(places), axis=-1)
    print(f"Dice: least {min(dice):.3f}, mean {np.mean(dice):.3f}")
    print(
        f"{len(points)} landmarks: at most {apart[0].max():.2f} mm from the original's; between any two variants at "
        f"most {apart.max():.2f} mm, and {apart[np.triu_indices(len(apart), 1)].mean():.2f} mm on average"
    )
    print(f"Seconds: {alone:.1f} for one scan with start-up, {together / len(truths):.1f} a scan for {len(truths)}")


if __name__ == "__main__":
    main()
