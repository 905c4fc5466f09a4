"""What is read, written, skipped and refused. The anatomy is tested in test_prepare.py, and stood in for here."""

import csv
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from nibabel.affines import from_matvec

import elsewise as ew
from elsewise.files.columns import open_manifest
from elsewise.files.listing import list_folder
from elsewise.files.scans import Scan
from elsewise.mri import pipeline, preparing, records
from elsewise.mri.quality import Quality
from elsewise.mri.resampling import placed, resampled
from elsewise.mri.template import standard_grid, template
from elsewise.report import preparation

RAW_AFFINE = from_matvec(np.diag([-12.0, 12, 12]), [130, -120, -90])
TO_MNI = from_matvec(np.eye(3), [-24, 0, 0])
NETWORK = """from torch import nn

def build():
    net = nn.Sequential(nn.Conv3d(1, 1, 2, 2, bias=False), nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(1, 2))
    net[0].weight.data.fill_(1 / 8)
    net[3].weight.data[:, 0], net[3].bias.data = net[3].bias.new([-20, 20]), net[3].bias.new([7.5, -7.5])
    return net  # Bright or dark.
"""


@pytest.fixture(autouse=True)
def calls(monkeypatch, tmp_path):
    made = []

    def quickly(raw, settings):
        if raw.values.shape != (20, 20, 20):
            return pipeline.prepared(raw, settings)
        made.append(raw)
        scan = resampled(placed(raw, TO_MNI), standard_grid(settings.spacing))
        quality = Quality(0.5 if raw.values.max() > 1 else 0.9, 0.95, 1500, 0, 0, 0.7, 5, 1.1, 1)
        return pipeline.Prepared(scan, scan, raw, scan, TO_MNI, "builtin", quality, quality.doubts())

    monkeypatch.setattr(preparing, "prepared", quickly)
    monkeypatch.setattr(preparation, "picture", lambda result: b"picture")
    monkeypatch.chdir(tmp_path)
    return made


@pytest.fixture
def save(tmp_path):
    random = np.random.default_rng(0)

    def save(*names, values=None):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            volume = random.random((20, 20, 20), np.float32) if values is None else np.float32(values)
            nib.save(nib.Nifti1Image(volume, RAW_AFFINE), tmp_path / name)

    return save


@pytest.fixture
def prepare(cli):
    def prepare(source="raw", *options, out="out", **how):
        return cli("mri", "prepare", source, "--out", out, "--spacing", 12, "--extractor", "builtin", *options, **how)

    return prepare


def test_bad_scans_are_named_and_cost_no_others(save, prepare, tmp_path):
    save("raw/good.nii.gz", "raw/cut.nii.gz", "raw/twin.nii")
    save("raw/<i>odd.nii", values=np.full((20, 20, 20), 2))
    save("raw/series.nii", values=np.ones((20, 20, 20, 3)))
    save("raw/blank.nii", values=np.zeros((21, 20, 20)))
    save("raw/slab.nii", values=np.ones((20, 20, 2)))
    (tmp_path / "raw/cut.nii.gz").write_bytes((tmp_path / "raw/cut.nii.gz").read_bytes()[:9000])
    (tmp_path / "raw/gone.nii").symlink_to("nowhere")
    shutil.copy("raw/twin.nii", "raw/twin2.nii")
    rows = prepare()["scans"]
    assert [row["status"] for row in rows] == ["failed"] * 5 + ["doubtful"] * 3 + ["ok"]
    causes = {"cut": "cut short", "series": "time series", "blank": "blank", "slab": "240×240×24 mm", "gone": "read"}
    assert all(causes[row["name"]] in row["error"] and f"{row['name']}.nii" in row["error"] for row in rows[:5])
    assert open_manifest(tmp_path / "out/manifest.csv")[1]["preparation"] == ["doubtful", "ok", "doubtful", "doubtful"]
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert page.index("time series") < page.index("&lt;i&gt;odd") < page.index("copy of twin") < page.index("<h3>good")
    assert "<i>" not in page and "suit only a classifier that was trained on" in page


