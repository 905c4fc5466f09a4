import math
import os
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

import elsewise as ew
import zoo
from elsewise.maps import learners, losses
from elsewise.maps.blueprint import Blueprint
from elsewise.maps.resampling import pixel_shuffle, resize
from elsewise.maps.selection import Examiner, Marks
from elsewise.nets.taps import Tap


def fit(net, images, recipe="fast", **options):
    return ew.CounterfactualMaps(net, recipe, "cpu").fit(images, **{"steps": 20, "progress": False} | options)


def weights(maps):
    return torch.cat([value.flatten().float() for value in maps.fitted.generator.state_dict().values()])


def signalling(monkeypatch, number, after):
    """Send a signal during one step of training. Return the steps that are taken."""
    steps, learn = [], learners.Learners.learn

    def learning(self, batch, step, done, rate):
        steps.append(step)
        if len(steps) == after:
            os.kill(os.getpid(), number)
        learn(self, batch, step, done, rate)

    monkeypatch.setattr(learners.Learners, "learn", learning)
    return steps


@pytest.mark.parametrize("recipe", ["fast", replace(ew.RECIPES["paper"], batch=4)], ids=["fast", "paper"])
@pytest.mark.parametrize(("number", "stop"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
def test_a_stopped_fit_resumes_to_the_very_same_weights(net, images, recipe, number, stop, tmp_path, monkeypatch):
    whole, handler = fit(net, images, recipe), signal.getsignal(number)
    steps = signalling(monkeypatch, number, after=11)
    with pytest.raises(stop):
        fit(net, images, recipe, checkpoint=tmp_path / "fit")
    assert signal.getsignal(number) == handler
    assert torch.equal(weights(fit(net, images, recipe, checkpoint=tmp_path / "fit")), weights(whole))
    assert steps == list(range(20))


def test_in_a_notebook_calling_fit_again_resumes(net, images, capsys, monkeypatch):
    maps = ew.CounterfactualMaps(net)
    signalling(monkeypatch, signal.SIGINT, after=8)
    with pytest.raises(KeyboardInterrupt):
        maps.fit(images, steps=20)
    maps.fit(images, steps=20)
    assert "Resuming from step" in capsys.readouterr().err


def test_another_fits_checkpoint_and_other_files_are_left_alone(net, images, tmp_path):
    fit(net, images, steps=2, checkpoint=tmp_path / "fit")
    (tmp_path / "notes").write_text("mine")
    kept = (tmp_path / "fit").read_bytes()
    with pytest.raises(ew.InputError, match="differs in: images, seed"):
        fit(net, images[1:], steps=2, seed=1, checkpoint=tmp_path / "fit")
    with pytest.raises(ew.InputError, match="not a whole checkpoint"):
        fit(net, images, checkpoint=tmp_path / "notes")
    assert (tmp_path / "fit").read_bytes() == kept and (tmp_path / "notes").read_text() == "mine"


def test_a_fit_that_collapses_keeps_its_earlier_generator(net, images, monkeypatch):
    learn = learners.Learners.learn

    def collapsing(self, batch, step, done, rate):
        learn(self, batch, step, done, rate)
        if step > 60:
            for weight in self.average.parameters():
                weight.fill_(math.nan)

    monkeypatch.setattr(learners.Learners, "learn", collapsing)
    maps = fit(net, zoo.blobs(600)[0], steps=80)
    assert maps.fitted.record["held_out"]["step"] <= 61 and maps.explain(images[:9], 0).validity == 1


def test_noise_loses_to_a_real_change_although_both_are_valid(net, monkeypatch):
    marks, mark = {}, Examiner.mark
    bands = zoo.blobs(300)[0].view(100, 3, 1, 16, 16).mean(0)

    def marking(self, editor, step):
        def real(images, taps, target, own):
            return images + torch.einsum("nk,kchw->nchw", target - own, bands)

        def noise(images, taps, target, own):
            return images + 0.05 * torch.randn_like(images)

        marks.update({g.__name__: mark(self, replace(editor, generator=g), step) for g in (real, noise)})
        return marks["noise"]

    monkeypatch.setattr(Examiner, "mark", marking)
    record = fit(net, zoo.blobs(600)[0], steps=1).fitted.record
    assert marks["real"].unrealism < 0.1 and marks["noise"].unrealism > 0.9
    assert not Marks(**vars(marks["noise"]) | {"validity": 1.0}).displaces(marks["real"])
    assert any("may be noise" in doubt for doubt in record["doubts"])


@pytest.mark.parametrize("name", ["paper", "paper-shapes", "paper-adni"])
def test_the_losses_are_equations_4_to_9(net, images, name, monkeypatch):
    recipe, checked = replace(ew.RECIPES[name], batch=6), []
    monkeypatch.setattr(learners, "has_fast_bf16", lambda device: False)
    monkeypatch.setattr("elsewise.nets.network.has_fast_bf16", lambda device: False)

    def checking(attempt):
        x, y, w = attempt.batch.images, attempt.batch.target, recipe.weights
        generator, critic = attempt.editor.generator, attempt.critic.eval()

        def map_of(x, y):
            return generator(x, [net.first(x), net.second(net.first(x))], y, None) - x

        m = map_of(x, y)
        expected = (
            w.l1 * m.abs().mean()
            + w.l2 * m.square().mean().sqrt()
            + w.adversarial * (critic(x + m, y) - 1).square().mean() / 2
            + w.cycle * (x + m + map_of(x + m, net(x).softmax(1)) - x).abs().mean()
            + w.classification * F.cross_entropy(net(x + m), y * (1 - recipe.label_smoothing))
        )
        for_critic = w.critic * ((critic(x, y) - 1).square().mean() + critic(x + m, y).square().mean()) / 2
        torch.testing.assert_close(losses.generator_loss(attempt), expected, rtol=1e-3, atol=0)
        torch.testing.assert_close(
            losses.opponents_loss(attempt, attempt.counterfactuals.detach()), for_critic, rtol=1e-3, atol=0
        )
        checked.append(True)
        return losses.generator_loss(attempt)

    monkeypatch.setattr(learners, "generator_loss", checking)
    fit(ew.Classifier(net, layers=["first", "second"]), images, recipe, steps=1)
    assert checked


def test_the_size_term_gives_way_until_the_maps_are_valid(net, images):
    fast = ew.RECIPES["fast"]
    heavy = replace(fast, weights=replace(fast.weights, l1=25 * fast.weights.l1))
    eased, fixed = (fit(net, images, replace(heavy, eases_size=eases), steps=200) for eases in (True, False))
    assert eased.explain(images, 1).validity > 0.9 > fixed.explain(images, 1).validity


def test_on_the_papers_encoder_the_decoder_is_table_s12():
    taps = tuple(Tap("", 0, width, (side, side)) for width, side in [(32, 14), (64, 7), (128, 4), (256, 2)])
    generator = ew.RECIPES["paper"].generator.build(Blueprint((1, 28, 28), taps, 10))
    kernels = sorted(tuple(weight.shape[:3]) for weight in generator.parameters() if weight.ndim == 4)
    levels = [[(w, 2 * w, 3), (w, w + 10, 3), (w, 2 * w, 3)] for w in (32, 64, 128)]
    assert kernels == sorted([(32, 1, 4), *(kernel for level in levels for kernel in level)])


@pytest.mark.parametrize("term", ["l1", "l2", "critic", "adversarial", "cycle", "classification", "target"])
def test_each_of_the_papers_terms_can_be_switched_off(net, images, term):
    recipe = replace(ew.RECIPES["paper-adni"], critic=ew.RECIPES["paper-shapes"].critic)
    assert not torch.equal(
        weights(fit(net, images, recipe.without(term), steps=3)), weights(fit(net, images, recipe, steps=3))
    )


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 9)), min_size=2, max_size=3))
def test_enlarging_is_torchs_interpolation(sides):
    batch = torch.rand(2, 3, *[side for side, _ in sides], generator=torch.Generator().manual_seed(0))
    size = [side + more for side, more in sides]
    expected = F.interpolate(batch, size, mode="bilinear" if len(size) == 2 else "trilinear")
    torch.testing.assert_close(resize(batch, size), expected)


def test_the_pixel_shuffle_is_torchs():
    batch = torch.from_numpy(np.arange(2 * 8 * 3 * 4.0).reshape(2, 8, 3, 4))
    assert torch.equal(pixel_shuffle(batch, (5, 8)), F.pixel_shuffle(batch, 2)[:, :, :5])
