"""Tiny scans with a mark on the subject's left, stored in any order. nibabel does the reordering, as the oracle."""

import nibabel as nib
import numpy as np
import torch
from nibabel import orientations

import zoo

SHAPE = (12, 16, 10)
AFFINE = np.array([[4.0, 0, 0, -22], [0, 2, 0, -15], [0, 0, 5, -20], [0, 0, 0, 1]])
STAGES = ["CN", "MCI", "AD"]
ORDERS = ["RAS", "LPS", "LAS", "PSR", "ILA"]
MARK = np.s_[2:4, 9:12, 5:8]  # Left, in front and high.


def head(stage=2, seed=0):
    """A noisy block on a background of zero, in RAS. The mark brightens with the stage."""
    values = np.zeros(SHAPE, np.float32)
    values[1:-1, 2:-2, 1:-1] = np.random.default_rng(seed).uniform(0.25, 0.35, (10, 12, 8))
    values[MARK] += 0.3 * stage
    return values


def in_order(values, order="RAS", affine=AFFINE):
    turn = orientations.ornt_transform(orientations.axcodes2ornt("RAS"), orientations.axcodes2ornt(order))
    return nib.Nifti1Image(values, affine).as_reoriented(turn)


def save(path, values, order="RAS", affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(in_order(values, order, affine), path)
    return path


def cohort(folder, order="RAS", count=24, first=0, shift=0):
    """Write scans and a manifest, and return the manifest. `shift` moves each subject on by so many stages."""
    lines = ["path,label,Subject,Age,sex"]
    for number in range(first, first + count):
        stage = (number + shift) % 3
        save(folder / "scans" / f"s{number:02}.nii.gz", head(stage, number), order)
        lines.append(f"scans/s{number:02}.nii.gz,{STAGES[stage]},person{number},{60 + number},{'FM'[number % 2]}")
    (folder / "list.csv").write_text("\n".join(lines))
    return folder / "list.csv"


def classifier(order="RAS"):
    images = np.stack([in_order(head(number % 3, number), order).get_fdata(dtype="f4") for number in range(24)])
    return zoo.trained(lambda: zoo.Plain(dims=3), torch.from_numpy(images)[:, None], torch.arange(24) % 3)


def brightest_mm(path):
    image = nib.load(path)
    values = image.get_fdata()
    return nib.affines.apply_affine(image.affine, np.argwhere(values > 0.7 * values.max()).mean(0))
