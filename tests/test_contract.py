"""What every explainer of networks promises, whatever the network. A new explainer joins `EVERY`."""

import copy
import random
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from itertools import count

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from torch.utils.data import TensorDataset

import elsewise as ew
import zoo
from elsewise.attribution.settings import METHODS
from elsewise.files.pictures import read_picture


def maps_with(recipe, steps):
    def prepare(net, images):
        maps = ew.CounterfactualMaps(net, recipe).fit(images, steps=steps, progress=False)
        return maps.explain

    return prepare


def attribution_by(method):
    return lambda net, _images: ew.Attribution(net, method, **zoo.QUICK.get(method, {})).explain


def concepts_of(net, images):
    return ew.TCAV(net).fit({"class 0": images[12:45:3]}, random=images[45:]).explain


def swaps_with(net, images):
    swap = ew.FeatureSwap(net)
    return lambda asked, target: swap.explain(asked, images[1:2], target)


@dataclass(frozen=True)
class Explainer:
    prepare: Callable  # (net, images) -> a function (images, target) -> answer
    succeeds: bool = True  # It is given long enough to reach its targets.
    result: Callable = lambda answer: answer.maps


EXPLAINERS = {
    "maps": Explainer(maps_with("fast", 50)),
    "paper": Explainer(maps_with(ew.Recipe(**vars(ew.RECIPES["paper"]) | {"batch": 8}), 2), succeeds=False),
}
EVERY = EXPLAINERS | {method: Explainer(attribution_by(method)) for method in METHODS}
EVERY["concepts"] = Explainer(concepts_of, result=lambda answer: answer.sensitivities)
EVERY["swaps"] = Explainer(swaps_with, result=lambda answer: answer.composites)
pytestmark = pytest.mark.filterwarnings("ignore:For .* map is zero everywhere", "ignore:.* were not searched")


@pytest.fixture(params=EXPLAINERS)
def explainer(request):
    """One that gives counterfactuals."""
    return EXPLAINERS[request.param]


@pytest.fixture(params=EVERY)
def any_explainer(request):
    return EVERY[request.param]


@dataclass(frozen=True)
class Case:
    net: object
    images: object
    logits: Callable  # The plain network, as an oracle.


def plain(shape=(1, 16, 16), factory=None):
    images, labels = zoo.blobs(60, shape)
    net = zoo.trained(factory or (lambda: zoo.Plain(shape[0], dims=len(shape) - 1)), images, labels)
    return Case(net, images, net)


@cache
def base():
    return plain()


def returning(after):
    return Case(zoo.Wrapped(base().net, after), base().images, base().net)


def taking(encode, decode):
    net = zoo.Wrapped(base().net, before=decode)
    return Case(net, encode(base().images), lambda images: net(torch.as_tensor(images)))


def huggingface(kind):
    import transformers

    config = {
        "vit": transformers.ViTConfig(
            image_size=16,
            patch_size=4,
            num_channels=1,
            hidden_size=16,
            num_hidden_layers=2,
            num_attention_heads=2,
            intermediate_size=16,
            num_labels=3,
        ),
        "resnet": transformers.ResNetConfig(
            num_channels=1, embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], num_labels=3
        ),
    }[kind]
    build = transformers.AutoModelForImageClassification.from_config
    case = plain(factory=lambda: zoo.Wrapped(build(config), lambda output: output.logits))
    return Case(case.net.net, case.images, case.net)


CASES = {
    "plain": base,
    "shared, in-place and functional ReLUs": lambda: plain(factory=zoo.Residual),
    "class and register tokens": lambda: plain(factory=zoo.Transformer),
    "Hugging Face ViT": lambda: huggingface("vit"),
    "Hugging Face ResNet": lambda: huggingface("resnet"),
    "probabilities": lambda: returning(lambda scores: scores.softmax(1)),
    "log-probabilities": lambda: returning(lambda scores: scores.log_softmax(1)),
    "tuple": lambda: returning(lambda scores: (scores, scores.sum(1))),
    "squeezed": lambda: returning(lambda scores: scores.squeeze()),
    "fails on a batch of one": lambda: returning(lambda scores: scores.squeeze().log_softmax(1)),
    "tiny values": lambda: taking(lambda x: x * 1e-5, lambda x: x * 1e5),
    "odd, not square, colour": lambda: plain((3, 13, 19)),
    "volume": lambda: plain((2, 9, 7, 6)),
    "normalised": lambda: taking(lambda x: (x - 0.3) / 0.2, lambda x: x * 0.2 + 0.3),
    "uint8": lambda: taking(lambda x: (x * 255).round().byte(), lambda x: x / 255),
    "channels last, NumPy": lambda: taking(
        lambda x: x.movedim(1, -1).numpy(), lambda x: x.movedim(-1, 1).clone(memory_format=torch.contiguous_format)
    ),
    "works in place on its input": lambda: taking(lambda x: x + 1, lambda x: x.sub_(1)),
}


