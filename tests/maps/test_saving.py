import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import elsewise as ew
import scan_zoo
import zoo
from elsewise.files.pictures import read_picture


@pytest.fixture
def saved(maps, tmp_path):
    maps.save(tmp_path / "blobs.maps")
    return tmp_path / "blobs.maps"


def test_a_saved_explainer_gives_the_same_answers_and_names(saved, maps, net, images):
    loaded = ew.load(saved, net)
    assert torch.equal(loaded.explain(images, "top").maps, maps.explain(images, "top").maps)
    assert sorted(path.name for path in saved.glob("[!.]*")) == ["generator.safetensors", "manifest.json"]


def nudged(net):
    net.first[1].running_mean += 1e-3
    return net


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (nudged, "other weights"),
        (lambda net: zoo.Residual(), "other weights"),
        (lambda net: ew.Classifier(net, preprocess=lambda x: x - 0.01), "other preprocessing"),
        (lambda net: ew.Classifier(net, label=1), "outputs read as 3 logits"),
        (lambda net: zoo.Wrapped(net, before=lambda x: 1 - x), "does not suit|other scores"),
    ],
)
def test_another_classifier_is_refused(saved, net, other, message):
    with pytest.raises(ew.InputError, match=message):
        ew.load(saved, other(net))


def test_another_loader_is_refused(net, project, tmp_path):
    def loading(gain):
        return ew.Classifier(net, load=lambda path: gain * read_picture(path, 1, (16, 16)))

    ew.CounterfactualMaps(loading(1)).fit(project / "photos", steps=1, progress=False).save(tmp_path / "m")
    assert len(ew.load(tmp_path / "m", loading(1)).explain(project / "photos", 0)) == 96
    for other in (loading(0.9), net):
        with pytest.raises(ew.InputError, match="another way"):
            ew.load(tmp_path / "m", other).explain(project / "photos", 0)


@pytest.mark.parametrize("name", ["manifest.json", "generator.safetensors"])
def test_an_explainer_that_is_cut_short_is_refused(saved, net, name):
    (saved / name).write_bytes((saved / name).read_bytes()[:-40])
    with pytest.raises(ew.InputError, match="cut short"):
        ew.load(saved, net)


def test_a_later_format_asks_for_an_upgrade(saved, net):
    (saved / "manifest.json").write_text(json.dumps(json.loads((saved / "manifest.json").read_text()) | {"format": 99}))
    with pytest.raises(ew.InputError, match="Upgrade"):
        ew.load(saved, net)


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_explainers_stored_in_format_1_still_give_their_answers(recipe, tmp_path):
    stored, net = Path(__file__).parent / "format_1", zoo.Plain()
    net.load_state_dict(load_file(stored / "net.safetensors"))
    expected = load_file(stored / "answers.safetensors")
    answer = ew.load(shutil.copytree(stored / recipe, tmp_path / recipe), net).explain(expected["inputs"], 1)
    torch.testing.assert_close(answer.counterfactuals, expected[recipe], atol=1.01 / 255, rtol=0)


def test_an_explainer_stored_in_format_2_still_gives_its_answers_and_knows_its_scans(tmp_path):
    stored, net = Path(__file__).parent / "format_2", zoo.Plain(dims=3)
    net.load_state_dict(load_file(stored / "net.safetensors"))
    maps = ew.load(stored / "trained", net)
    answer = maps.explain(scan_zoo.save(tmp_path / "new.nii.gz", scan_zoo.head(0, 0)), 2)
    expected = load_file(stored / "answers.safetensors")["counterfactuals"]
    torch.testing.assert_close(answer.counterfactuals, expected, atol=1e-4, rtol=0)
    assert len(maps.fitted.cohort.subjects) == 60
    with pytest.raises(ew.InputError, match="not on the grid"):
        maps.explain(scan_zoo.save(tmp_path / "turned.nii.gz", scan_zoo.head(0, 0), "LAS"), 2)
