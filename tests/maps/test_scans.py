"""Scans from files to results, through Python and the commands."""

import io
import json
import warnings
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from monai import transforms
from monai.networks.nets import DenseNet
from PIL import Image
from safetensors.torch import save_file

import elsewise as ew
import scan_zoo
import zoo
from elsewise.report import attribution_figures, figures
from elsewise.report.pixels import POSITIVE
from scan_zoo import AFFINE, ORDERS, SHAPE, STAGES, brightest_mm, cohort, head, save

MARK_MM = (-12, 5, 10)
QUICK = {"steps": 2, "progress": False}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Scans in LAS, a network that takes them so, and one that also takes age and sex."""
    folder = tmp_path_factory.mktemp("study")
    cohort(folder / "train", "LAS"), cohort(folder / "test", "LAS", 3, 30), cohort(folder / "later", "LAS", 3, 30, 1)
    save_file((net := scan_zoo.classifier("LAS")).state_dict(), folder / "net.safetensors")
    (folder / "net.py").write_text(
        f"import sys\nsys.path.insert(0, {str(zoo.__file__)[:-7]!r})\nimport torch, zoo\n"
        "def plain():\n    return zoo.Plain(dims=3)\n"
        "class Aged(zoo.Plain):\n    def forward(self, x, columns):\n"
        "        return super().forward(x) + columns @ torch.tensor([[0, 0, 0.01], [0.2, 0, 0]]).to(x)\n"
        "def aged():\n    return Aged(dims=3)\n"
    )
    maps = ew.CounterfactualMaps(ew.Classifier(net, classes=STAGES)).fit(folder / "train/list.csv", **QUICK)
    maps.save(folder / "fit")
    return folder, maps


def marked(answer):
    """The answer, with the mark itself as its change, since a fit of two steps may draw anything."""
    change = (answer.inputs > 0.7) * 0.5
    return replace(answer, maps=change, counterfactuals=answer.inputs + change)


def orange_is_left(stacked):
    down, across = np.nonzero((stacked == POSITIVE).all(2))
    below_sagittal = down > 0.45 * len(stacked)
    return below_sagittal.any() and (across[below_sagittal] < stacked.shape[1] / 2).all()


def test_the_command_writes_what_the_network_checked_on_the_scans_grid(study, cli, tmp_path):
    folder, maps = study
    mask = save(tmp_path / "left.nii.gz", (np.indices(SHAPE)[0] < 6).astype("u1"), "PSR")
    common = [f"{folder}/net.py:plain", folder / "test/scans", "--weights", folder / "net.safetensors"]
    out = tmp_path / "out"
    summary = cli("maps", "explain", *common, "--using", folder / "fit", "--to", "AD", "--within", mask, "--out", out)
    for row in summary["answers"]:
        source = nib.load(folder / f"test/scans/{row['name']}.nii.gz")
        change, edited = (nib.load(out / f"{kind}/{row['name']}.nii.gz") for kind in ("maps", "counterfactuals"))
        assert np.array_equal(change.affine, source.affine) and change.get_data_dtype() == np.float32
        assert np.allclose(source.get_fdata() + change.get_fdata(), edited.get_fdata(), atol=1e-6)
        assert not nib.as_closest_canonical(change).get_fdata()[6:].any()
        scores = maps.classifier.net.eval()(torch.from_numpy(edited.get_fdata(dtype="f4"))[None, None])
        assert STAGES[scores.argmax()] == row["predicted_after"]
    page = (out / "report.html").read_text("utf-8")
    assert "Nothing here is for diagnosis" in page and "left (L) is on the left" in page


@pytest.mark.parametrize("order", ORDERS)
def test_left_stays_left_from_file_to_file_and_figure(order, tmp_path):
    class Sum(torch.nn.Conv3d):
        def forward(self, x):
            return (x - 0.5).relu().flatten(1).sum(1, keepdim=True) * torch.tensor([-1.0, 1.0]).to(x)

    answer = ew.Attribution(Sum(1, 1, 1), "saliency").explain(save(tmp_path / "a.nii", head(), order), 1)
    assert np.allclose(brightest_mm(ew.save_results(answer, tmp_path / "out") / "maps/a.nii.gz"), MARK_MM)
    assert orange_is_left(attribution_figures.panels([answer], 0)[0][1])
    assert Image.open(io.BytesIO(answer._repr_png_())).height > 400


def test_an_atlas_and_a_baseline_in_another_order_are_not_mirrored(study, cli, tmp_path):
    folder = study[0]
    sides, scan = (np.indices(SHAPE)[0] < 6).astype("u1"), folder / "test/scans/s32.nii.gz"
    atlas, baseline = save(tmp_path / "atlas.nii", sides, "PSR"), save(tmp_path / "well.nii", head(0, 32), "RAS")
    common = [f"{folder}/net.py:plain", scan, "--weights", folder / "net.safetensors", "--out", tmp_path / "out"]
    cli("attribute", *common, "--method", "shap", "--regions", atlas, "--baseline", baseline, "--curves", 0)
    values = nib.as_closest_canonical(nib.load(tmp_path / "out/maps/s32.nii.gz")).get_fdata()
    assert (values[:6] > 0).all() and not values[6:].any()


def test_python_writes_the_same_folder_with_decisive_parts(study, tmp_path):
    folder, maps = study
    whole = replace(marked(maps.explain(folder / "test/scans/s32.nii.gz", "CN")), status=[ew.Status.FOUND])
    assert whole.affines.dtype == torch.float64 and orange_is_left(figures.panels(whole, 0, 0.5).map)
    out = ew.save_results(replace(whole, whole=whole), tmp_path / "out")
    for kind in ("maps", "counterfactuals", "decisive"):
        assert np.allclose(brightest_mm(out / kind / "s32.nii.gz"), MARK_MM)
    assert Image.open(io.BytesIO(whole._repr_png_())).height > 700
    with pytest.raises(ew.InputError, match="earlier results"):
        ew.save_results(whole, out)


@pytest.mark.parametrize(("order", "affine"), [("RAS", AFFINE), ("ILA", AFFINE), ("LAS", AFFINE + np.eye(4, k=3))])
def test_a_saved_fit_refuses_scans_on_another_grid(order, affine, study, tmp_path):
    folder, maps = study
    again = ew.load(folder / "fit", maps.classifier)
    with pytest.raises(ew.InputError, match=r"other\.nii is not on the grid of the fitting images"):
        again.explain(save(tmp_path / "other.nii", head(), order, affine), "CN")


def test_tensors_get_no_affine_and_their_fit_warns_about_scans(study):
    folder, maps = study
    tensors = maps.opened(folder / "train/scans").read(np.arange(24))
    assert maps.explain(tensors[:1], "AD").affines is None
    with pytest.warns(UserWarning, match="left and right may be swapped"):
        ew.CounterfactualMaps(maps.classifier).fit(tensors, **QUICK).explain(folder / "test/scans", "AD")


def test_maps_of_whole_number_scans_are_not_rounded(study, tmp_path):
    for number in range(24):
        save(tmp_path / f"{number}.nii", (head(number % 3, number) * 200).astype("i2"), "LAS")
    classifier = replace(study[1].classifier, preprocess=ew.Normalise(0, 200))
    answer = ew.CounterfactualMaps(classifier).fit(tmp_path, **QUICK).explain(tmp_path / "0.nii", "AD")
    assert answer.maps.frac().any()


def test_a_monai_densenet_with_a_loader_that_reorients(tmp_path):
    read = transforms.LoadImage(ensure_channel_first=True)
    load = transforms.Compose([read, transforms.Orientation("RAS", labels=(("L", "R"), ("P", "A"), ("I", "S")))])
    moved = [nib.affines.from_matvec(np.eye(3), (0, number, 0)) @ AFFINE for number in range(24)]
    paths = [save(tmp_path / f"in/{n:02}.nii.gz", head(n % 2 * 2, n), ORDERS[n % 5], moved[n]) for n in range(24)]
    images = torch.from_numpy(np.stack([head(n % 2 * 2, n) for n in range(24)]))[:, None]
    net = zoo.trained(lambda: DenseNet(3, 1, 2, 4, 4, (1, 1)), images, torch.arange(24) % 2)
    maps = ew.CounterfactualMaps(ew.Classifier(net, load=load)).fit(tmp_path / "in", **QUICK)
    answer = maps.explain(paths[1:10:2], 0)
    assert torch.equal(answer.inputs, images[1:10:2]) and np.allclose(answer.affines, moved[1:10:2])
    out = ew.save_results(marked(answer), tmp_path / "out")
    for path in paths[1:10:2]:
        assert np.allclose(brightest_mm(out / "maps" / path.name), brightest_mm(path))

    maps.save(tmp_path / "fit")
    with pytest.raises(ew.InputError, match="same load="):
        ew.load(tmp_path / "fit", net).explain(paths[0], 1)
    unturned = ew.load(tmp_path / "fit", ew.Classifier(net, load=read))
    for some in ([paths[2]], [paths[0], paths[2]]):
        with pytest.raises(ew.InputError, match=r"02\.nii\.gz .*run LAS, not RAS"):
            unturned.explain(some, 1)


def test_the_example_takes_raw_scans_on_any_grid(cli, tmp_path):
    manifest, example = cohort(tmp_path, count=2), Path(zoo.__file__).parents[1] / "examples/own_scans.py"
    save(tmp_path / "scans/s01.nii.gz", head()[1:], "PSR")
    assert cli("inspect", f"{example}:build", manifest, "--context", "age,sex=F:0/M:1")["shape"] == [1, 64, 64, 64]


def test_every_command_takes_columns_and_the_explainer_remembers_them(study, cli, tmp_path):
    folder, maps = study
    net, weights = f"{folder}/net.py:aged", ["--weights", folder / "net.safetensors"]
    train, test, using = folder / "train/list.csv", folder / "test/list.csv", ["--using", tmp_path / "fit"]
    columns = [*weights, "--context", "age,sex=F:0/M:1"]
    cli("maps", "fit", net, train, *columns, "--steps", 2, "--out", tmp_path / "fit")
    summary = cli("maps", "explain", net, test, *weights, *using, "--to", 2, "--no-decisive", "--out", tmp_path / "a")
    scores = maps.classifier.net.eval()(maps.opened(test).read(np.arange(3)))
    expected = (scores + torch.tensor([[0, 0, 0.9], [0.2, 0, 0.91], [0, 0, 0.92]])).softmax(1).amax(1).tolist()
    assert [row["probabilities"][0]["before"] for row in summary["answers"]] == pytest.approx(expected, abs=1e-5)
    summary = cli("attribute", net, test, *columns, "--method", "saliency", "--curves", 0, "--out", tmp_path / "b")
    assert [row["probability"] for row in summary["answers"]] == pytest.approx(expected, abs=1e-5)
    assert summary["answers"][0]["map"] == "maps/s30.nii.gz"
    assert cli("inspect", net, test, *columns)["survey"]["images"] == 3
    assert cli("check", net, test, folder / "later/list.csv", *columns, "--reference", train)["count"] == 3
    assert cli("maps", "evaluate", net, test, *weights, *using)["count"] == 3
    message = cli(
        "maps", "explain", net, folder / "test/scans", *weights, *using, "--to", 2, "--out", tmp_path / "c", bad=True
    )
    assert "column 'age'" in message


def test_a_path_passes_through_each_stage(study, tmp_path):
    folder, maps = study
    path = maps.interpolate(folder / "test/scans", "AD", start="CN", through=["MCI"], steps=3)
    assert path.mixture.tolist() == [[1, 0, 0], [0.5, 0.5, 0], [0, 1, 0], [0, 0.5, 0.5], [0, 0, 1]] * 3
    assert torch.allclose(path.maps[2::5], maps.explain(folder / "test/scans", "MCI").maps, atol=1e-4)
    summary = json.loads((ew.save_results(path, tmp_path / "out") / "summary.json").read_text())
    written = nib.load(tmp_path / "out" / summary["paths"][1]["frames"][3]["counterfactual"])
    assert np.array_equal(written.get_fdata(), path.counterfactuals[8, 0])


def test_the_command_writes_paths_and_shows_their_probabilities(study, cli, tmp_path):
    folder, maps = study
    common = ["maps", "explain", f"{folder}/net.py:plain", folder / "test/scans/s31.nii.gz", "--using", folder / "fit"]
    common += ["--weights", folder / "net.safetensors", "--out", tmp_path / "out"]
    assert "--path" in cli(*common, "--to", "CN,MCI,AD", bad=True)
    assert "every class" in cli(*common, "--to", "all", "--path", 3, bad=True)
    summary = cli(*common, "--to", "CN,MCI,AD", "--path", 3)
    (path,), page = summary["paths"], (tmp_path / "out/report.html").read_text("utf-8")
    assert len(path["frames"]) == 5 and summary["answers"][0]["target"] == "AD"
    for frame in path["frames"]:
        image = torch.from_numpy(nib.load(tmp_path / "out" / frame["counterfactual"]).get_fdata(dtype="f4"))
        expected = maps.classifier.net.eval()(image[None, None]).softmax(1)[0].tolist()
        assert [entry["probability"] for entry in frame["classes"]] == pytest.approx(expected, abs=1e-5)
        assert f"MCI {frame['classes'][1]['probability']:.2f}" in page


def test_ncc_leaves_out_the_background(study):
    folder, maps = study
    first, later = folder / "test/list.csv", folder / "later/list.csv"
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The subject")
        figures = ew.evaluate(maps, first, pairs=later, reference=folder / "train/list.csv", progress=False)
    change = maps.explain(folder / "test/scans/s30.nii.gz", "MCI").maps[0, 0].numpy()[::-1]
    brain = head() > 0
    expected = np.corrcoef(change[brain], (head(1, 30) - head(0, 30))[brain])[0, 1]
    (row,) = (row for row in figures["by_direction"] if (row["from"], row["to"]) == ("CN", "MCI"))
    assert row["ncc"] == pytest.approx(expected, abs=1e-4) and figures["scored"] == "without the background"
    with pytest.raises(ew.InputError, match="another subject"):
        ew.evaluate(maps, first, pairs=cohort(folder / "strangers", "LAS", 3, 40), progress=False)


def test_a_subject_on_both_sides_is_named_and_not_stored(study, tmp_path):
    folder, maps = study
    assert "person" not in (text := (folder / "fit/manifest.json").read_text()) and "s01" not in text
    manifest = cohort(tmp_path, "LAS", 3, 23)
    with pytest.warns(UserWarning, match=r"s23\.nii\.gz is also among the fitting images"):
        figures = ew.evaluate(ew.load(folder / "fit", maps.classifier), manifest, progress=False)
    assert "s23.nii.gz" in figures["remarks"][0]
    with pytest.warns(UserWarning, match=r"s30\.nii\.gz \(and 2 more\) is also among the reference images"):
        ew.evaluate(maps, folder / "test/list.csv", reference=folder / "later/list.csv", progress=False)