@cache
def case_of(name):
    return CASES[name]()


@pytest.mark.parametrize("name", CASES)
def test_answers_are_true_of_the_users_own_network(explainer, name):
    case = case_of(name)
    given = torch.as_tensor(case.images[:12]).clone()
    explain = explainer.prepare(case.net, case.images)
    answer = explain(case.images[:12], 1)
    with torch.no_grad():
        before, after = case.logits(given.clone()), case.logits(answer.counterfactuals.clone())
    assert answer.counterfactuals.shape == answer.maps.shape == given.shape
    assert answer.counterfactuals.dtype == given.dtype
    torch.testing.assert_close(given + answer.maps, answer.counterfactuals.float())
    # A softmax taken twice, or a network in training mode, would show here.
    torch.testing.assert_close(answer.probabilities_before, before.softmax(1), atol=1e-4, rtol=0)
    torch.testing.assert_close(answer.probabilities_after, after.softmax(1), atol=1e-4, rtol=0)
    for status, was, now in zip(answer.status, before.argmax(1), after.argmax(1)):
        assert status in (["already"] if was == 1 else ["found", "fragile"] if now == 1 else ["not_found"])
    everything = torch.as_tensor(case.images).float()
    assert (
        everything.min() - 1e-5
        <= answer.counterfactuals.min()
        <= answer.counterfactuals.max()
        <= everything.max() + 1e-5
    )
    if explainer.succeeds:
        assert answer.validity >= 0.75
    assert explain(case.images[:1], 1).status == answer.status[:1]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("method", METHODS)
def test_attributions_are_true_of_the_users_own_network(method, name):
    case = case_of(name)
    given, explain = torch.as_tensor(case.images[:3]).clone(), attribution_by(method)(case.net, None)
    if method in ("lrp", "deeplift", "guided_backprop") and ("tokens" in name or "ViT" in name):
        with pytest.raises(ew.InputError, match=r"The layer '.*\.0\..*has no rule"):
            explain(case.images[:3], 1)
        return
    answer, points = explain(case.images[:3], 1), given.float().requires_grad_()
    logits, start = case.logits(points.clone()), case.logits(torch.zeros_like(points))[:, 1].detach()
    assert answer.maps.shape == given.shape and torch.equal(answer.inputs, given)
    torch.testing.assert_close(answer.score, logits[:, 1], atol=1e-4, rtol=0)
    torch.testing.assert_close(answer.probability, logits.softmax(1)[:, 1], atol=1e-4, rtol=0)
    if method == "saliency":
        (gradient,) = torch.autograd.grad(logits[:, 1].sum(), points)
        assert (answer.maps - gradient.abs()).norm() <= 1e-4 * gradient.norm()
    if method in ("integrated_gradients", "deeplift", "shap"):
        torch.testing.assert_close(answer.maps.flatten(1).sum(1), logits[:, 1] - start, atol=0.05, rtol=0.01)
    assert (explain(case.images[:1], 1).maps - answer.maps[:1]).norm() <= 1e-3 * answer.maps.norm()


