import json
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import zoo
from elsewise.cli import main


@pytest.fixture(scope="module")
def model(project):
    return [f"{project}/net.py:build", "--weights", project / "net.safetensors"]


@pytest.fixture(scope="module")
def using(project, model, tmp_path_factory):
    out = tmp_path_factory.mktemp("fit") / "blobs.maps"
    options = ["--classes", "top,middle,bottom", "--mean", "0.02", "--steps", "80", "--out", out]
    with pytest.raises(SystemExit, match="0"):
        main(["maps", "fit", *map(str, [*model, project / "photos", *options])])
    assert list(out.parent.iterdir()) == [out]
    return ["--using", out]


def test_written_counterfactuals_flip_the_network_with_the_preprocessing_of_the_fit(
    cli, project, model, using, net, tmp_path
):
    summary = cli("maps", "explain", *model, project / "photos", *using, "--to", "Middle", "--out", tmp_path / "out")
    assert summary == json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["status"] == {"found": 64, "already": 32} and summary["outputs"] == "3 logits"
    assert summary["fit"]["survey"]["accuracy"] == 1
    for entry in summary["answers"]:
        name = entry["name"]
        before, after = (
            np.asarray(Image.open(f"{folder}/{name}.png")) / 255
            for folder in (project / "photos", tmp_path / "out/counterfactuals")
        )
        np.testing.assert_allclose(before + np.load(tmp_path / f"out/maps/{name}.npy")[0], after, atol=1e-6)
        probability = net(torch.tensor(after).float()[None, None] - 0.02).softmax(1)[0, 1].item()
        assert probability > 0.5
        assert next(p["after"] for p in entry["probabilities"] if p["name"] == "middle") == pytest.approx(
            probability, abs=1e-4
        )


def test_all_classes_mixtures_and_arrays(cli, model, using, images, tmp_path):
    np.save(tmp_path / "a.npy", images[:2].numpy() * 0.999)
    explain = ["maps", "explain", *model, tmp_path / "a.npy", *using, "--out", tmp_path / "out"]
    cli(*explain, "--to", "all")
    assert len(list((tmp_path / "out/counterfactuals").glob("[01].to-[012].npy"))) == 6
    assert "--overwrite" in cli(*explain, "--to", "top", bad=True)
    first = cli(*explain, "--to", "top=0.2, bottom=0.8", "--overwrite")["answers"][0]
    assert first["target"] == "bottom" and [part["share"] for part in first["mixture"]] == [0.2, 0.8]


def test_evaluate(cli, project, model, using, tmp_path):
    figures = cli("maps", "evaluate", *model, project / "photos", *using, "--out", tmp_path / "out")["evaluation"]
    assert figures["validity"] == figures["judge_agrees"] == 1 and figures["reference_classes"] == "labels"
    assert "judge agrees" in (tmp_path / "out/report.html").read_text("utf-8")


def test_inspect_with_and_without_images(cli, project, model):
    assert cli("inspect", *model, "--shape", "1x20x12")["taps"][0]["grid"] == [10, 6]
    assert cli("inspect", "zoo:Residual", "--size", "16")["shape"] == [1, 16, 16]
    assert cli("inspect", "elsewise.datasets.digits:build")["outputs"] == "10 logits"
    named = ["--classes", "top,middle,bottom"]
    assert cli("inspect", *model, project / "photos", *named)["survey"]["accuracy"] == 1
    wrong = cli("inspect", *model, project / "photos", *named, "--mean", "9")["survey"]
    assert wrong["accuracy"] < 0.5 and "preprocessing" in wrong["remarks"][0]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda photos: [shutil.rmtree(folder) for folder in photos.iterdir()], "holds no images"),
        (
            lambda photos: (photos / "top/0.png").write_bytes((photos / "top/0.png").read_bytes()[:90]),
            "0.png cannot be read",
        ),
        (lambda photos: Image.new("L", (9, 9)).save(photos / "small.png"), "Give --size"),
        (lambda photos: Image.new("F", (16, 16), float("nan")).save(photos / "nan.tif"), "nan.tif holds NaN"),
        (
            lambda photos: (photos.parent / "out").mkdir() or (photos.parent / "out/thesis").write_text("x"),
            "other files (thesis)",
        ),
    ],
)
def test_bad_folders_stop_a_fit_before_it_trains(cli, project, model, spoil, message, tmp_path):
    spoil(shutil.copytree(project / "photos", tmp_path / "photos"))
    before = sorted(tmp_path.rglob("*"))
    assert message in cli(
        "maps", "fit", *model, tmp_path / "photos", "--steps", 10**9, "--out", tmp_path / "out", bad=True
    )
    assert sorted(tmp_path.rglob("*")) == before


def test_bad_explanations_write_nothing(cli, project, model, using, tmp_path):
    save_file(zoo.Plain().state_dict(), tmp_path / "other.safetensors")
    explain = ["maps", "explain", *model, project / "photos", *using, "--out", tmp_path / "out", "--to", "top"]
    for options, message in [
        (["--to", "left"], "no class 'left'"),
        (["--mean", "0.5"], "other preprocessing"),
        (["--mean", "half"], "Give numbers"),
        (["--size", "20"], "1×20×20"),
        (["--weights", tmp_path / "other.safetensors"], "other weights"),
        (["--using", tmp_path], "not a saved explainer"),
        (["--out", using[1], "--overwrite"], "would replace the input"),
    ]:
        assert message in cli(*explain, *options, bad=True)
    assert [path.name for path in tmp_path.iterdir()] == ["other.safetensors"]


def test_a_killed_fit_resumes_and_ends_as_if_it_had_not_been(cli, project, model, using, tmp_path):
    options = ["--classes", "top,middle,bottom", "--mean", "0.02", "--steps", "80", "--out", tmp_path / "out"]
    arguments = ["maps", "fit", *map(str, [*model, project / "photos", *options])]
    eager = (
        "import elsewise.maps.trainer as t; t.SECONDS_BETWEEN_CHECKPOINTS = 0; from elsewise.cli import main; main()"
    )
    with subprocess.Popen([sys.executable, "-c", eager, *arguments]) as process:
        while not (tmp_path / "out.checkpoint").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    assert not (tmp_path / "out").exists()
    cli(*arguments)
    assert (tmp_path / "out/generator.safetensors").read_bytes() == (using[1] / "generator.safetensors").read_bytes()


def test_help_and_import_leave_torch_and_numpy_alone():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "elsewise", "maps", "fit", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "--minutes" in ran.stdout and "torch" not in ran.stderr and "numpy" not in ran.stderr


def test_the_demo_leaves_all_that_is_needed_to_go_on(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("demo", "--minutes", "0.1")["count"] == 100
    demo = tmp_path / "elsewise-demo"
    model = ["elsewise.datasets.digits:build", demo / "inputs", "--weights", demo / "classifier.safetensors"]
    assert (
        cli("maps", "explain", *model, "--using", demo / "digits.maps", "--to", "8", "--out", "eights")["count"] == 10
    )
