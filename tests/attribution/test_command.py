"""`elsewise attribute`, the report and the notebook's picture."""

import io
import json

import numpy as np
import pytest
import torch
from PIL import Image

import elsewise as ew
import zoo


@pytest.fixture(scope="module")
def model(project):
    return ["attribute", f"{project}/net.py:build", "--weights", project / "net.safetensors"]


def test_a_folder_gets_the_maps_that_python_gives(cli, model, project, net, tmp_path):
    options = ["--classes", "top,middle,bottom", "--target", "middle", "--mean", "0.1", "--out", tmp_path / "out"]
    summary = cli(*model, project / "photos", *options, "--curves", 5)
    assert summary == json.loads((tmp_path / "out/summary.json").read_text()) and summary["kind"] == "attribution"
    assert (summary["count"], summary["curve_images"], summary["outputs"]) == (96, 5, "3 logits")
    answer = ew.Attribution(ew.Classifier(net, preprocess=ew.Normalise([0.1]))).explain(project / "photos", 1)
    for name, values in zip(answer.names, answer.maps):
        np.testing.assert_allclose(np.load(tmp_path / f"out/maps/{name}.npy"), values, atol=1e-6)
    curves = summary["methods"][0]["curves"]
    np.testing.assert_allclose(curves["deletion"], answer[:5].curves().deletion.mean(0), atol=1e-5)
    assert "--overwrite" in cli(*model, project / "photos", *options, bad=True)


def test_methods_are_compared_in_parts_and_one_that_refuses_is_left_out(cli, tmp_path):
    (tmp_path / "smooth.py").write_text(
        "from torch import nn\n\ndef build():\n"
        "    return nn.Sequential(nn.Conv3d(1, 2, 8, 8), nn.GELU(), nn.Flatten(), nn.Linear(2 * 6**3, 3))\n"
    )
    np.save(tmp_path / "scans.npy", np.random.default_rng(0).random((3, 1, 48, 48, 48), np.float32))
    command = ["attribute", f"{tmp_path}/smooth.py:build", tmp_path / "scans.npy", "--out", tmp_path / "out"]
    assert "layer '1' (GELU)" in cli(*command, "--method", "lrp", bad=True) and not (tmp_path / "out").exists()
    summary = cli(*command, "--method", "lrp, deeplift,shap", "--regions", "2x1x2", "--baseline", "0.5", "--curves", 0)
    assert list(summary["refused"]) == ["lrp"] and [m["relative_gap"] < 1e-3 for m in summary["methods"]] == [True] * 2
    assert np.load(tmp_path / "out/maps/2.shap.npy").shape == (1, 48, 48, 48) and len(summary["answers"]) == 6
    assert "lrp is left out" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "magic"], "no method 'magic'"),
        (["--target", "7"], "no class '7'"),
        (["--window", "3"], "setting of occlusion"),
        (["--baseline", "grey"], "--baseline"),
        (["--baseline", "missing.npy"], "cannot be read"),
        (["--method", "saliency,lime", "--regions", "99"], "regions"),
    ],
)
def test_bad_input_leaves_nothing_behind(cli, model, project, tmp_path, options, message):
    assert message in cli(*model, project / "photos", *options, "--out", tmp_path / "out", bad=True)
    assert not list(tmp_path.iterdir())


def test_the_report_is_escaped_self_contained_and_compares_like_with_like(net, images, tmp_path):
    classifier = ew.Classifier(net, classes=["<script>", "b", "c"])
    answers = [ew.Attribution(classifier, method).explain(images[:3], 0) for method in ("deeplift", "saliency")]
    page = ew.report(answers, tmp_path / "both.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "http" not in page
    assert (page.count("<svg"), page.count("<polyline"), page.count('src="data:image/png')) == (2, 8, 9)
    with pytest.raises(ew.InputError, match="same network, images"):
        ew.report([answers[0], answers[1][:2]], tmp_path / "unlike.html")


@pytest.mark.parametrize("shape", [(3, 13, 19), (2, 9, 7, 6)])
def test_an_answer_draws_itself(shape):
    images = zoo.blobs(12, shape)[0]
    answer = ew.Attribution(zoo.Plain(shape[0], dims=len(shape) - 1)).explain(images)
    assert Image.open(io.BytesIO(answer._repr_png_())).width > 900
    assert torch.equal(answer.target, answer.predicted) and "12 by integrated_gradients" in repr(answer)
