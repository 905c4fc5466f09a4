"""`elsewise swap`, and the folder and page that it writes."""

import json

import nibabel
import numpy as np
import pytest
import torch

import elsewise as ew
from elsewise.files.pictures import read_picture
from swap_zoo import made


@pytest.fixture
def swap(cli, project, tmp_path):
    def run(images, distractors, *options, **how):
        model = [f"{project}/net.py:build", "--weights", project / "net.safetensors", "--classes", "top,middle,<b>low"]
        photos = project / "photos"
        return cli("swap", *model, photos / images, photos / distractors, "--out", tmp_path / "out", *options, **how)

    return run


def test_a_class_against_a_folder(swap, net, tmp_path):
    summary = swap("top", ".", "--to", "<b>low", "--choose", 3, "--search", "fewest")
    assert summary == json.loads((tmp_path / "out" / "summary.json").read_text())
    assert (summary["kind"], summary["status"], summary["head"]) == ("swaps", {"optimal": 32}, "linear")
    for row in summary["answers"]:
        written = torch.from_numpy(read_picture(tmp_path / "out" / row["composite"], 1))
        assert net.eval()(written[None]).softmax(1)[0, 2].item() == pytest.approx(row["picture_probability"], abs=1e-5)
        assert all(edit["distractor_name"].startswith("bottom/") for edit in row["edits"])
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.count('data-test="steps"') == 24 and 'data-test="group"' in page
    assert "&lt;b&gt;low" in page and "<b>low" not in page


def test_one_distractor_and_bad_input(swap, tmp_path):
    assert "does not exist" in swap("top", "nowhere", bad=True)
    assert "no search 'best'" in swap("top", "middle", "--search", "best", bad=True)
    assert not (tmp_path / "out").exists()
    assert swap("top/0.png", "middle/1.png")["answers"][0]["target"] == "middle"
    assert "--overwrite" in swap("top/0.png", "middle/1.png", bad=True)
    assert swap("top/0.png", "top/3.png", "--overwrite")["status"] == {"already": 1}


def test_scans_keep_their_grid(tmp_path):
    (net, volumes), affine = made("volume"), np.diag([-2.0, 2, 3, 1])
    paths = [tmp_path / f"{number}.nii.gz" for number in range(6)]
    for path, volume in zip(paths, volumes):
        nibabel.Nifti1Image(volume[0].numpy(), affine).to_filename(path)
    answer = ew.FeatureSwap(net).explain(paths[:3], paths[3:])
    row = next(row for row, edits in enumerate(answer.edits) if edits)
    written = nibabel.load(ew.save_results(answer, tmp_path / "out") / "composites" / f"{row}.nii.gz")
    assert np.array_equal(written.affine, affine) and np.array_equal(written.get_fdata(), answer.composites[row, 0])
    assert len(answer.edits[row][0].cell) == 3 and answer._repr_png_()
    assert "not-for-diagnosis" in (tmp_path / "out" / "report.html").read_text()
    nibabel.Nifti1Image(volumes[0, 0].numpy(), np.abs(affine)).to_filename(paths[5])
    with pytest.raises(ew.InputError, match="axes run RAS, not LAS"):
        ew.FeatureSwap(net).explain(paths[:3], paths[5])
