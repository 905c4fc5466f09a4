"""Distractors, bad rows, composites, matching, and what the explainer remembers."""

import shutil

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import TensorDataset

import elsewise as ew
import zoo
from elsewise.swaps import asking
from elsewise.swaps.matching import likeness
from swap_zoo import Oracle, made

NAMES = ["top", "middle", "bottom"]


def places(answer):
    return [[(edit.cell, edit.source) for edit in edits] for edits in answer.edits]


def test_every_way_of_giving_distractors(net, images):
    swap, queries = ew.FeatureSwap(net), images[[0, 3]]
    paired = swap.explain(queries, images[[1, 1]])
    assert [{edit.distractor for edit in edits} for edits in paired.edits] == [{0}, {1}]
    for same in (images[[1]], images[[1, 1]].numpy(), TensorDataset(images[[1, 1]]), list(images[[1, 1]])):
        assert places(swap.explain(queries, same)) == places(paired)
    several = swap.explain(queries, [images[[0, 1, 4]], images[[2]]])
    assert several.target.tolist() == [1, 2]
    assert several.edits[0] == swap.explain(queries[:1], images[[0, 1, 4]]).edits[0]
    assert several.edits[0] == swap.explain(queries[:1], [list(images[[0, 1, 4]])]).edits[0]


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (lambda x: x[:3], {}, "3 distractors for 2 images.*choose="),
        (lambda x: [x[:2]] * 3, {}, "3 sets of distractors"),
        (lambda x: x[:2, :, :8], {}, "distractors are 1×8×16"),
        (lambda x: (x[:2] * 255).byte(), {}, "one scale"),
        (lambda x: x, {"choose": 0}, "choose is 0"),
        (lambda x: x[:2], {"target": 7}, "no class 7"),
        (lambda x: None, {}, "Cannot read images"),
    ],
)
def test_bad_questions(net, images, given, options, message):
    with pytest.raises(ew.InputError, match=message):
        ew.FeatureSwap(net).explain(images[:2], given(images), **options)


@pytest.mark.parametrize(
    "options",
    [{"search": "best"}, {"max_edits": 0}, {"seconds": 0}, {"match": True}, {"search": "fewest", "match": abs}],
)
def test_bad_settings(net, options):
    with pytest.raises(ew.InputError):
        ew.FeatureSwap(net, **options)


def test_a_pool_gives_the_images_of_the_target_that_lead_by_most(net, images):
    answer, logits = ew.FeatureSwap(net).explain(images[:3], images, 1, choose=2), net.eval()(images)
    assert answer.status[1] == "already"
    for row in (0, 2):
        lead = (logits[:, 1] - logits[:, row]).masked_fill(logits.argmax(1) != 1, -torch.inf)
        assert set() < set(answer.distractors[row]) <= set(lead.topk(2).indices.tolist())
        assert all(torch.equal(each.image, images[place]) for place, each in answer.distractors[row].items())
    unasked = ew.FeatureSwap(net).explain(images[:3], images, choose=2)
    assert torch.equal(unasked.target, logits[:3].topk(2).indices[:, 1])
    with pytest.warns(UserWarning, match="calls none of the 32 distractors 1, but 0"):
        assert ew.FeatureSwap(net).explain(images[:1], images[::3], 1, choose=2).status == ["not_found"]


def test_a_folder_with_a_broken_file(net, images, project, tmp_path):
    pool = shutil.copytree(project / "photos", tmp_path / "pool")
    (pool / "middle" / "broken.png").write_bytes(b"no picture")
    with pytest.warns(UserWarning, match=r"Left out of the distractors: 1\..*broken.png"):
        answer = ew.FeatureSwap(ew.Classifier(net, classes=NAMES)).explain(images[:1], pool, "middle")
    assert answer.edits[0] and all(each.name.startswith("middle/") for each in answer.distractors[0].values())