@pytest.mark.parametrize("name", CASES)
def test_concepts_are_true_of_the_users_own_network(name):
    case = case_of(name)
    explain = concepts_of(case.net, case.images)
    answer, tcav = explain(case.images[:3], 1), explain.__self__
    for column, layer in enumerate(answer.fitted.layers):
        far, calls = torch.zeros(3, requires_grad=True), count()
        step = torch.einsum("n,...->n...", far, tcav.vector("class 0", layer.name))

        def moved(_module, _inputs, output, calls=calls, layer=layer, step=step):
            return output + step if next(calls) == layer.call else None

        with case.net.get_submodule(layer.module).register_forward_hook(moved):
            logits = case.logits(torch.as_tensor(case.images[:3]).clone())
        (slopes,) = torch.autograd.grad(logits[:, 1].sum(), far)
        torch.testing.assert_close(answer.sensitivities[:, 0, column], slopes, atol=1e-5, rtol=1e-3)
        assert slopes.all()
    torch.testing.assert_close(
        explain(case.images[:1], 1).sensitivities, answer.sensitivities[:1], atol=1e-5, rtol=1e-3
    )


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_concepts_in_other_precisions(dtype):
    net, images = base().net, base().images
    usual, other = (
        concepts_of(copy.deepcopy(net).to(d), images.to(d))(images[:3].to(d), 1).sensitivities
        for d in (torch.float, dtype)
    )
    assert (other - usual).norm() <= (1e-3 if dtype == torch.float64 else 0.3) * usual.norm()


@pytest.mark.parametrize("name", CASES)
def test_swaps_are_true_of_the_users_own_network(name):
    case = case_of(name)
    given, explain = torch.as_tensor(case.images[:3]).clone(), swaps_with(case.net, case.images)
    answer = explain(case.images[:3], 1)
    with torch.no_grad():
        before, pasted = case.logits(given.clone()), case.logits(answer.composites.clone())
    assert torch.equal(answer.inputs, given) and answer.composites.dtype == given.dtype
    torch.testing.assert_close(answer.probability_before, before.softmax(1)[:, 1], atol=1e-4, rtol=0)
    torch.testing.assert_close(answer.picture_probability, pasted.softmax(1)[:, 1], atol=1e-4, rtol=0)
    # A class token may have decided before the last block.
    assert (answer.setup.head, answer.validity) in (("linear", 1), ("attention", 1), ("attention", 0.5))
    assert explain(case.images[:1], 1).edits == answer.edits[:1]


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_swaps_in_other_precisions(dtype):
    net, images = base().net, base().images
    usual, other = (
        swaps_with(copy.deepcopy(net).to(d), images.to(d))(images[:3].to(d), 1) for d in (torch.float, dtype)
    )
    assert [len(edits) for edits in other.edits] == [len(edits) for edits in usual.edits]
    torch.testing.assert_close(other.probability_after, usual.probability_after, atol=0.05, rtol=0)


@pytest.mark.parametrize(
    ("name", "to_counts"), [("plain", lambda x: x * 255), ("normalised", lambda x: (x * 0.2 + 0.3) * 255)]
)
def test_counterfactuals_of_8_bit_images_are_8_bit(explainer, name, to_counts):
    case = case_of(name)
    counts = to_counts(explainer.prepare(case.net, case.images)(case.images[:6], 1).counterfactuals)
    torch.testing.assert_close(counts, counts.round(), atol=1e-3, rtol=0)


def snapshot(net, images):
    hooks = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
    return {
        "weights": {name: (t.tolist(), t.device, t.stride(), t.data_ptr()) for name, t in net.state_dict().items()},
        "modules": [(m.training, [len(getattr(m, kind)) for kind in hooks]) for m in net.modules()],
        "gradients": [(p.requires_grad, None if p.grad is None else p.grad.tolist()) for p in net.parameters()],
        "images": (images.tolist(), images.requires_grad),
        "random": (torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()),
        "torch": (
            torch.is_grad_enabled(),
            torch.get_num_threads(),
            torch.get_default_dtype(),
            torch.are_deterministic_algorithms_enabled(),
            torch.is_autocast_enabled("cpu"),
            torch.get_float32_matmul_precision(),
            (torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic, torch.backends.cudnn.allow_tf32),
        ),
    }


class Unruly(nn.Module):
    """Counts its calls in a buffer, holds what cannot be copied, and may fail after some calls."""

    def __init__(self, net, fails_after):
        super().__init__()
        self.net, self.lock, self.left = net, threading.Lock(), fails_after
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        self.left -= 1
        scores = self.net(x)
        if self.left < 0:
            raise ArithmeticError("the user's layer failed")
        return scores


