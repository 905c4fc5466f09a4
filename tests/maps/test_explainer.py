import json
import time

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

import elsewise as ew
import zoo


def fit(net, images, **options):
    return ew.CounterfactualMaps(net).fit(images, **{"steps": 5, "progress": False} | options)


def test_every_spelling_of_a_target_gives_the_same_answer(maps, images):
    expected = maps.explain(images[:3], 2).counterfactuals
    for target in ["Bottom", [2, "bottom", 2], np.int64(2), torch.tensor(2), {"bottom": 1}, torch.eye(3)[[2, 2, 2]]]:
        assert torch.equal(maps.explain(images[:3], target).counterfactuals, expected)


def test_every_class_at_once_is_each_class_in_turn(maps, images):
    answer = maps.explain(images[:4], "all")
    assert answer.source.tolist() == np.repeat(range(4), 3).tolist()
    for target in range(3):
        alone = maps.explain(images[:4], target)
        assert answer[target::3].status == alone.status
        torch.testing.assert_close(answer[target::3].maps, alone.maps, atol=1.01 / 255, rtol=0)


def test_an_input_that_has_the_target_comes_back_unchanged(maps, images):
    answer = maps.explain(images[::3], 0)
    assert set(answer.status) == {ew.Status.ALREADY} and not answer.maps.any() and answer.validity is None


def test_a_slide_leads_from_the_input_to_the_plain_answer(maps, images):
    slide = maps.interpolate(images[:1], "bottom", steps=5)
    assert slide.mixture[:, 2].tolist() == [0, 0.25, 0.5, 0.75, 1]
    assert slide.status[:2] == ["already"] * 2 and slide.status[3:] == ["found"] * 2
    assert not slide.maps[0].any()
    assert (slide.maps.abs().flatten(1).sum(1).diff() >= 0).all()
    torch.testing.assert_close(slide.maps[-1:], maps.explain(images[:1], 2).maps, atol=1.01 / 255, rtol=0)
    assert maps.interpolate(images[:1], 2, start="middle", steps=3).mixture[1].tolist() == [0, 0.5, 0.5]


def test_every_step_of_a_slide_has_a_true_status(maps, shared_net, images):
    slide = maps.interpolate(images[:12], "bottom", steps=21)
    with torch.no_grad():
        met = (shared_net(slide.counterfactuals).argmax(1) == slide.target).tolist()
    assert [status != "not_found" for status in slide.status] == met
    assert torch.equal(slide.mixture.gather(1, slide.target[:, None])[:, 0], slide.mixture.amax(1))


def test_labels_that_are_the_classes_names_are_not_taken_for_places(net, data):
    maps = fit(ew.Classifier(net, classes=[1, 2, 3]), TensorDataset(data[0], data[1] + 1))
    assert maps.fitted.record["survey"]["accuracy"] == 1


def test_the_map_is_the_known_difference_between_the_classes(maps):
    images, _ = zoo.blobs(30, seed=1)
    truth = images[2::3].mean(0) - images[::3].mean(0)
    assert F.cosine_similarity(maps.explain(images[::3], 2).maps.flatten(1), truth.flatten()[None]).min() > 0.9


@pytest.mark.parametrize(
    ("change", "target", "message"),
    [
        (lambda x: x, "left", "no class 'left'"),
        (lambda x: x, [0, 1], "2 targets for 4 images"),
        (lambda x: x, torch.ones(4, 3), "sum to one"),
        (lambda x: x, torch.ones(4, 2) / 2, r"Give \(4, 3\)"),
        (lambda x: x[..., :9], 0, "1×16×9, but those of the fit were 1×16×16"),
        (lambda x: x[0, 0], 0, r"image\[None\]"),
        (lambda x: x[:0], 0, "no images"),
        (lambda x: x.index_fill(0, torch.tensor([2]), torch.nan), 0, "Image 2 holds NaN"),
        (lambda x: x * 255, 0, "same scale"),
        (lambda x: x / 255, 0, "same scale"),
        (DataLoader, 0, r"\.dataset"),
    ],
)
def test_bad_questions_get_a_clear_message(maps, images, change, target, message):
    with pytest.raises(ew.InputError, match=message):
        maps.explain(change(images[:4]), target)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minutes": 1}, "Give one"),
        ({"steps": 0}, "above zero"),
        ({"targets": []}, "No targets"),
        ({"seed": -1}, "seed"),
        ({"size": 9}, "Only picture files"),
        ({"context": [1]}, "one row for each"),
    ],
)
def test_bad_settings_get_a_clear_message(net, images, options, message):
    with pytest.raises(ew.InputError, match=message):
        fit(net, images, **options)