def test_one_bad_pair_costs_only_itself(net, images):
    def guarded(batch):
        assert batch.max() < 5, "out of range"
        return batch

    queries, distractors = images[[0, 0, 0, 0, 0]], images[[1, 1, 0, 1, 1]]
    queries[0, 0, 0, 0], distractors[1, 0, 0, 0], queries[3, 0, 0, 0] = torch.nan, torch.inf, 9
    with pytest.warns(UserWarning, match="3 of 5 images were not searched"):
        answer = ew.FeatureSwap(zoo.Wrapped(net, before=guarded)).explain(queries, distractors)
    assert answer.status[:4] == ["not_found", "not_found", "already", "not_found"]
    assert all(word in note for word, note in zip(["NaN", "distractor", "own class", "out of range"], answer.notes))
    assert places(answer) == [[]] * 4 + places(ew.FeatureSwap(net).explain(images[:1], images[1:2]))
    assert answer._repr_png_().startswith(b"\x89PNG") and "3 not_found" in repr(answer)


@pytest.mark.parametrize("name", ["flattened", "flattened MLP", "mean and max", "deviation", "median"])
def test_a_batch_takes_few_passes_and_changes_no_edit(name):
    (net, images), calls = made(name, 40), []
    net.register_forward_hook(lambda *_: calls.append(1))
    swap, sets = ew.FeatureSwap(net), [images[20 + row : 21 + row + row % 2] for row in range(18)]
    alone = [swap.explain(images[[row]], [each]) for row, each in enumerate(sets)]
    passes = len(calls)
    together = swap.explain(images[:18], sets)
    assert len(calls) - passes < 24 and any(together.edits)
    for field in ("edits", "status", "notes"):
        assert getattr(together, field) == [getattr(each, field)[0] for each in alone]
    for field in ("composites", "probability_before", "probability_after", "picture_probability"):
        torch.testing.assert_close(getattr(together, field), torch.cat([getattr(each, field) for each in alone]))


@pytest.mark.parametrize("before", [lambda x: 6 * x / x.abs().max(), lambda x: x / 2 if x.max() > 4 else x])
def test_a_network_that_looks_at_its_whole_batch_gets_one_image_at_a_time(before):
    net, images = made("flattened")
    images[:2] /= images[:2].abs().amax((1, 2, 3), keepdim=True)
    prepared = torch.cat([before(image[None]) for image in images])
    answer = ew.FeatureSwap(zoo.Wrapped(net, before=before)).explain(images[:6], images[6:])
    plain = ew.FeatureSwap(net).explain(prepared[:6], prepared[6:])
    assert any(answer.edits) and answer.edits == plain.edits and answer.setup.aligned


def test_the_composite_is_the_pasted_picture_and_is_judged_apart():
    net, images = made("pooled", 40)
    answer = ew.FeatureSwap(net).explain(images[:20], images[20:])
    expected = images[:20].clone()
    for row, edits in enumerate(answer.edits):
        for (y, x), (v, u) in ((edit.cell, edit.source) for edit in edits):
            expected[row, :, 4 * y : 4 * y + 4, 4 * x : 4 * x + 4] = images[20 + row, :, 4 * v :, 4 * u :][:, :4, :4]
    assert torch.equal(answer.composites, expected)
    edited = torch.tensor([bool(edits) for edits in answer.edits])
    assert torch.equal(answer.picture_flips, edited & (net(expected).argmax(1) == answer.target))
    assert 0 < answer.picture_flips.sum() < edited.sum()
    torch.testing.assert_close(answer.picture_probability, net(expected).softmax(1)[range(20), answer.target])


def test_context_is_held_fixed(net, images):
    ages = torch.tensor([1.0, 0.0])
    answer = ew.FeatureSwap(zoo.WithAge(net)).explain(images[[0, 0]], images[[2, 2]], 2, context=ages)
    assert places(answer)[0] == places(ew.FeatureSwap(net).explain(images[:1], images[2:3]))[0]
    assert answer.status[1] == "infeasible" and not answer.setup.bypassed


@pytest.mark.parametrize("squash", [lambda x: x, torch.sigmoid])
def test_one_label_keeps_its_threshold(squash):
    net, images = made("pooled", 30)
    classifier = ew.Classifier(zoo.Wrapped(net, squash), label=2, threshold=0.7)
    answer = ew.FeatureSwap(classifier, "fewest").explain(images[:8], images[8:], "present", choose=1)
    assert "optimal" in answer.status
    torch.testing.assert_close(answer.probability_before, net(images[:8])[:, 2].sigmoid())
    for edits in filter(None, answer.edits):
        assert edits[-1].probability > 0.7 and all(edit.probability <= 0.7 for edit in edits[:-1])