@pytest.mark.parametrize("ending", ["well", "bad target", 0, 2, 3, 12])
def test_network_data_and_global_state_are_left_as_they_were(any_explainer, ending):
    net = Unruly(copy.deepcopy(base().net), ending if isinstance(ending, int) else 10**9).train()
    net.net.first.eval()
    net.net.head.bias.requires_grad_(False)
    net.net.head.weight.grad = torch.ones_like(net.net.head.weight)
    net.net.second.register_forward_hook(lambda *_: None)
    images = base().images.clone()
    before = snapshot(net, images)
    with nullcontext() if ending == "well" else pytest.raises((ew.InputError, ArithmeticError)):
        explain = any_explainer.prepare(net, images)
        for _ in range(1 if ending == "well" else 12):  # Some methods run the network just once.
            explain(images[:4], 1 if ending != "bad target" else 7)
    assert snapshot(net, images) == before


def test_a_network_left_in_training_mode_gives_the_same_answers(any_explainer):
    net, images = base().net, base().images
    answers = [any_explainer.prepare(each, images)(images[:6], 1) for each in (net, copy.deepcopy(net).train())]
    assert torch.equal(*map(any_explainer.result, answers))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_the_callers_mode_changes_nothing(any_explainer, mode):
    net, images = base().net, base().images
    usual = any_explainer.prepare(net, images)(images[:6], 1)
    with mode():
        answer = any_explainer.prepare(net, images.clone())(images[:6].clone(), 1)
    assert torch.equal(any_explainer.result(answer), any_explainer.result(usual))


@pytest.mark.parametrize("squash", [lambda logit: logit, torch.sigmoid])
def test_one_output_is_two_classes(explainer, squash):
    def odds(scores):
        return scores[:, 1] - scores[:, [0, 2]].logsumexp(1)

    net, images = base().net, base().images
    answer = explainer.prepare(zoo.Wrapped(net, lambda scores: squash(odds(scores))), images)(images[:9], "present")
    with torch.no_grad():
        expected = net(answer.counterfactuals).softmax(1)[:, 1]
    torch.testing.assert_close(answer.probabilities_after[:, 1], expected, atol=1e-4, rtol=0)
    assert [status != "not_found" for status in answer.status] == (expected > 0.5).tolist()


def test_one_label_of_several_keeps_its_threshold_and_reports_drift(explainer):
    net, images = zoo.Wrapped(base().net, torch.sigmoid), base().images
    with pytest.raises(ew.InputError, match=r"do not sum to one.*label="):
        explainer.prepare(net, images)
    classifier = ew.Classifier(net, classes=["a", "b", "c"], label="b", threshold=0.7)
    answer = explainer.prepare(classifier, images)(images[:9], "present")
    with torch.no_grad():
        before, after = net(images[:9]), net(answer.counterfactuals)
    assert [status != "not_found" for status in answer.status] == (after[:, 1] > 0.7).tolist()
    torch.testing.assert_close(answer.drift, (after - before) * torch.tensor([1, 0, 1]), atol=1e-4, rtol=0)


def test_a_confident_multi_label_network_is_not_taken_for_a_softmax(any_explainer):
    def labels(scores):  # One label for the first and the last image, and two for those of class 1.
        return torch.sigmoid(
            50 * (scores.softmax(1) @ torch.tensor([[1.0, 0, 0], [1, 1, 0], [0, 0, 1]]).to(scores) - 0.5)
        )

    with pytest.raises(ew.InputError, match=r"do not sum to one|`softmax`.*no rule"):
        any_explainer.prepare(zoo.Wrapped(base().net, labels), base().images)(base().images[:3], 1)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_networks_of_other_precisions(explainer, dtype):
    net, images = copy.deepcopy(base().net).to(dtype), base().images.to(dtype)
    answer = explainer.prepare(net, images)(images[:6], 1)
    assert torch.equal(answer.predicted_after, net(answer.counterfactuals.to(dtype)).argmax(1))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
@pytest.mark.parametrize("method", METHODS)
def test_attributions_in_other_precisions(method, dtype):
    net, images = base().net, base().images[:3]
    usual, other = (
        attribution_by(method)(copy.deepcopy(net).to(d), None)(images.to(d), 1) for d in (torch.float, dtype)
    )
    assert (other.maps - usual.maps).norm() <= (1e-3 if dtype == torch.float64 else 0.3) * usual.maps.norm()


def test_a_network_made_in_inference_mode_is_refused_untouched(any_explainer):
    with torch.inference_mode():
        net = zoo.Plain()
    with pytest.raises(ew.InputError, match="inference_mode"):
        any_explainer.prepare(net, base().images)(base().images, 1)
    assert net.training and net.head.weight.requires_grad


