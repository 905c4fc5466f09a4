import copy
import csv
import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import elsewise as ew
from elsewise.files.tables import read_table
from elsewise.report.regions import answer_page

# Stored LAS, so that the left of the brain has the high indices.
SIZE, AFFINE = (16, 16, 16), np.array([[-4.0, 0, 0, 30], [0, 4, 0, -30], [0, 0, 4, -30], [0, 0, 0, 1]])
BRAIN = np.s_[2:14, 2:14, 2:14]
BOXES = {"=Read_L": np.s_[8:12, 4:8, 4:8], "Ignored_R": np.s_[4:8, 4:8, 4:8], "<b>Still</b>": np.s_[4:12, 8:12, 4:12]}
READ, IGNORED, STILL = BOXES
NAMES = dict(zip((3, 10, 44), BOXES))
NETWORK = """
import torch
import elsewise as ew

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.smooth = torch.nn.Conv3d(1, 1, 2, 2, bias=False)
        torch.nn.init.constant_(self.smooth.weight, 1 / 8)

    def forward(self, x):
        darkness = 20 * (0.5 - self.smooth(x)[:, 0, 4:6, 2:4, 2:4].mean((1, 2, 3)))
        return torch.stack([-darkness, darkness], 1)

def build():
    return ew.Classifier(Net(), classes=["CN", "AD"])
"""


class MeanShift(nn.Module):
    """A generator in closed form, which adds the difference of class means."""

    def __init__(self, scans, labels):
        super().__init__()
        self.means = torch.stack([scans[labels == k].mean(0) for k in (0, 1)])

    def forward(self, images, taps, target, own):
        return images + torch.tensordot(target - own, self.means, 1)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """In AD, the left box darkens by 0.4 and the right by 0.2. The classifier reads only the left."""
    folder, random = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    scans, labels, rows = np.zeros((48, 1, *SIZE), np.float32), np.arange(48) % 2, []
    for number, ((scan,), ill) in enumerate(zip(scans, labels)):
        scan[BRAIN] = random.normal(0.7, 0.02, scan[BRAIN].shape)
        scan[7, 12, 7] = 1
        for box, loss in zip(BOXES.values(), (0.4, 0.2, 0)):
            scan[box] += random.normal(-loss * ill, 0.02)
        nib.save(nib.Nifti1Image(scan, AFFINE), folder / f"{number}.nii")
        subject = 41 if number == 43 else number
        rows.append(f"{number}.nii,-s{subject},{60 + 15 * ill + number % 5},{'MMFF'[number % 4]}\n")
    for name, part in (("train", rows[:40]), ("test", rows[40:])):
        (folder / f"{name}.csv").write_text("path,subject,AGE,PTGENDER\n" + "".join(part))
    atlas = np.zeros(SIZE, np.float32)
    for label, name in NAMES.items():
        atlas[BOXES[name]] = label
    fine = np.diag([2.0, 2, 2, 1])
    fine[:3, 3] = -31
    nib.save(nib.Nifti1Image(np.kron(atlas[::-1], np.ones((2, 2, 2))), fine), folder / "atlas.nii.gz")
    (folder / "atlas.txt").write_text("".join(f"{label} {name}\n" for label, name in NAMES.items()))
    (folder / "net.py").write_text(NETWORK)
    return folder, torch.from_numpy(scans), torch.from_numpy(labels)


@pytest.fixture(scope="module")
def fitted(study):
    exec(NETWORK, names := {})
    return ew.CounterfactualMaps(names["build"]()).fit(study[0] / "train.csv", steps=2, progress=False)


@pytest.fixture(scope="module")
def shifts(study, fitted):
    """The closed form on all the fitting scans, and then on eight resamples."""
    explainers, random = [], np.random.default_rng(0)
    for rows in [np.arange(40), *random.integers(40, size=(8, 40))]:
        explainers.append(maps := copy.copy(fitted))
        maps._fitted = replace(fitted.fitted, generator=MeanShift(study[1][rows], study[2][rows]))
    return explainers


@pytest.fixture(scope="module")
def answer(study, shifts):
    return shifts[0].explain(study[0] / "test.csv", "all")


@pytest.fixture(scope="module")
def read(study):
    folder = study[0]
    return lambda answer, **options: ew.regions(answer, folder / "atlas.nii.gz", folder / "atlas.txt", **options)


@pytest.fixture(scope="module")
def tables(read, answer, shifts):
    return read(answer, refits=iter(shifts[1:]))


