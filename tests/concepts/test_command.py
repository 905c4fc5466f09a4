import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import elsewise as ew


@pytest.fixture(scope="module")
def folder(sets, tmp_path_factory):
    """The inputs lie among the concepts' folders, as they often do."""
    folder = tmp_path_factory.mktemp("concepts")
    for name, images in (sets.concepts | {"random": sets.random, "inputs": sets.inputs}).items():
        (folder / name).mkdir()
        for number, image in enumerate(images):
            Image.fromarray((image[0] * 255).round().byte().numpy()).save(folder / name / f"{number:02}.png")
    (folder / ".DS_Store").write_bytes(b"\0")
    (folder / ".ipynb_checkpoints").mkdir()
    return folder


@pytest.fixture
def run(cli, project, folder, tmp_path):
    def command(*options, images=folder / "inputs", **how):
        network = (f"{project}/net.py:build", images, "--weights", project / "net.safetensors")
        return cli("concepts", *network, "--out", tmp_path / "out", "--overwrite", *options, **how)

    return command


def test_the_command_gives_pythons_table_and_saves_for_another_class(run, folder, tcav, sets, project, tmp_path):
    summary = run(
        "--concepts", folder, "--classes", "top,middle,bottom", "--target", "top", "--save", tmp_path / "kept"
    )
    written = pd.read_csv(tmp_path / "out/scores.csv").sort_values(["concept", "layer"], ascending=[False, True])
    expected = tcav.explain(sets.inputs, 0)
    pd.testing.assert_frame_equal(written.reset_index(drop=True), expected.table, check_dtype=False, atol=1e-4)
    assert summary == json.loads((tmp_path / "out/summary.json").read_text()) and summary["kind"] == "concepts"
    each = pd.read_csv(tmp_path / "out/sensitivities.csv").query("concept == 'top'")
    np.testing.assert_allclose(each.sensitivity, expected.sensitivities[:, 0].flatten(), atol=1e-4)
    audit = run("--using", tmp_path / "kept", "--target", "labels", images=project / "photos")
    assert {(row["class_name"], row["inputs"]) for row in audit["table"]} == {
        (n, 32) for n in ("top", "middle", "bottom")
    }
    assert 'data-test="audit"' in (tmp_path / "out/report.html").read_text("utf-8")
    assert run("--using", tmp_path / "kept", "--relative")["concepts"][0]["against"] == "top"


def test_concepts_are_named_one_by_one(run, folder):
    options = ["--concept", f"up={folder}/top", "--concept", folder / "bottom", "--against", f"up={folder}/bottom"]
    summary = run(
        *options, "--random", folder / "random", "--to", 0, "--to", 2, "--layers", "pool", "--method", "classifier"
    )
    rows = [(row["concept"], row["against"], row["layer"], row["target"]) for row in summary["table"]]
    assert rows == [(*pair, "pool", n) for pair in (("up", "not up"), ("bottom", "random")) for n in (0, 2)]


def test_bad_input_gets_one_message(run, cli, folder, project, tcav, tmp_path):
    (tmp_path / "empty").mkdir()
    tcav.save(tmp_path / "kept")
    for options, message in [
        ((), "No concepts were named"),
        (("--concepts", folder, "--concept", tmp_path / "empty"), "set 'empty'"),
        (("--concepts", folder / "top"), "a subfolder for each concept"),
        (("--concept", folder / "top", "--random", folder / "top"), "same images"),
        (("--concepts", folder, "--using", tmp_path / "kept"), "Leave out"),
        (("--concepts", folder, "--save", tmp_path / "out/kept"), "neither inside"),
        (("--concepts", folder, "--classes", "a,b,c", "--to", "d", "--save", tmp_path / "late"), "no class 'd'"),
    ]:
        assert message in run(*options, bad=True)
    assert not (tmp_path / "out").exists() and not (tmp_path / "late").exists()
    maps = ("maps", "explain", f"{project}/net.py:build", folder / "top", "--to", 0, "--out", tmp_path / "out")
    assert "holds concepts, not counterfactual maps" in cli(*maps, "--using", tmp_path / "kept", bad=True)


def test_names_stay_text_and_the_images_shown_are_the_extremes(net, sets, tmp_path):
    name = "=<script>alert(1)</script>"
    answer = ew.TCAV(net).fit({name: sets.concepts["top"]}, sets.random).explain(sets.mixed, 0)
    ew.save_results(answer, tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script" in page and page.count("<img") == 40
    assert (tmp_path / "out/scores.csv").read_text().splitlines()[1].startswith(" =<")
    most, least = ([int(sets.labels[int(each.name)]) for each, _ in row] for row in answer.extremes[name, "first"])
    assert most == [0] * 5 and 0 not in least


def test_in_the_demo_concepts_follow_what_each_network_uses(cli, tmp_path):
    summary = cli("demo", "concepts", "--out", tmp_path / "demo", "--minutes", 0.07)
    reading, _, looking = summary["networks"]
    assert reading["follows"]["caption"] > 0.8 and looking["follows"]["picture"] > 0.8
    for network, used in ((reading, "caption"), (looking, "picture")):
        table = pd.DataFrame(network["table"])
        effects = table.groupby("concept").effect.mean()
        assert table[table.concept == used].significant.all() and effects.drop(used).abs().max() < effects[used] / 2
        assert network["relative"][used] > 0.9
        assert (tmp_path / "demo" / network["folder"] / "report.html").exists()


def test_a_comparison_is_not_worded_as_a_verdict_against_the_class(tcav, sets, tmp_path):
    ew.report(tcav.compared().explain(sets.inputs, "top"), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "speaks less for</span> class top than top" in page and "speaks against" not in page