def test_distractors_are_remembered_until_the_network_changes():
    (net, images), calls = made("pooled"), []
    net.register_forward_hook(lambda *_: calls.append(1))
    swap = ew.FeatureSwap(net)
    first = swap.explain(images[:1], images[1:], 1 + int(net(images[:1]).argmax()) % 3)
    calls.clear()
    assert swap.explain(images[:1], images[1:].clone(), first.target).edits == first.edits and len(calls) == 4
    net.second.weight.data.mul_(1.2)
    assert swap.explain(images[:6], images[6:]).edits == ew.FeatureSwap(net).explain(images[:6], images[6:]).edits


def test_too_many_pairs_are_refused(net, images, monkeypatch):
    monkeypatch.setattr(asking, "MOST_SWAP_PAIRS", 200)
    with pytest.warns(UserWarning, match="Give up to 2"):
        ew.FeatureSwap(net).explain(images[:1], images[1:9])
    assert ew.FeatureSwap(net).explain(images[:1], images[1:9], choose=5).edits[0]


def test_likeness_finds_a_part_that_has_moved():
    patches = torch.eye(36).view(36, 6, 6)
    alike = likeness(patches, [patches, patches.roll(2, 2)], (3, 3))
    assert alike[:, :9].argmax(1).tolist() == list(range(9))
    assert alike[:, 9:].argmax(1).tolist() == [1, 2, 0, 4, 5, 3, 7, 8, 6]


@pytest.mark.parametrize("name", ["pooled", "pooled MLP"])
def test_matching_joins_like_parts_for_at_most_one_more_edit(name):
    def by_place(batch):
        return torch.eye(12).view(1, 12, 3, 4)

    net, images = made(name, 20)
    plain, matched = (ew.FeatureSwap(net, match=m).explain(images[:10], images[10:]) for m in (None, by_place))
    same = [sum(e.cell == e.source for edits in answer.edits for e in edits) for answer in (plain, matched)]
    assert same[1] > 3 * same[0] and matched.setup.match == "by_place"
    for row in (row for row, edits in enumerate(plain.edits) if edits):
        oracle = Oracle(net, images[row], images[[10 + row]])
        assert len(matched.edits[row]) <= len(plain.edits[row]) + 1
        assert oracle.logits([oracle.pairs(matched.edits[row], row)]).argmax() == matched.target[row]


def test_matching_with_a_named_model(net, images, tmp_path):
    import transformers

    config = transformers.Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, patch_size=56)
    transformers.Dinov2Model(config).save_pretrained(tmp_path / "tiny")
    assert ew.FeatureSwap(net, match=str(tmp_path / "tiny")).explain(images[:1], images[1:2]).edits[0]
    volumes, scans = made("volume")
    with pytest.raises(ew.InputError, match="pictures only"):
        ew.FeatureSwap(volumes, match=str(tmp_path / "tiny")).explain(scans[:1], scans[1:2])
    with pytest.raises(ew.InputError, match="cannot be loaded"):
        ew.FeatureSwap(net, match=str(tmp_path))
    with pytest.raises(ew.InputError, match="grid of 2 to"):
        ew.FeatureSwap(net, match=lambda batch: batch.flatten(1)).explain(images[:1], images[1:2])


def test_swaps_recur_wherever_they_lie():
    """Channel 0 marks the image's class and channel 1 the target; in the last pair, channel 2 does instead."""
    net = nn.Sequential(nn.AvgPool2d(1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2, bias=False))
    net[3].weight.data = torch.tensor([[1.0, 0, 0], [0, 1, 1]])
    spots = F.one_hot(torch.tensor([[0, 3, 4, 8], [5, 1, 7, 2]]), 9).view(2, 4, 1, 3, 3)
    images, distractors = spots * torch.eye(3)[torch.tensor([[0, 0, 0, 0], [1, 1, 1, 2]])][..., None, None]
    (group,) = ew.FeatureSwap(net).explain(images, distractors).recurring()
    assert (group.predicted, group.target, sorted(group.edits), group.among) == (0, 1, [(0, 0), (1, 0), (2, 0)], 4)
