import copy
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.utils.data import TensorDataset

import elsewise as ew
import zoo
from elsewise.core.errors import InputError
from elsewise.core.status import Status
from elsewise.maps.asking import Sitting
from elsewise.metrics.frechet import frechet_distance

NAMES = ["top", "middle", "bottom"]


def subjects(labels):
    """The same noise, with the bright band of `labels`."""
    noise = 0.3 * torch.rand(len(labels), 1, 16, 16, generator=torch.Generator().manual_seed(5))
    return ((noise + 0.7 * (torch.arange(16) * 3 // 16 == labels[:, None])[:, None, :, None]) * 255).round() / 255


BEFORE, AFTER = torch.arange(36) % 3, (torch.arange(36) + 1) % 3
FIRST, SECOND = subjects(BEFORE), subjects(AFTER)


@pytest.fixture(scope="module")
def judge(data):
    return zoo.train_classifier(zoo.Plain, *data, steps=40, seed=1)


def expected_ncc(maps, images, partners, target):
    drawn = maps.explain(images, target).maps
    return np.mean([np.corrcoef(a.flatten(), b.flatten())[0, 1] for a, b in zip(drawn, partners - images)])


def test_ncc_is_named_by_its_classes_in_both_directions(maps, judge):
    figures = ew.evaluate(maps, FIRST, pairs=SECOND, judge=judge)
    found = {(row["from"], row["to"]): row["ncc"] for row in figures["by_direction"]}
    assert len(found) == 6 and figures["ncc"] == pytest.approx(np.mean(list(found.values())), abs=1e-5)
    assert found["top", "middle"] == pytest.approx(expected_ncc(maps, FIRST[::3], SECOND[::3], 1), abs=1e-4)
    assert found["middle", "top"] == pytest.approx(expected_ncc(maps, SECOND[::3], FIRST[::3], 0), abs=1e-4)
    assert not any("NCC" in remark or "order" in remark for remark in figures["remarks"])


def test_doubtful_pairs_are_remarked_on(maps, judge):
    partners = SECOND.clone()
    partners[:2] = FIRST[:2]
    assert "2 pairs have one class" in " ".join(ew.evaluate(maps, FIRST, pairs=partners, judge=judge)["remarks"])
    shuffled = ew.evaluate(maps, FIRST[::3], pairs=SECOND[::3].roll(5, 0), judge=judge)
    assert "Check their order" in shuffled["remarks"][-1]
    mislabelled = TensorDataset(SECOND[::3], torch.zeros(12).long())
    figures = ew.evaluate(maps, mislabelled, pairs=TensorDataset(FIRST[::3], torch.ones(12).long()), judge=judge)
    assert (
        figures["ncc"] == 0 and figures["pair_classes"] == "labels" and "24 maps are empty" in str(figures["remarks"])
    )


@pytest.mark.parametrize(("pairs", "cause"), [(SECOND[:5], "36 images and 5 paired"), (FIRST, "the same class")])
def test_unusable_pairs_are_refused(maps, pairs, cause):
    with pytest.raises(InputError, match=cause):
        ew.evaluate(maps, FIRST, pairs=pairs)


def test_the_default_judge_repeats_and_leaves_the_random_state_alone(maps, images):
    state = torch.get_rng_state()
    figures = ew.evaluate(maps, images)
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    assert json.loads(json.dumps(figures, allow_nan=False)) == ew.evaluate(maps, images)
    assert figures["second_network_agrees"] == figures["second_network_on_real"] == 1
    assert "trained on 48 real images" in figures["frechet_features"] and "rough" in figures["remarks"][0]
    assert max(figures["frechet"], figures["frechet_floor"]) < figures["frechet_unedited"] / 4


def test_a_given_judge_lends_its_features_and_is_not_changed(maps, images, judge):
    answers, training = [], copy.deepcopy(judge).train()
    figures = ew.evaluate(maps, FIRST[::3].repeat(3, 1, 1, 1), reference=images, judge=training, watch=answers.append)
    assert training.training and all(map(torch.equal, training.state_dict().values(), judge.state_dict().values()))
    edited = answers[0].counterfactuals[answers[0].target == 1]
    with torch.no_grad():
        features = [judge.pool(judge.second(judge.first(batch))).mean((2, 3)) for batch in (edited, images[1::3])]
    assert figures["by_target"][0]["frechet"] == pytest.approx(frechet_distance(*features), rel=1e-3)
    assert figures["frechet_floor"] is None and "8 pooled features at layer 'pool'" in figures["frechet_features"]


def test_a_judges_classes_are_matched_by_name(maps, judge):
    turned = copy.deepcopy(judge)
    turned.head.load_state_dict({name: value.roll(1, 0) for name, value in judge.head.state_dict().items()})
    named = ew.Classifier(turned, classes=["bottom", "top", "middle"])
    assert ew.evaluate(maps, FIRST, judge=named)["second_network_on_real"] == 1
    assert "second network is right on only 0%" in ew.evaluate(maps, FIRST, judge=turned)["remarks"][0]


def test_unusable_judges_are_refused(maps, net):
    for judge, cause in [(net, "classifier itself"), (zoo.Plain(classes=4), "classes are"), (zoo.Plain(3), "alone")]:
        with pytest.raises(InputError, match=cause):
            ew.evaluate(maps, FIRST, judge=judge)


def test_a_fragile_map_is_not_valid(maps, judge, monkeypatch):
    answers = Sitting.answers

    def doubted(*arguments, **options):
        for answer in answers(*arguments, **options):
            yield replace(answer, status=[Status.FRAGILE] * 9 + [Status.FOUND] * (len(answer) - 9))

    monkeypatch.setattr(Sitting, "answers", doubted)
    figures = ew.evaluate(maps, FIRST, judge=judge)
    assert (figures["validity"], figures["fragile"]) == (0.75, 0.25)


def test_one_image_gives_no_figure_that_it_cannot_support(maps):
    figures = ew.evaluate(maps, FIRST[:1])
    assert figures["frechet"] is figures["judge_agrees"] is figures["second_network_agrees"] is None
    assert "few or no" in str(figures["remarks"])


def test_the_command_pairs_folders_by_name(cli, maps, judge, project, tmp_path):
    for visit, pictures, labels in [("first", FIRST, BEFORE), ("second", SECOND, AFTER)]:
        for number, (image, label) in enumerate(zip(pictures, labels)):
            path = tmp_path / visit / NAMES[label] / f"subject-{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((image[0] * 255).round().byte().numpy()).save(path)
    maps.save(tmp_path / "maps")
    save_file(judge.state_dict(), tmp_path / "judge.safetensors")
    command = ["maps", "evaluate", "zoo:Plain", tmp_path / "first", "--weights", project / "net.safetensors"]
    command += ["--using", tmp_path / "maps", "--pairs", tmp_path / "second"]
    command += ["--judge-weights", tmp_path / "judge.safetensors"]
    figures = cli(*command, "--judge", "zoo:Plain", "--out", tmp_path / "out")["evaluation"]
    assert figures["ncc"] == pytest.approx(ew.evaluate(maps, FIRST, pairs=SECOND, judge=judge)["ncc"], abs=1e-4)
    assert figures["second_network"] == "the given Plain" and figures["second_network_on_real"] == 1
    assert "middle → top" in (tmp_path / "out/report.html").read_text("utf-8")
    assert "--judge file.py" in cli(*command, bad=True)
    path.rename(path.with_name("stranger.png"))
    assert "subject-35 has no partner" in cli(*command[:-2], bad=True)
