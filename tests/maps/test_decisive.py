from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.optimize import linprog
from torch import nn

import elsewise as ew
import zoo
from elsewise.maps.decisive import _knapsack, _mask


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.floats(0.01, 0.99))
def test_the_knapsack_is_the_linear_programs_optimum(seed, share):
    random = torch.Generator().manual_seed(seed)
    worth, cost = torch.randn(1, 20, generator=random), torch.rand(1, 20, generator=random)
    wanted = share * worth.clamp(min=0).sum(1)
    chosen, best = (
        _knapsack(worth, cost, wanted),
        linprog(cost[0].numpy(), -worth.numpy(), -wanted.numpy(), bounds=(0, 1)),
    )
    assert float((chosen * cost).sum()) == pytest.approx(best.fun, abs=1e-4)
    assert float((chosen * worth).sum()) == pytest.approx(float(wanted), abs=1e-4)


def test_masks_grow_from_nothing_to_the_whole_map():
    need, levels = torch.rand(1, 1, 4, 5).expand(33, -1, -1, -1), torch.linspace(0, 1, 33).view(-1, 1, 1, 1)
    masks = _mask(need, levels, (8, 9))
    assert masks[0].max() == 0 and masks[-1].min() == pytest.approx(1) and masks.diff(dim=0).min() > -1e-6


class Reads(nn.Module):
    """Says whether one region is bright. In the data, two regions are bright together."""

    def __init__(self, region):
        super().__init__()
        self.register_buffer("weights", region / region.sum())

    def forward(self, x):
        return 30 * ((x * self.weights).flatten(1).sum(1, keepdim=True) - 0.5)


