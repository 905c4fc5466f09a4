import inspect

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from torch import nn

import elsewise as ew
import zoo
from elsewise.metrics.changes import Change, ladders


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(8, 13), min_size=2, max_size=3), st.sampled_from([-2, -1, -0.5, 0.5, 1, 2]), st.data())
def test_shifts_and_blurs_are_scipys(size, pixels, data):
    image, axis = torch.rand(1, 1, *size), data.draw(st.integers(0, len(size) - 1))
    plain = image[0, 0].numpy()
    moved = ndimage.shift(plain, pixels * np.eye(len(size))[axis], order=1, mode="nearest")
    np.testing.assert_allclose(Change("shift", pixels, axis)(image)[0, 0], moved, atol=1e-6)
    blurred, weight = (ndimage.gaussian_filter(a, 1.0, mode="constant") for a in (plain, np.ones_like(plain)))
    np.testing.assert_allclose(Change("blur", 1.0)(image)[0, 0], blurred / weight, atol=1e-5)


def test_a_change_does_not_depend_on_the_batch_and_keeps_the_range():
    images = torch.rand(5, 3, 9, 12)
    for change in (change for ladder in ladders((9, 12)) for change in ladder):
        changed = change(images)
        torch.testing.assert_close(changed[3:4], change(images[3:4]))
        assert changed.min() >= 0 and changed.max() <= 1 + 1e-6 and not torch.equal(changed, images)


class Gullible(nn.Module):
    """Reads which half is brighter, but a faint checkerboard that no real image has outvotes that."""

    def forward(self, x):
        checker = (torch.arange(16)[:, None] + torch.arange(16)) % 2 * 2 - 1
        odds = 10 * (x[:, 0, 8:] - x[:, 0, :8]).mean((1, 2)) + 150 * (x[:, 0] * checker.to(x)).mean((1, 2))
        return torch.stack([-odds, odds], 1) / 2


@pytest.fixture(scope="module")
def halves():
    images, labels = zoo.blobs(80, classes=2)
    images = (255 * F.interpolate(F.avg_pool2d(images, 2), scale_factor=2)).round() / 255
    top, bottom = images[labels == 0], images[labels == 1]
    checker = (torch.arange(16)[:, None] + torch.arange(16)) % 2 * 2 - 1
    return images, top, bottom, (top + 0.07 * checker).clamp(0, 1)


def test_noise_is_fragile_a_real_change_is_found_and_no_change_is_not(halves):
    images, top, bottom, noisy = halves
    assert (Gullible()(noisy).softmax(1)[:, 1] > 0.9).all()
    inputs, others = torch.cat([top[:3], top[:3], top[:3], bottom[:3]]), [noisy[:3], bottom[:3], top[:3], bottom[:3]]
    verdicts = ew.check(Gullible(), inputs, torch.cat(others), 1, reference=images)
    assert verdicts.status == [s for s in ("fragile", "found", "not_found", "already") for _ in range(3)]
    assert verdicts.validity == 1 / 3 and verdicts.predicted_after.tolist() == [1] * 6 + [0] * 3 + [1] * 3
    assert (
        ew.check(Gullible(), images, images + (noisy - top)[0]).status[::2] == ["fragile"] * 40
    )  # No target, and the inputs as reference.


def test_a_change_that_real_images_of_a_rare_class_do_not_survive_is_not_used():
    class OnePixel(nn.Module):
        def forward(self, x):
            return 20 * (x[:, 0, 5, 5, None] - 0.7)

    images = 0.3 * torch.rand(1500, 1, 16, 16, generator=torch.Generator().manual_seed(0))
    images[-10:, 0, 5, 5] = 1
    marked = images[:5].clone()
    marked[:, 0, 5, 5] = 1
    verdicts = ew.check(OnePixel(), images[:5], marked, 1, reference=images)
    assert verdicts.status == ["found"] * 5
    assert "20% darker" in verdicts.changes and not any("shift" in c or "blur" in c for c in verdicts.changes)


def test_a_generator_that_draws_noise_is_never_called_found(halves):
    images, top, _, noisy = halves
    maps = ew.CounterfactualMaps(Gullible()).fit(images, steps=1, progress=False)
    maps.fitted.generator.forward = lambda x, taps, target, own: x + (noisy - top)[:1].to(x) + 0 * target.sum()
    answer = maps.explain(top, 1)
    assert set(answer.status) == {"fragile"} and answer.validity == 0 and (answer.predicted_after == 1).all()
    assert maps.decisive(answer).status == answer.status == ew.check(maps, top, answer.counterfactuals, 1).status
    assert ew.evaluate(maps, top, reference=images, progress=False)["fragile"] == 1


def test_bad_input_is_named(halves):
    images, top, bottom, _ = halves
    for arguments, options, message in [
        ((top, bottom), {}, "Few or none of the real images are 1"),
        ((top[:5], bottom[:5]), {}, "too few"),
        ((top, bottom[:5]), {}, "40 images and 5 counterfactuals"),
        ((top, bottom[..., :8]), {}, "1×16×8"),
        ((top, bottom * 255), {}, "same scale"),
        ((top, bottom * torch.nan), {}, "NaN"),
        ((top, bottom, 7), {"reference": images}, "7"),
    ]:
        with pytest.raises(ew.InputError, match=message):
            ew.check(Gullible(), *arguments, **options)
    with pytest.warns(UserWarning, match="both are scaled"):
        ew.check(Gullible(), 2 * images - 1, images.flip(0))


def test_the_command_matches_folders_by_name(halves, tmp_path, cli):
    images, top, bottom, noisy = halves
    np.save(tmp_path / "real.npy", images)
    (tmp_path / "net.py").write_text("import torch\nfrom torch import nn\n" + inspect.getsource(Gullible))
    files = {"in/a": top[0], "in/b": top[1], "out/0": top[0], "out/a": noisy[0], "out/b": bottom[1]}
    for name, image in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray((255 * image[0]).round().byte().numpy()).save(tmp_path / f"{name}.png")
    net, real = f"{tmp_path}/net.py:Gullible", ("--reference", tmp_path / "real.npy")
    summary = cli("check", net, tmp_path / "in", tmp_path / "out", *real)
    assert [(row["name"], row["status"]) for row in summary["answers"]] == [("a", "fragile"), ("b", "found")]
    assert "0 has no partner" in cli("check", net, tmp_path / "out", tmp_path / "in", *real, bad=True)


def test_each_file_is_decoded_once(halves, tmp_path):
    images, top, bottom, _ = halves
    for folder, batch in (("in", top), ("out", bottom)):
        (tmp_path / folder).mkdir()
        for number, image in enumerate(batch):
            np.save(tmp_path / folder / f"{number}.npy", image)
    opened = []
    net = ew.Classifier(Gullible(), load=lambda path: opened.append(path.name) or np.load(path))
    assert ew.check(net, tmp_path / "in", tmp_path / "out", 1, reference=images).status == ["found"] * len(top)
    assert opened.count("7.npy") == 2