def test_each_subjects_figures_are_those_of_their_own_maps(tables, answer):
    parts = answer.explainer.decisive(answer)
    found = tables.subjects[tables.subjects.status == "found"]
    assert len(found) == 8 * 3
    for row in found.itertuples():
        number = 2 * answer.names[::2].index(row.scan) + answer.classes.index(row.to_class)
        for maps, figures in ((answer, (row.mean, row.share)), (parts, (row.decisive_mean, row.decisive_share))):
            map = maps.maps[number, 0].numpy()
            inside = map[BOXES[row.region]]
            assert figures == pytest.approx((inside.mean(), abs(inside).sum() / abs(map[BRAIN]).sum()), abs=1e-5)


def test_directions_stay_apart_and_the_decisive_part_is_on_the_side_that_is_read(tables):
    group = tables.group.set_index(["from_class", "region"])
    for start, sign, subjects in (("AD", 1, 3), ("CN", -1, 4)):
        rows = group.loc[start]
        assert list(rows.index[:2]) == [READ, IGNORED] and (rows.subjects == subjects).all()
        rows, truth = rows.loc[list(BOXES)], sign * np.array([0.4, 0.2, 0])
        assert ((rows.mean_low < truth) & (truth < rows.mean_high)).all()
        assert rows.clear.tolist() == [True, True, False]
        assert rows.decisive_share[READ] > 0.9 and rows.decisive_clear[READ]
    assert tables.summary["already"] == 8 and not tables.summary["remarks"]


def test_the_intervals_width_comes_from_the_refits(tables, shifts):
    changes = [float(maps.fitted.generator.means.diff(dim=0)[0, 0][BOXES[READ]].mean()) for maps in shifts[1:]]
    row = tables.group.set_index(["from_class", "region"]).loc["CN", READ]
    assert row["mean_high"] - row["mean"] == pytest.approx(3.182 * np.std(changes, ddof=1), rel=0.01)  # t for 4.


def test_without_refits_there_is_no_interval_and_misses_are_counted(read, answer):
    status = list(answer.status)
    status[1], status[5] = ew.Status.FRAGILE, ew.Status.NOT_FOUND
    maps = answer.maps.clone()
    maps[[1, 5]] = 9
    tables = read(replace(answer, status=status, maps=maps), decisive=False)
    rows = tables.group[tables.group.from_class == "CN"]
    assert rows.mean_low.isna().all() and rows.clear.isna().all() and (rows["mean"].abs() < 0.5).all()
    assert set(zip(rows.subjects, rows.left_out)) == {(2, 2)} and "decisive_mean" not in rows
    assert tables.summary["directions"][1]["left_out"] == {"fragile": 1, "not_found": 1}
    assert "From CN to AD, the group holds only 2 of 4 scans" in tables.summary["remarks"][0]
    assert "by construction" in answer_page(tables)


def test_each_mixture_is_a_direction_and_no_direction_is_no_error(read, study, shifts, answer):
    mixed = shifts[0].explain([study[0] / "40.nii", study[0] / "42.nii"], [[0.2, 0.8], [0, 1]])
    assert set(read(mixed, subjects=study[0] / "test.csv", decisive=False).group.to_class) == {"AD", "CN=0.2, AD=0.8"}
    nothing = read(answer[0], refits=shifts[1:])
    assert nothing.group.empty and "nothing to sum up" in answer_page(nothing)


def test_tensors_take_an_array_and_refuse_a_file(study, shifts):
    answer, labels = shifts[0].explain(study[1][40:], "CN"), np.zeros(SIZE, int)
    labels[BOXES[READ]] = 1
    group = ew.regions(answer, labels, ["Read"], subjects=list("aabbccdd"), decisive=False).group
    assert group["mean"].item() == pytest.approx(0.4, abs=0.03) and group.subjects.item() == 4
    with pytest.raises(ew.InputError, match="no affines"):
        ew.regions(answer, study[0] / "atlas.nii.gz")


def test_what_would_narrow_an_interval_is_refused_or_said(read, study, answer, shifts):
    for options, message in [
        ({"refits": shifts[1:3]}, "at least 5"),
        ({"refits": shifts[1:2] * 6}, "repeats"),
        ({"refits": 20}, "maps.refits"),
        ({"subjects": ["a"]}, "16 rows"),
        ({"subjects": study[0] / "train.csv"}, "40.nii"),
        ({"subjects": ["-s3"] * 16, "held_out": True}, "also among"),
    ]:
        with pytest.raises(ew.InputError, match=message):
            read(answer, **options)
    with pytest.warns(UserWarning, match="another subject"):
        read(replace(answer, subjects=None), decisive=False)


def test_subjects_are_held_out_only_where_that_is_known(read, answer, shifts, tables):
    assert tables.summary["held_out"] and answer[2:4].subjects == ["-s41", "-s41"]
    for other in (replace(answer, subjects=["-S3"] * 16), replace(answer, subjects=None, files=None)):
        assert not read(other[:2], refits=shifts[1:], decisive=False).summary["held_out"]