def test_integers_on_an_unknown_scale_are_refused(any_explainer):
    counts = (base().images * 255).byte()
    with pytest.raises(ew.InputError, match="images / 255"):
        any_explainer.prepare(base().net, counts)(counts, 1)


def test_a_class_that_is_never_predicted_is_named(explainer):
    net = zoo.Wrapped(base().net, lambda scores: F.pad(scores, (0, 1), value=-50))
    with pytest.raises(ew.InputError, match=r"towards 3.*never predicted"):
        explainer.prepare(net, base().images)(base().images[:2], 3)
    with pytest.raises(ew.InputError, match="calls all 20 images 0"):
        explainer.prepare(base().net, base().images[::3])


def test_a_rare_class_can_be_reached(explainer):
    images, labels = zoo.blobs(900)
    kept = (labels == 0) | (torch.arange(900) < 15)
    answer = explainer.prepare(base().net, TensorDataset(images[kept], labels[kept]))(images[:30:3], 1)
    assert answer.validity >= 0.9 if explainer.succeeds else len(answer) == 10


def test_12_bit_data_in_16_bit_pngs_keeps_its_range_and_depth(explainer, tmp_path):
    fine = base().images * 4000 + torch.arange(16)
    for number, image in enumerate(fine):
        Image.fromarray(image[0].round().numpy().astype(np.uint16)).save(tmp_path / f"{number:02}.png")
    classifier = ew.Classifier(base().net, preprocess=ew.Normalise(std=[4095 / 65535]))
    answer = explainer.prepare(classifier, tmp_path)(tmp_path, 1)
    torch.testing.assert_close(answer.inputs * 65535, fine.round())
    counts = answer.counterfactuals * 65535
    torch.testing.assert_close(counts, counts.round())
    assert counts.max() <= 4095 and len(counts.round().unique()) > 256
    assert answer.validity >= 0.75 or not explainer.succeeds


def test_pictures_as_people_keep_them_give_the_same_inputs(explainer, tmp_path):
    images = base().images
    for number, image in enumerate(images):
        grey, exif = Image.fromarray((image[0] * 255).round().byte().numpy()), Image.Exif()
        exif[0x0112] = 6  # To be turned a quarter clockwise.
        picture, ending, options = [
            (grey, "PNG", {}),
            (grey.convert("P"), "png", {"transparency": 0}),
            (grey.convert("RGBA"), "png", {}),
            (grey.convert("LA"), "png", {}),
            (grey.rotate(90), "png", {"exif": exif}),
            (grey.convert("CMYK"), "tiff", {}),
            (Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), "png", {}),
        ][number % 7]
        picture.save(tmp_path / f"{number:02} é.{ending}", **options)
    grey.save(tmp_path / "99.JPG", quality=95)
    (tmp_path / ".DS_Store").write_bytes(b"\0\1")
    (tmp_path / "._00 é.png").write_bytes(b"\0\1")
    (tmp_path / "notes.txt").write_text("not a picture")
    answer = explainer.prepare(base().net, tmp_path)(tmp_path, 1)
    torch.testing.assert_close(answer.inputs[:-1], images)
    assert np.array_equal(answer.inputs[-1], read_picture(tmp_path / "99.JPG", 1))


def test_counterfactuals_are_not_adversarial_noise():
    """On real digits, an unrelated judge agrees, and a blur does not undo the change."""
    from sklearn.neighbors import KNeighborsClassifier

    from elsewise.datasets import digits

    images, labels = digits.load_digits()
    net = digits.train_classifier(digits.build, images[:5000], labels[:5000], 300)
    target = (labels[5000:5400] + 1 + torch.arange(400) // 10 % 9) % 10
    answer = maps_with("fast", 700)(net, images[:5000])(images[5000:5400], target)
    judge = KNeighborsClassifier(5).fit(images[:5000].flatten(1), labels[:5000])
    blurred = F.avg_pool2d(answer.counterfactuals, 3, 1, 1).lerp(answer.counterfactuals, 0.3)
    assert answer.validity >= 0.98
    assert judge.score(answer.counterfactuals.flatten(1), target) >= 0.85
    assert (net(blurred).argmax(1) == target).float().mean() >= 0.9