def test_only_what_changed_is_done_again(save, prepare, calls, tmp_path):
    save("raw/a/1.nii", "raw/a/2.nii", "raw/a/3.nii")
    prepare()
    assert prepare()["skipped"] == 3 and len(calls) == 3
    save("raw/a/1.nii", "raw/b/1.nii")
    (tmp_path / "out/a/2.nii.gz").unlink()
    assert [row["name"] for row in prepare()["scans"] if row["skipped"]] == ["a/3"]
    shutil.move("raw", "moved")
    assert prepare("moved")["skipped"] == 4 and prepare("moved", "--clip", 1)["skipped"] == 0
    (tmp_path / "moved/a/3.nii").write_bytes(b"")
    prepare("moved", "--clip", 1)
    assert list_folder(tmp_path / "out", False)[0] == [f"{tmp_path}/out/{n}.nii.gz" for n in ("a/1", "a/2", "b/1")]
    assert open_manifest(tmp_path / "out/manifest.csv")[1]["label"] == ["a", "a", "b"]


def test_an_interrupted_run_leaves_the_earlier_scans_and_resumes(save, prepare, monkeypatch, tmp_path):
    save("raw/1.nii", "raw/2.nii", "raw/3.nii")
    prepare("raw", "--spacing", 10)
    write = records.write_file

    def interrupted(path, *arguments, **options):
        if path.name in ("2.transform.json", "3.transform.json"):
            raise KeyboardInterrupt
        write(path, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(records, "write_file", interrupted)
        ew.prepare_scans("raw", "out", spacing=12, extractor="builtin", jobs=1)
    assert {nib.load(path).shape for path in tmp_path.glob("out/*.nii.gz")} == {standard_grid(10).shape}
    assert len(open_manifest(tmp_path / "out/manifest.csv")[0]) == 3
    summary = prepare()
    assert summary["skipped"] == 1 and summary["status"]["ok"] == 3
    assert {nib.load(path).shape for path in tmp_path.glob("out/**/?.nii.gz") if "raw" not in path.parent.name} == {
        (16, 19, 16)
    }


def test_nothing_is_replaced_unasked(save, prepare, tmp_path):
    save("raw/1.nii", "other/1.nii", "mine/scan.nii")
    assert "other files" in prepare("raw", "--overwrite", out="mine", bad=True)
    assert "lies in the output" in prepare(out="raw", bad=True)
    prepare(out="raw/out")
    assert prepare(out="raw/out")["status"]["ok"] == 1  # Its own output is not taken for raw scans.
    prepare()
    assert "--overwrite" in prepare("other", bad=True)
    (tmp_path / "again.csv").write_text("path\nout/1.nii.gz\n")
    assert "lies in the output" in prepare("again.csv", "--overwrite", bad=True)
    save("out/2.nii.gz", "raw/2.nii")
    assert "2.nii.gz" in prepare("raw", "--overwrite", bad=True)
    assert "--overwrite" in prepare("mine", bad=True)
    prepare("mine", "--overwrite")
    assert sorted(path.name for path in tmp_path.glob("out/*.nii.gz")) == ["2.nii.gz", "scan.nii.gz"]


def test_a_bids_tree_gives_its_t1_scans_and_participants(save, prepare, tmp_path):
    wanted = ["sub-01/ses-a/anat/sub-01_ses-a_T1w.nii.gz", "sub-02/anat/sub-02_T1w.nii"]
    others = ["sub-02/anat/sub-02_T2w.nii", "sub-02/func/sub-02_bold.nii", "derivatives/x/sub-02/anat/sub-02_T1w.nii"]
    save(*(f"raw/{name}" for name in wanted + others))
    (tmp_path / "raw/participants.tsv").write_text("participant_id\tage\nsub-02\t71\nsub-01\t64\n")
    prepare()
    assert open_manifest(tmp_path / "out/manifest.csv")[1] == {
        "path": ["sub-01_ses-a_T1w.nii.gz", "sub-02_T1w.nii.gz"],
        "participant_id": ["sub-01", "sub-02"],
        "age": ["64", "71"],
        "session": ["ses-a", ""],
        "preparation": ["ok", "ok"],
    }


def test_a_manifests_cells_come_through_as_text(save, prepare, tmp_path):
    save("raw/=1.nii", "raw/2.nii")
    (tmp_path / "list.csv").write_text("Path;Note;Z\nraw/=1.nii;=1+1;-0,5\nraw/2.nii;é, b;007\n", "utf-8-sig")
    prepare("list.csv")
    columns = open_manifest(tmp_path / "out/manifest.csv")[1]
    assert (columns["path"][0], columns["note"], columns["z"]) == ("=1.nii.gz", ["=1+1", "é, b"], ["-0,5", "007"])
    lines = csv.reader((tmp_path / "out/manifest.csv").read_text("utf-8").splitlines())
    assert not any(cell.startswith("=") for line in lines for cell in line)


def test_a_large_report_links_its_later_pictures(save, prepare, monkeypatch, tmp_path):
    save("raw/a.nii", "raw/b #.nii")
    monkeypatch.setattr(preparation, "MOST_PICTURES_IN_PAGE", 1)
    prepare()
    assert 'src="checks/pictures/b%20%23.png"' in (tmp_path / "out/report.html").read_text("utf-8")


def test_refusals_name_the_cure(save, prepare, tmp_path, monkeypatch):
    save("raw/1.nii")
    (tmp_path / "dicom").mkdir()
    (tmp_path / "dicom/1.dcm").touch()
    assert "dcm2niix" in prepare("dicom", bad=True) and "does not exist" in prepare("nowhere", bad=True)
    assert "from 0.8 to 12" in prepare("raw", "--spacing", 0, bad=True)
    monkeypatch.setattr("elsewise.mri.hd_bet.program", lambda: None)
    assert "pip install hd-bet" in prepare("raw", "--extractor", "hd-bet", bad=True)
    monkeypatch.setitem(sys.modules, "nilearn.datasets", None)
    monkeypatch.setattr(preparing, "template", template.__wrapped__)
    assert "elsewise[mri]" in prepare(bad=True) and not (tmp_path / "out").exists()


def test_answers_return_to_their_own_scans(save, prepare, cli, tmp_path):
    for number in range(8):
        save(f"raw/a/{number}.nii", values=np.random.default_rng(number).random((20, 20, 20)) / 2)
        save(f"raw/b/{number}.nii")
    prepare()
    (tmp_path / "net.py").write_text(NETWORK)
    network = "net.py:build"
    cli("maps", "fit", network, "out", "--out", "fit", "--steps", 2)
    cli("maps", "explain", network, "out/b", "--using", "fit", "--to", "all", "--out", "answers", "--no-decisive")
    entries = cli("mri", "restore", "answers", "--prepared", "out", "--out", "back")["maps"]
    # The answers' names lack the subfolder, so only the voxels can tell b/0 from a/0.
    assert len(entries) >= 8 and all(entry["scan"].startswith("out/b/") for entry in entries)
    assert all(np.allclose(nib.load(entry["restored"]).affine, RAW_AFFINE) for entry in entries)

    # A loader that mirrors the voxels gives maps of the same shape.
    answer = ew.load("fit", runpy.run_path("net.py")["build"]()).explain("out/b/0.nii.gz", "all")[0]
    answer = replace(answer, maps=answer.inputs)
    mirror = torch.tensor([[-1.0, 0, 0, 15], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]).double()
    flipped = replace(answer, inputs=answer.inputs.flip(2), maps=answer.maps.flip(2), affines=answer.affines @ mirror)
    expected = ew.restore_map("out/b/0.nii.gz", "out/b/0.nii.gz").values
    assert np.allclose(ew.restore_map(flipped, "out/b/0.transform.json").values, expected, atol=1e-5)
    with pytest.raises(ew.InputError, match="which is not"):
        ew.restore_map(answer, "out/b/1.nii.gz")

    save("raw/b/0.nii")
    prepare()
    assert "was not made from" in cli("mri", "restore", "answers", "--prepared", "out", "--out", "again", bad=True)


def test_one_map_returns_whatever_its_order_and_no_other_is_guessed_at(save, prepare, cli, tmp_path):
    save("raw/a/1.nii", "raw/b/1.nii")
    prepare()
    image = nib.load("out/a/1.nii.gz")
    nib.save(image.as_reoriented([[2, -1], [0, -1], [1, 1]]), "1.nii")
    restore = ("mri", "restore", "1.nii", "--prepared", "out", "--out", "back.nii.gz")
    assert "could belong to a/1, b/1" in cli(*restore, bad=True)
    assert "no scan called" in cli(*restore, "--scan", "2", bad=True)
    cli(*restore, "--scan", "a/1")
    expected = ew.restore_map(image.get_fdata(), "out/a/1.transform.json")
    assert isinstance(expected, Scan) and expected.values.any()
    assert np.allclose(nib.load("back.nii.gz").get_fdata(), expected.values, atol=1e-5)
    assert "--overwrite" in cli(*restore, "--scan", "a/1", bad=True)

    with pytest.raises(ew.InputError, match="not on the grid of the prepared"):
        ew.restore_map("back.nii.gz", "out/a/1.nii.gz")
    with pytest.raises(ew.InputError, match="2×16×19×16"):
        ew.restore_map(np.zeros((2, 16, 19, 16)), "out/a/1.nii.gz")


def test_preparing_does_without_torch():
    code = "import sys, elsewise; elsewise.prepare_scans; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