def test_refits_take_the_fits_subjects_wherever_their_files_have_moved(study, fitted, tmp_path):
    manifest = shutil.copytree(study[0], tmp_path / "moved") / "train.csv"
    (refit,) = fitted.refits(manifest, 1, progress=False)
    assert refit.fitted.cohort.files.isdisjoint(fitted.fitted.cohort.files)
    manifest.write_text(manifest.read_text().replace("-s3,", "-s99,"))
    with pytest.raises(ew.InputError, match="subjects that were fitted on"):
        fitted.refits(manifest, 1, progress=False)


def test_scans_that_seem_unregistered_are_doubted(read, answer):
    affines = answer.affines.clone()
    affines[:2, 0, 3] += 16
    with pytest.warns(UserWarning) as caught:
        remarks = read(replace(answer, affines=affines), decisive=False).summary["remarks"]
    assert "brain of 40 (" in remarks[0] and "never registered" in remarks[1] and len(caught) == 2


def test_names_stay_text(tables, tmp_path):
    tmp_path = ew.save_results(tables, tmp_path / "out")
    assert read_table(tmp_path / "regions.csv", "region")[3][1]["region"] == READ
    rows = list(csv.DictReader((tmp_path / "regions.csv").read_text("utf-8").splitlines()))
    assert (rows[3]["region"], rows[3]["subject"]) == (" =Read_L", " -s40") and float(rows[3]["mean"]) < 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "regions_group.csv")["mean"], tables.group["mean"], rtol=1e-5)
    assert (
        "&lt;b&gt;Still" in (page := ew.report(tables, tmp_path / "page.html").read_text("utf-8")) and "<b>" not in page
    )


def test_a_page_of_scans_opens_with_changes_even_if_the_first_had_their_target(study, shifts, tmp_path):
    answer = shifts[0].explain(study[1][[0] * 50 + [1]], "CN")
    page = ew.report(answer, tmp_path / "page.html").read_text("utf-8")
    places = [page.index(f'data-test="{part}"') for part in ("answers", "decisive", "covariates", "looks", "grid")]
    assert places == sorted(places) and places[1] < page.index("<details>")


@pytest.mark.parametrize("factor", [0, 500])
def test_one_scan_on_another_scale_is_named(study, fitted, factor, tmp_path):
    nib.save(nib.Nifti1Image(factor * study[1][0, 0].numpy(), AFFINE), tmp_path / "stray.nii")
    paths = [*(study[0] / f"{number}.nii" for number in range(4)), tmp_path / "stray.nii"]
    with pytest.warns(UserWarning, match="stray.nii span .* of the fit"):
        fitted.opened(paths)
    with pytest.warns(UserWarning, match="stray.nii span .* of the others"):
        copy.copy(fitted).fit(paths, steps=1, progress=False)


def test_the_fit_records_who_is_in_each_class(fitted):
    age, sex = fitted.fitted.record["covariates"]["columns"]
    assert [entry["mean"] for entry in age["classes"]] == [62, 77] and age["differs"] and not sex["differs"]


def test_the_command_writes_what_python_returns(cli, study, fitted, read, tmp_path):
    folder, out = study[0], tmp_path / "out"
    fitted.save(tmp_path / "maps")
    command = ["maps", "explain", f"{folder}/net.py:build", folder / "test.csv", "--using", tmp_path / "maps"]
    command += ["--to", "CN", "--out", out, "--no-decisive", "--atlas-names", folder / "atlas.txt"]
    assert "Give --atlas too" in cli(*command, bad=True)
    assert "not a label image" in cli(*command, "--atlas", folder / "0.nii", bad=True)
    command += ["--atlas", folder / "atlas.nii.gz", "--refits", 5]
    assert "--fitted-on" in cli(*command, bad=True)
    assert "are not the 40" in cli(*command, "--fitted-on", folder / "test.csv", bad=True)
    assert not out.exists()

    summary = cli(*command, "--fitted-on", folder / "train.csv")["regions"]
    refits = fitted.refits(folder / "train.csv", 5, progress=False)
    tables = read(fitted.explain(folder / "test.csv", "CN"), refits=refits, decisive=False)
    (direction,) = summary["directions"]
    assert summary["held_out"] and (direction["subjects"], direction["scans"]) == (3, 4)
    assert direction["largest"][0]["region"] == READ and direction["largest"][0]["mean_low"] > 0
    figures = ["mean", "mean_low", "share"]
    np.testing.assert_allclose(pd.read_csv(out / "regions_group.csv")[figures], tables.group[figures], atol=1e-4)
    page = (out / "report.html").read_text("utf-8")
    assert 'data-test="intervals"' in page and "Age differs" in page
