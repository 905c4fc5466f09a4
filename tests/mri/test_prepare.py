"""Preparation from end to end, on synthetic heads whose masks and motions are known."""

import json
import os
import sys

import nibabel as nib
import numpy as np
import pytest
import torch
from nibabel.affines import apply_affine, from_matvec
from nibabel.processing import resample_from_to
from PIL import Image
from scipy import ndimage

import elsewise as ew
import heads
from elsewise.files.scans import Scan
from elsewise.mri.head import zero_based
from elsewise.mri.pipeline import normalised, prepared
from elsewise.mri.resampling import resampled
from elsewise.mri.settings import Settings
from elsewise.mri.template import standard_grid

KINDS = {"ras": {}, "lps": {"order": "LPS", "thick": True}, "lia": {"order": "LIA", "stripped": True}}
LANDMARKS = np.array([[-60, -20, 0], [60, -20, 0], [0, 65, 0], [0, -100, 0], [0, -20, 75], [0, -60, -50]])
MIRRORED = heads.MARKER * [-1, 1, 1]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    (folder / "raw").mkdir()
    truths = {name: heads.scanned(seed, **kind) for seed, (name, kind) in enumerate(KINDS.items())}
    for name, (image, *_) in truths.items():
        nib.save(image, folder / "raw" / f"{name}.nii.gz")
    summary = ew.prepare_scans(folder / "raw", folder / "prepared", extractor="builtin", jobs=2)
    return folder / "prepared", truths, {row["name"]: row for row in summary["scans"]}


def value_at(image, place):
    return image.get_fdata()[tuple(np.rint(apply_affine(np.linalg.inv(image.affine), place)).astype(int))]


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def as_scan(image):
    return Scan(image.get_fdata(dtype=np.float32), image.affine)


@pytest.mark.parametrize("name", KINDS)
def test_mask_and_alignment_are_the_true_ones(cohort, name):
    folder, truths, rows = cohort
    raw, brain, motion = truths[name]
    mask = nib.load(folder / rows[name]["raw_mask"])
    assert np.allclose(mask.affine, raw.affine, atol=1e-4) and dice(mask.get_fdata() > 0, brain) > 0.95
    to_mni = json.loads((folder / f"{name}.transform.json").read_text())["to_mni"]
    assert np.linalg.norm(apply_affine(to_mni @ motion, LANDMARKS) - LANDMARKS, axis=1).max() < 2
    assert (rows[name]["status"], rows[name]["extracted_by"]) == ("ok", "nothing" if name == "lia" else "builtin")


@pytest.mark.parametrize("name", KINDS)
def test_the_marker_stays_left_there_and_back(cohort, name, tmp_path):
    folder, truths, _ = cohort
    raw, _, motion = truths[name]
    image = nib.load(folder / f"{name}.nii.gz")
    assert image.shape == (96, 114, 96) and np.allclose(image.affine[:3, :3], 2 * np.eye(3))
    assert value_at(image, heads.MARKER) < 0.2 and value_at(image, MIRRORED) > 0.8

    values = image.get_fdata()
    change = -0.003 * (values[::-1] - values > 0.6)  # Only the marker is that much darker than its mirror image.
    ew.restore_map(torch.tensor(change)[None], folder / f"{name}.nii.gz", tmp_path / "back.nii.gz")
    back = nib.load(tmp_path / "back.nii.gz")
    assert back.shape == raw.shape and np.allclose(back.affine, raw.affine, atol=1e-4)
    left, right = apply_affine(motion, [heads.MARKER, MIRRORED])
    assert value_at(back, left) == pytest.approx(-0.003, rel=0.05) and value_at(back, right) == 0
    assert value_at(raw, left) < 0.6 * value_at(raw, right)


def test_the_picture_has_the_marker_on_the_side_marked_left(cohort):
    picture = np.asarray(Image.open(cohort[0] / cohort[2]["lps"]["picture"]), float)
    for coronal in np.array_split(picture[..., 1], 6, axis=1)[1::3]:
        brighter_than_mirror = ndimage.uniform_filter((coronal - coronal[:, ::-1])[:, 50:-50], 5)
        assert np.unravel_index(brighter_than_mirror.argmin(), brighter_than_mirror.shape)[1] < len(coronal.T) / 2 - 50


def test_scanners_agree_once_prepared(cohort):
    first, *others = (nib.load(cohort[0] / f"{name}.nii.gz").get_fdata() for name in KINDS)
    assert first.min() == 0 and first.max() == pytest.approx(1) and not first[:8].any()
    assert all(np.corrcoef(first[first > 0], other[first > 0])[0, 1] > 0.9 for other in others)
    assert first[:48, :, :55].mean() == pytest.approx(first[48:, :, :55].mean(), rel=0.04)  # The bias field is gone.


