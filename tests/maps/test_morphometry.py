import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import elsewise as ew
from elsewise.core.classes import Classes
from elsewise.maps.morphometry.fields import chained, inverse, moved
from elsewise.maps.morphometry.registration import Registrar
from elsewise.maps.morphometry.shrinkage import Shrinker
from elsewise.maps.pool import make_pool
from elsewise.maps.recipes import PAPER, PAPER_ADNI, suited
from elsewise.metrics.correlation import ncc
from elsewise.nets.inputs import ArrayImages
from elsewise.nets.survey import Survey
from phantoms import PLACES, SHAPE, DarkestSpot, Staging, ball, head, heads

NEW = range(1000, 1008)
CENTRE, LEFT, RIGHT = (ball(PLACES, (x, 0, 0), radius) for x, radius in ((0, 0.42), (-0.5, 0.25), (0.5, 0.25)))


def fitted(net, scans, **options):
    return ew.CounterfactualMaps(net).fit(scans, steps=1, progress=False, **options)


def staging(weight, kind=Staging, **stages):
    ((sign, levels),) = stages.items()
    return kind(weight, [heads(range(500, 508), **{sign: level}) for level in levels])


def likeness(answer, before, after):
    return ncc(answer.maps, heads(NEW, noise=0, **after) - heads(NEW, noise=0, **before))


@pytest.fixture(scope="module")
def staged():
    scans = heads(range(60), hollow=lambda subject: subject % 3)
    return fitted(staging(CENTRE, hollow=(0, 1, 2)), scans), scans


@pytest.mark.parametrize("seed", range(3))
def test_a_field_and_its_inverse_cancel(seed):
    coarse = 0.03 * torch.randn(1, 3, 3, 3, 3, generator=torch.Generator().manual_seed(seed))
    field = torch.nn.functional.interpolate(coarse, (12, 14, 11), mode="trilinear")
    assert chained(inverse(field), field).abs().max() < 0.02 * field.abs().max()


@pytest.mark.parametrize("axis", range(3))
def test_moving_a_wave_shifts_it_along_that_axis_and_keeps_its_height(axis):
    along = (PLACES[axis] + 1) / 2 * (SHAPE[axis] - 1)
    field = torch.zeros(1, 3, 2, 2, 2)
    assert torch.equal(moved(along.sin()[None, None], field), along.sin()[None, None])
    field[:, axis] = 0.5 / SHAPE[axis]
    wrong = moved(along.sin()[None, None], field)[0, 0] - (along + 0.5).sin()
    assert wrong[4:-4, 4:-4, 4:-4].abs().max() < 0.04  # Linear interpolation is off by 0.12.


def test_registration_finds_a_shift_and_a_brightness_in_spite_of_a_lesion():
    registrar = Registrar(head(0, warp=0, noise=0)[None], torch.zeros(1, 1, 1, 1, 1))
    pose = registrar(1.7 * head(0, warp=0, lesion=1)[None].roll(1, 3))
    shift = pose.field[0, :, 3:-3, 3:-3, 3:-3].mean((1, 2, 3)) * torch.tensor(SHAPE)
    assert shift.tolist() == pytest.approx([0, 1, 0], abs=0.1)
    assert float(pose.level) == pytest.approx(1.7, rel=0.03)


def test_shrinking_keeps_a_plain_pattern_and_drops_the_noise():
    noise = torch.randn(64, 1, *SHAPE, generator=torch.Generator().manual_seed(0))
    weights = torch.full((1, 64), 1 / 64)
    shrinker, signal = Shrinker(noise, (1.0, 2.5), 2), 2 * LEFT
    assert shrinker(noise.mean(0, True), weights).norm() < 0.1 * noise.mean(0).norm()
    assert (shrinker(noise.mean(0, True) + signal, weights) - signal).norm() < 0.35 * noise.mean(0).norm()


@pytest.mark.parametrize(("start", "end"), [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)])
def test_every_stage_leads_to_every_other_by_the_true_change(staged, start, end):
    answer = staged[0].explain(heads(NEW, hollow=start), end)
    right = answer.predicted_before == start
    assert answer.validity == 1 and right.sum() >= 5
    assert likeness(answer, {"hollow": start}, {"hollow": end})[right].mean() > 0.9
    assert staged[0].fitted.record["steps"] == 0


def test_a_path_between_stages_moves_evenly(staged):
    path = staged[0].interpolate(heads(NEW[:1], hollow=2), 0, through=[1], steps=3)
    assert (path.counterfactuals * CENTRE).flatten(1).sum(1).diff().min() > 0


def test_an_edit_that_stops_short_or_overshoots_is_rescaled(staged):
    maps = staged[0]
    answer = maps.explain(heads(NEW[:2], hollow=lambda subject: 2.7 - subject % 2 * 1.1, warp=0), [0, 1])
    assert answer.status == [ew.Status.FOUND] * 2


def test_a_checked_map_takes_at_most_eight_passes(staged):
    maps, passes = staged[0], []
    with maps.classifier.net.register_forward_hook(lambda _net, given, _scores: passes.append(len(given[0]))):
        assert maps.explain(heads(NEW, hollow=2), 0).validity == 1
    assert sum(passes) <= 8 * len(NEW)


def test_a_saved_measurement_answers_alike_and_holds_no_scan(staged, tmp_path):
    maps, scans = staged
    maps.save(tmp_path / "saved")
    new, again = heads(NEW, hollow=2), ew.load(tmp_path / "saved", maps.classifier.net)
    assert torch.equal(again.explain(new, 0).maps, maps.explain(new, 0).maps)
    assert torch.allclose(again.explain(new[3:4], 0).maps, maps.explain(new, 0).maps[3:4], atol=1e-5)
    stored = load_file(tmp_path / "saved" / "generator.safetensors").values()
    volumes = torch.cat([values.reshape(-1, 1, *SHAPE) for values in stored if values.shape[-3:] == SHAPE])
    own = scans - scans.mean(0)
    assert max(ncc(own, (volume - scans.mean(0)).expand_as(own)).max() for volume in volumes) < 0.7