def planted(size):
    """Return images, and the masks of a small mark and a large body."""
    mark, body = torch.zeros(2, 1, *size)
    mark[(0, *[slice(2, 6)] * len(size))], body[0, size[0] // 2 + 1 : -1] = 1, 1
    images = 0.2 * torch.rand(64, 1, *size, generator=torch.Generator().manual_seed(0))
    images[1::2] += 0.8 * (mark + body)
    return (255 * images).round() / 255, mark, body


def with_true_maps(reads, size=(20, 20)):
    """Return an explainer whose generator changes both regions, as the data does."""
    images, mark, body = planted(size)
    maps = ew.CounterfactualMaps(Reads({"mark": mark, "body": body}[reads])).fit(images, steps=1, progress=False)

    def drawn(x, taps, target, own):
        return x + 0.8 * (mark + body).to(x) * (target - own)[:, 1].view(-1, *[1] * (x.ndim - 1))

    maps.fitted.generator.forward = drawn
    return maps, images, mark, body


def share(change, region):
    return (change.abs() * region).flatten(1).sum(1) / change.abs().flatten(1).sum(1)


@pytest.mark.parametrize("size", [(20, 20), (21, 27), (16, 12, 14)])
@pytest.mark.parametrize("reads", ["mark", "body"])
def test_the_decisive_part_is_what_the_classifier_reads(reads, size):
    maps, images, mark, body = with_true_maps(reads, size)
    target = 1 - torch.arange(8) % 2
    answer = maps.explain(images[:8], target)
    kept = answer.maps.clone()
    parts = maps.decisive(answer)
    assert share(answer.maps, mark).max() < 0.1 and torch.equal(answer.maps, kept)
    assert share(parts.maps, {"mark": mark, "body": body}[reads]).min() > 0.97
    assert set(parts.status) == {"found"}
    assert torch.equal((maps.classifier.net(parts.counterfactuals)[:, 0] > 0).long(), target)
    torch.testing.assert_close(parts.inputs + parts.maps, parts.counterfactuals)
    # It is a part: nowhere larger than the map, and nowhere of the other sign.
    assert (parts.maps.abs() <= kept.abs() + 1e-6).all() and (parts.maps * kept >= 0).all()
    torch.testing.assert_close(parts.counterfactuals * 255, (parts.counterfactuals * 255).round())
    # The mean must move from 0.1 to 0.5, which takes half of the map there, and more to hold under the changes.
    needed = parts.maps.abs().flatten(1).sum(1) / (0.8 * {"mark": mark, "body": body}[reads].sum())
    assert needed.min() > 0.45 and needed.mean() < 0.9


def test_a_fitted_generators_parts_are_confirmed_and_smaller(maps, images):
    answer = maps.explain(images[:6], "all")
    parts, found = maps.decisive(answer), torch.tensor([status == "found" for status in answer.status])
    assert parts.status == answer.status and found.sum() == 12
    assert torch.equal(maps.classifier.net(parts.counterfactuals).argmax(1), answer.target)
    assert parts.maps[found].abs().sum() < 0.9 * answer.maps[found].abs().sum() and not parts.maps[~found].any()
    assert torch.equal(parts[3:5].whole.maps, answer.maps[3:5])
    assert torch.equal(maps.decisive(parts).maps, parts.maps)


def test_within_asks_whether_it_flips_with_the_rest_untouched():
    maps, images, mark, body = with_true_maps("mark")
    dark = images[:8:2]
    whole = maps.explain(dark, 1)
    for ask in (lambda mask: maps.explain(dark, 1, within=mask), lambda mask: maps.decisive(whole, within=mask)):
        free, held = ask(body == 0), ask(mark == 0)
        assert set(free.status) == {"found"} and not (free.maps * body).any()
        assert set(held.status) == {"not_found"} and not (held.maps * mark).any()
        assert ask(torch.stack([mark, body, mark, body])).status == ["found", "not_found"] * 2


def test_a_mask_may_come_in_any_usual_form(tmp_path):
    maps, images, mark, _ = with_true_maps("mark")
    expected, plane = maps.explain(images[:4], 1, within=mark).maps, mark[0].byte().numpy()
    np.save(tmp_path / "mask.npy", plane.astype(bool))
    Image.fromarray(255 * plane).save(tmp_path / "white.png")
    Image.fromarray(plane).save(tmp_path / "ones.png")
    files = [tmp_path / name for name in ("mask.npy", "white.png", "ones.png")]
    for mask in [plane, 255 * plane, plane[..., None], mark.bool()[None], [plane] * 4, mark.expand(4, -1, -1), *files]:
        assert torch.equal(maps.explain(images[:4], 1, within=mask).maps, expected)
    for mask, message in [
        (plane[:9], "9×20"),
        (3 * plane, "labels == 3"),
        (0 * plane, "nothing that may change"),
        ([plane] * 3, "4 images and 3 masks"),
        (mark * torch.nan, "NaN"),
        (tmp_path / "none.png", "does not exist"),
        (3, "cannot be read"),
    ]:
        with pytest.raises(ew.InputError, match=message):
            maps.explain(images[:4], 1, within=mask)


def test_context_and_whole_numbers_go_through(net, images):
    pixels, ages = (255 * images).round().byte().movedim(1, -1), torch.ones(len(images))
    wrapped = zoo.WithAge(zoo.Wrapped(net, before=lambda x: x.reshape(-1, 1, 16, 16) / 255))
    maps = ew.CounterfactualMaps(wrapped).fit(pixels, context=ages, steps=60, progress=False)
    parts = maps.decisive(maps.explain(pixels[:2], 2, context=torch.tensor([1.0, 0.0])))
    assert parts.status == ["found", "not_found"] and parts.counterfactuals.dtype == torch.uint8
    assert wrapped(parts.counterfactuals[:1], ages[:1]).argmax() == 2


def test_another_classifiers_answer_is_refused(maps, images):
    other = with_true_maps("mark")[0]
    with pytest.raises(ew.InputError, match="another classifier"):
        maps.decisive(replace(maps.explain(images[:2], 0), explainer=other))
    with pytest.raises(ew.InputError, match="Call explain"):
        maps.decisive(images)


def test_the_report_shows_both_and_says_where_the_classifier_looks(tmp_path):
    from elsewise.report.tally import Tally

    maps, images, _, _ = with_true_maps("mark")
    answer, tally = maps.explain(images, 1 - torch.arange(64) % 2), Tally(maps)
    tally.add(answer)
    pairs = tally.summary()["decisive"]["pairs"]
    assert [(pair["from"], pair["images"]) for pair in pairs] == [("absent", 32), ("present", 32)]
    assert all(2 <= at < 6 for pair in pairs for at in pair["peak"]) and pairs[0]["half_in"] <= 8 / 400
    page = ew.report(answer[:5], tmp_path / "report.html").read_text()
    assert page.count('data-test="decisive"') == 5 and "does not prove that there is none" in page


def test_the_command_writes_the_parts_and_keeps_to_a_mask(maps, project, tmp_path, cli):
    maps.save(tmp_path / "m")
    edge = np.zeros((16, 16), np.uint8)
    edge[:, :2] = 255
    Image.fromarray(edge).save(tmp_path / "edge.png")
    explain = ["maps", "explain", f"{project}/net.py:build", project / "photos/top", "--to", "bottom"]
    explain += ["--weights", project / "net.safetensors", "--using", tmp_path / "m"]
    summary = cli(*explain, "--outside", tmp_path / "edge.png", "--out", tmp_path / "a")
    row = summary["answers"][0]
    whole, part = (np.load(tmp_path / "a" / entry["map"]) for entry in (row, row["decisive"]))
    assert summary["confined"] and not whole[..., :2].any() and summary["decisive"]["validity"] == 1
    assert row["decisive"]["kept"] == pytest.approx(np.abs(part).sum() / np.abs(whole).sum(), rel=1e-4)
    summary = cli(*explain, "--within", tmp_path / "edge.png", "--no-decisive", "--out", tmp_path / "b")
    assert summary["validity"] == 0 and "decisive" not in summary


def test_each_image_in_a_folder_gets_the_mask_of_its_name(tmp_path):
    maps, images, mark, body = with_true_maps("mark")
    files = {"in/a": images[0], "in/b": images[2], "masks/a": mark, "masks/b": body, "one/a": mark, "blank": 0 * mark}
    for name, image in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray((255 * image[0]).round().byte().numpy()).save(tmp_path / f"{name}.png")
    (tmp_path / "masks.csv").write_text("path\nmasks/b.png\nmasks/a.png\n")
    for masks in ("masks", "masks.csv"):
        assert maps.explain(tmp_path / "in", 1, within=tmp_path / masks).status == ["found", "not_found"]
    parts = maps.decisive(maps.explain(tmp_path / "in", "all"), within=tmp_path / "masks")
    assert parts.status == ["already", "found", "already", "not_found"]
    with pytest.raises(ew.InputError, match="b has no partner"):
        maps.explain(tmp_path / "in", 1, within=tmp_path / "one")
    with pytest.raises(ew.InputError, match="is empty"), maps.sitting(images, None, None, tmp_path / "blank.png", True):
        pass


def test_a_mask_shows_in_the_report_and_spares_rows_that_were_not_found(tmp_path):
    maps, images, mark, body = with_true_maps("mark")
    answer = replace(maps.explain(images[:4:2], 1), status=[ew.Status.FOUND, ew.Status.FRAGILE])
    parts = maps.decisive(answer, within=body)
    assert parts.status == maps.decisive(parts).status == ["not_found", "fragile"]
    assert torch.equal(parts.maps[1], answer.maps[1])
    assert 'Of those parts:\n1 <span class="status not_found">' in ew.report(parts, tmp_path / "a.html").read_text()
    shut = maps.explain(images[:2], 1, within=torch.stack([0 * mark, mark]))
    assert "confined to a mask" in ew.report(shut, tmp_path / "b.html").read_text()