def test_a_registered_scan_is_not_moved_and_holes_in_it_are_doubted():
    head = heads.upright()[0].astype(np.float32)
    head[60:70, 50:60, 100:110] = np.nan
    result = prepared(Scan(head, heads.AFFINE), Settings(spacing=4, registered=True, extractor="builtin"))
    assert (result.to_mni == np.eye(4)).all() and result.scan.values.shape == (48, 57, 48)
    assert np.isfinite(result.scan.values).all() and "NaN" in result.doubts[0] and len(result.doubts) == 1


def test_a_header_that_is_back_to_front_is_doubted():
    head = heads.upright()[0][:, ::-1, :125].astype(np.float32)
    doubts = " ".join(prepared(Scan(head, heads.AFFINE), Settings(stripped=True)).doubts)
    assert "axes and sides" in doubts and "outside the scan" in doubts and "said to be stripped" in doubts


@pytest.mark.skipif(os.name == "nt", reason="The mock is a script.")
def test_hd_bet_is_used_when_installed(cohort, tmp_path, monkeypatch, cli):
    # The options and file names are those of HD_BET/entry_point.py and hd_bet_prediction.py in 2.0.1.
    raw, brain, _ = cohort[1]["lps"]
    cut = brain.copy()
    cut[: len(cut) // 4] = False  # A mask that ours would not be, on one side only.
    nib.save(nib.as_closest_canonical(nib.Nifti1Image(cut.astype(np.uint8), raw.affine)), tmp_path / "mask.nii.gz")
    (tmp_path / "hd-bet").write_text(f"""#!{sys.executable}
import argparse, os, shutil, sys
parser = argparse.ArgumentParser()
for option in ("-i", "-o", "-device"): parser.add_argument(option)
for flag in ("--disable_tta", "--save_bet_mask", "--no_bet_image"): parser.add_argument(flag, action="store_true")
given = parser.parse_args()
assert given.i.endswith(".nii.gz") and given.o.endswith(".nii.gz") and given.save_bet_mask
if "BROKEN" in os.environ: sys.exit("no weights")
shutil.copy(given.i, {str(tmp_path / "seen.nii.gz")!r})
shutil.copy({str(tmp_path / "mask.nii.gz")!r}, given.o[:-7] + "_bet.nii.gz")
""")
    (tmp_path / "hd-bet").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    (row,) = cli("mri", "prepare", cohort[2]["lps"]["source"], "--out", tmp_path / "out")["scans"]
    assert (
        row["extracted_by"] == "hd-bet" and dice(nib.load(tmp_path / "out" / row["raw_mask"]).get_fdata() > 0, cut) == 1
    )
    seen, upright = nib.load(tmp_path / "seen.nii.gz").get_fdata(), nib.as_closest_canonical(raw).get_fdata()
    assert np.corrcoef(seen.ravel(), upright.ravel())[0, 1] > 0.999

    monkeypatch.setenv("BROKEN", "1")
    message = cli("mri", "prepare", row["source"], "--out", tmp_path / "other", bad=True)
    assert "lps.nii.gz" in message and "no weights" in message and "--extractor builtin" in message


def test_only_the_brain_counts_in_normalising():
    random = np.random.default_rng(0)
    values, brain = random.normal(50, 9, (20, 20, 20)), random.random((20, 20, 20)) < 0.3
    standard = (values[brain] - values[brain].mean()) / values[brain].std()
    clipped = standard.clip(*np.quantile(standard, [0.1, 0.9]))
    result = normalised(np.where(brain, values, 1e6), brain, 10)
    assert (
        np.allclose(result[brain], (clipped - clipped.min()) / np.ptp(clipped), atol=1e-5) and not result[~brain].any()
    )


@pytest.mark.parametrize("stored", ["nan", "standardised", "offset"])
def test_any_background_is_air(stored):
    head, brain = heads.upright()
    inside = (head - head[brain].mean()) / head[brain].std() if stored == "standardised" else head
    values = np.where(brain, inside, np.nan if stored == "nan" else 0) - 1000 * (stored == "offset")
    result = zero_based(Scan(values.astype(np.float32), heads.AFFINE)).values
    assert not result[~brain].any() and np.corrcoef(result[brain], head[brain])[0, 1] > 0.98
    assert dice(result > 0, brain) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_resampling_agrees_with_nibabel(seed):
    random = np.random.default_rng(seed)
    affine = from_matvec(np.diag([-30, 34, 38])[random.permutation(3)] + random.normal(0, 3, (3, 3)))
    affine[:3, 3] = -affine[:3, :3] @ [6, 7, 8]
    image, grid = nib.Nifti1Image(random.random((13, 15, 17)), affine), standard_grid(10)
    expected = resample_from_to(image, (grid.shape, grid.affine), order=1).get_fdata()
    assert np.allclose(resampled(as_scan(image), grid).values, expected, atol=1e-5)


def test_fine_stripes_do_not_alias():
    fine = standard_grid(1)
    stripes = np.broadcast_to(np.cos(2 * np.pi * np.arange(192) / 4.6, dtype=np.float32), fine.shape)
    assert np.abs(resampled(Scan(stripes, fine.affine), standard_grid(4)).values[..., 2:-2]).max() < 0.15