def test_refits_differ_about_as_much_as_other_cohorts_do(staged):
    (maps, scans), new = staged, heads(NEW[:2], hollow=2, warp=0)
    others = [fitted(maps.classifier, heads(range(n, n + 60), hollow=lambda s: s % 3)) for n in (120, 180)]
    spreads = [
        torch.stack([each.explain(new, 0).maps for each in fits]).std(0).norm()
        for fits in (maps.refits(scans, 5, progress=False), [maps, *others])
    ]
    assert 0.5 < spreads[0] / spreads[1] < 2.5
    with pytest.raises(ew.InputError, match="not the 60"):
        maps.refits(scans[:30])


def test_each_subjects_own_lesion_is_healed_whatever_the_scanners_gain():
    class Even(DarkestSpot):
        def score(self, scans):
            return super().score(scans * head(0, warp=0).mean() / scans.mean((1, 2, 3, 4), keepdim=True))

    gains = torch.linspace(0.6, 1.4, 60).view(-1, 1, 1, 1, 1)
    net = staging(ball(PLACES, (0, 0, 0), 0.62) * (1 - ball(PLACES, (0, 0, 0), 0.3)), Even, lesion=(0, 1))
    maps = fitted(net, gains * heads(range(60), lesion=lambda subject: subject % 2))
    answer = maps.explain(heads(NEW, lesion=1), 0)
    assert answer.validity == 1 and likeness(answer, {"lesion": 1}, {}).mean() > 0.93


def test_a_lesion_that_all_classes_have_is_left_alone():
    scans = heads(range(60), hollow=lambda subject: 2 * (subject % 2), lesion=1)
    answer = fitted(staging(CENTRE, hollow=(0, 2)), scans).explain(heads(NEW, hollow=2, lesion=1), 0)
    lesions = (heads(NEW, noise=0) - heads(NEW, noise=0, lesion=1)) * (1 - CENTRE)
    # Healing would give one. A little comes of the lesion moving with the tissue around it.
    assert (answer.maps * lesions).sum().abs() < 0.25 * lesions.square().sum()


def test_one_sided_disease_goes_from_its_own_side_and_comes_to_one_side():
    sides = {"left": lambda subject: subject % 4 == 1, "right": lambda subject: subject % 4 == 3}
    maps = fitted(staging(LEFT + RIGHT, left=(0, 1)), heads(range(80), **sides))
    for side in sides:
        assert likeness(maps.explain(heads(NEW, **{side: 1}), 0), {side: 1}, {}).median() > 0.85
    struck = maps.explain(heads(NEW), 1)
    assert torch.stack([likeness(struck, {}, {side: 1}) for side in sides]).amax(0).median() > 0.85


@pytest.mark.parametrize("warp", [0, 0.03])
def test_a_change_keeps_its_true_size_and_its_decisive_part_is_what_the_classifier_reads(warp):
    ill = {"left": lambda subject: subject % 2, "right": lambda subject: subject % 2}
    scans, age = heads(range(60), warp=warp, **ill), torch.zeros(60, 1)
    maps = fitted(staging(LEFT, left=(0, 1)), scans, context=age)
    answer = maps.explain(heads(NEW, warp=warp, left=1, right=1), 0, context=age[: len(NEW)])
    true = heads(NEW, warp=warp, noise=0) - heads(NEW, warp=warp, noise=0, left=1, right=1)
    for side in (LEFT, RIGHT):
        assert (answer.maps * side).sum() / (true * side).sum() == pytest.approx(1, abs=0.15)
    part = maps.decisive(answer).maps.abs()
    assert part[:, :, : SHAPE[0] // 2].sum() > 0.95 * part.sum()


@pytest.mark.parametrize("scattered", [True, False])
def test_volumes_that_are_not_aligned_are_trained_on_and_so_are_any_on_request(scattered):
    scans = heads(range(24), hollow=lambda subject: 2 * (subject % 2))
    recipe = ew.RECIPES["fast"] if scattered else ew.RECIPES["fast"].without("morphometry")
    if scattered:
        scans = torch.stack([scan.roll((3 * row, 7 * row), (1, 2)) for row, scan in enumerate(scans)])
    maps = ew.CounterfactualMaps(Staging(CENTRE, [scans[:1], scans[1:2]]), recipe).fit(scans, steps=2, progress=False)
    assert (maps.fitted.record["steps"], maps.fitted.record["measured"]) == (2, None)
    assert len(maps.refits(scans, 1, progress=False)) == 1


def test_no_subject_is_both_fitted_on_and_held_out():
    images = ArrayImages(torch.zeros(120, 1, 4, 4))
    images.subjects = [f"subject {row // 3}" for row in range(120)]
    rows = np.random.default_rng(0).permutation(120)
    pool = make_pool(images, None, Survey(rows, rows % 3, None), Classes(("a", "b", "c")), None, 12)
    assert len(pool.held_out) > 3 and not set(pool.held_out // 3) & set(np.concatenate(pool.members) // 3)


def test_the_paper_recipe_takes_the_papers_settings_for_scans():
    assert suited(PAPER, (1, 48, 56, 48)) == PAPER_ADNI
    assert suited(PAPER.without("cycle", "target"), (1, 48, 56, 48)) == PAPER_ADNI.without("cycle", "target")
    assert suited(PAPER, (1, 48, 56)) == PAPER