def test_a_seed_repeats_exactly_from_any_kind_of_source(net, data):
    images = data[0]
    first = fit(net, images).explain(images[:6], 1).maps
    for source in (images.numpy(), TensorDataset(*data), list(images), [{"image": image} for image in images]):
        assert torch.equal(fit(net, source).explain(images[:6], 1).maps, first)
    assert not torch.equal(fit(net, images, seed=1).explain(images[:6], 1).maps, first)


def test_a_fit_fills_its_minutes(net, images, monkeypatch):
    calls = []
    net.register_forward_hook(lambda *_: calls.append(1))
    monkeypatch.setattr(time, "monotonic", lambda: float(len(calls)))  # Each pass takes a second.
    record = fit(net, images, steps=None, minutes=10).fitted.record
    assert 585 <= len(calls) <= 615
    assert record["steps"] > 200


def test_of_a_thousand_classes_those_held_or_named_are_fitted(net, images):
    wide = zoo.Wrapped(net, lambda scores: F.pad(scores, (500, 497), value=-9))
    assert fit(wide, images).targets == (500, 501, 502)
    named = fit(wide, images, targets=[502], steps=50)
    assert named.targets == (502,) and named.explain(images[:9], 502).validity == 1
    with pytest.raises(ew.InputError, match="towards 501"):
        named.explain(images[:9], 501)
    with pytest.raises(ew.InputError, match="never predicts 7"):
        fit(wide, images, targets=[7])


def test_many_classes_with_few_images_each_can_be_fitted():
    images = torch.rand(150, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    maps = fit(zoo.Wrapped(torch.nn.Flatten(), lambda pixels: 30 * pixels), images)
    assert len(maps.targets) > 40 and len(maps.explain(images[:2], "all")) == 2 * len(maps.targets)


@pytest.mark.parametrize("passed", [lambda age: age, lambda age: {"age": age.numpy()}])
def test_context_stays_with_its_image(net, images, passed, tmp_path):
    aged, age = zoo.WithAge(net), (torch.arange(96) % 2).float()
    fit(aged, images, context=passed(age), steps=60).save(tmp_path / "aged.maps")
    maps = ew.load(tmp_path / "aged.maps", aged)
    answer = maps.explain(images[:12:3], 2, context=passed(age[:12:3]))
    assert answer.status == ["not_found", "found", "not_found", "found"]
    ew.report(answer, tmp_path / "aged.html")
    with pytest.raises(ew.InputError, match="Pass context="):
        maps.explain(images[:2], 2, context={"years": age[:2]})
    fit(aged, images, context=passed(age), checkpoint=tmp_path / "fit")
    with pytest.raises(ew.InputError, match="differs in: context"):
        fit(aged, images, context=passed(1 - age), checkpoint=tmp_path / "fit")


def test_the_survey_shows_counts_and_accuracy_before_the_fit(net, data, capsys):
    fit(net, TensorDataset(data[0], data[1].clamp(max=1)), progress=True)
    said = capsys.readouterr().err
    assert "3 logits" in said and said.count(" 32  ") == 3 and "66.7%" in said


def test_evaluation_agrees_with_the_answers_that_it_saw(maps, images):
    unseen, answers = zoo.blobs(30, seed=2)[0], []
    figures = ew.evaluate(maps, unseen, reference=images, watch=answers.append)
    (answer,) = answers
    nearest = [(images[t::3] - image).abs().flatten(1).mean(1).min() for image, t in zip(unseen, answer.target)]
    assert (answer.target != answer.predicted_before).all()
    assert figures["validity"] == answer.validity == figures["judge_agrees"] == figures["judge_on_real"] == 1
    assert figures["l1_ratio"] == pytest.approx(float(answer.maps.abs().mean() / np.mean(nearest)), rel=1e-4)
    assert 0 < figures["own_class_l1"] < figures["l1"] / 4  # An answer would show none at all.
    assert sum(entry["images"] for entry in json.loads(json.dumps(figures))["by_target"]) == 30
