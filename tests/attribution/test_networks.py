"""One and the same map however a network is written, or else a refusal that names the layer."""

import gc
from functools import cache

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import elsewise as ew
import zoo
from elsewise.attribution.settings import METHODS

pytestmark = pytest.mark.filterwarnings("ignore")
BY_RULES = ["lrp", "deeplift", "guided_backprop"]
SHARED = nn.ReLU(inplace=True)
SPELLINGS = {
    "shared and in place": lambda: SHARED,
    "F.relu": lambda: F.relu,
    "F.relu in place": lambda: lambda x: F.relu(x, True),
    "torch.relu": lambda: lambda x: torch.relu(input=x),
    "method": lambda: lambda x: x.relu(),
    "result ignored": lambda: lambda x: (x.relu_(), x)[1],
    "through a view": lambda: lambda x: (x[:, :2].clamp_(min=0), x[:, 2:].clamp_(min=0), x)[2],
    "clamp": lambda: lambda x: x.clamp(min=0).add_(0),
    "clamp_min": lambda: lambda x: x.clamp_min(0.0),
    "maximum": lambda: lambda x: torch.max(torch.zeros_like(x), x),
    "threshold": lambda: nn.Threshold(0, 0),
    "mask": lambda: lambda x: x * (x > 0).float(),
    "where": lambda: lambda x: torch.where(x >= 0, x, 0),
}


class Twin(nn.Module):
    """Its first layer has no bias, so on black the ReLU is given exactly zero, where spellings differ in slope."""

    def __init__(self, relu=nn.ReLU, pool=None):
        super().__init__()
        torch.manual_seed(0)
        self.stem, self.branch = nn.Conv2d(2, 4, 3, bias=False), nn.Conv2d(4, 4, 3, padding=1)
        self.pool, self.hidden, self.head = pool or nn.MaxPool2d(3, 2, 1), nn.LazyLinear(8), nn.Linear(8, 3)
        self.a, self.b, self.c = relu(), relu(), relu()
        with torch.no_grad():
            self(IMAGES)

    def forward(self, x):
        x = self.a(self.stem(x))
        out = self.branch(x)
        out += x
        return self.head(self.c(self.hidden(self.pool(self.b(out)).reshape(len(x), -1))))


IMAGES = F.pad(torch.rand(3, 2, 9, 6, generator=torch.Generator().manual_seed(0)), (4, 0))


def explain(net, method, images=IMAGES, target=1, **more):
    return ew.Attribution(net, method, **zoo.QUICK.get(method, {})).explain(images, target, **more)


@cache
def usual(method):
    return explain(Twin(), method).maps


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_spelling_of_relus_changes_nothing(spelling):
    for method in [name for name in METHODS if name not in ("lime", "shap")]:
        # ReLUs are counted to choose the number of steps, and this spelling has twice as many.
        loose = (spelling, method) == ("through a view", "integrated_gradients")
        found = explain(Twin(SPELLINGS[spelling]), method).maps
        assert (found - usual(method)).norm() <= (0.03 if loose else 1e-5) * usual(method).norm(), method


@pytest.mark.parametrize("method", METHODS)
def test_a_map_does_not_depend_on_its_batch(method):
    many = torch.cat([IMAGES.flip(0), 5 * IMAGES])
    torch.testing.assert_close(explain(Twin(), method, many, [0, 2, 1, 0, 0, 0]).maps[2], usual(method)[0])


@pytest.mark.parametrize("method", ["smoothgrad", "lime", "shap"])
def test_the_seed_decides_the_draws(method):
    maps = [ew.Attribution(Twin(), method, seed=s, samples=100).explain(50 * IMAGES, 1).maps for s in (0, 0, 1)]
    assert torch.equal(maps[0], maps[1]) and not torch.equal(maps[0], maps[2])


POOLS = {
    "overlapping": None,
    "adaptive": nn.AdaptiveMaxPool2d(2),
    "amax": lambda x: x.amax((2, 3), keepdim=True),
    "max": lambda x: x.flatten(2).max(dim=2).values,
    "ceil_mode": lambda x: torch.max_pool2d(x, 2, 2, 0, 1, True),
    "tokens first": lambda x: x.flatten(2).permute(2, 0, 1).sub(0.1).relu().mean(0),
}


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("method", ["deeplift", "integrated_gradients"])
def test_sums_hold_for_any_maximum_and_baseline(pool, method):
    answer = explain(Twin(pool=POOLS[pool]), method, baseline=IMAGES.flip(3))
    exact = answer.settings.get("rule", "secants") == "secants"
    assert answer.gap.abs().max() < (1e-6 if exact else 1e-3) and exact == ((pool, method[0]) != ("tokens first", "i"))


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, gradient: -gradient)


class Viewing(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, gradient: gradient.view(len(gradient), -1).view(gradient.shape))


def test_a_gradient_that_counts_on_the_usual_memory_order_gets_it():
    net = Twin(pool=nn.Sequential(zoo.Wrapped(nn.Identity(), Viewing.apply), nn.MaxPool2d(3, 2, 1)))
    torch.testing.assert_close(explain(net, "smoothgrad").maps, usual("smoothgrad"))


def test_a_network_whose_layers_were_replaced_is_examined_again():
    explainer = ew.Attribution(net := Twin(), "saliency")
    explainer.explain(IMAGES)
    net.head = nn.Linear(8, 5)
    assert len(explainer.explain(IMAGES, 4).classes) == 5


def through_a_view(x):
    copy = x.clone()
    copy[:, :2].floor_()
    return copy


def under_a_view(x):
    view = (copy := x.clone())[:]
    copy.floor_()
    return view


UNRULY = {
    "softmax": lambda x: x.softmax(1),
    "detach": lambda x: x + x.detach(),
    "another tensor's mask": lambda x: x * (x.flip(1) > 0),
    "division": lambda x: x / (1 + x.sum(1, keepdim=True)),
    "custom gradient": lambda x: Reversed.apply(x),
    "through a view": through_a_view,
    "under a view": under_a_view,
}


@pytest.mark.parametrize("name", UNRULY)
@pytest.mark.parametrize("method", BY_RULES)
def test_what_has_no_rule_is_refused_by_name(name, method):
    with pytest.raises(ew.InputError, match=rf"layer 'pool' \(Wrapped\) uses .*{method} has no rule"):
        explain(Twin(pool=zoo.Wrapped(nn.Identity(), UNRULY[name])), method)


@pytest.mark.parametrize(
    ("layer", "refusing"),
    [
        (nn.GELU(), {"lrp", "guided_backprop"}),
        (nn.Sigmoid(), {"lrp"}),
        (nn.Hardtanh(0.1, 0.3), {"lrp", "guided_backprop"}),
        (nn.GroupNorm(2, 4), {"lrp", "deeplift"}),
        (zoo.Wrapped(nn.Identity(), lambda x: x * x.mean((2, 3), keepdim=True)), {"lrp", "deeplift"}),
        (torch.jit.script(nn.ReLU()), set(BY_RULES)),
    ],
)
def test_each_method_refuses_only_what_it_must(layer, refusing):
    for method in [*BY_RULES, "integrated_gradients"]:
        if method in refusing:
            with pytest.raises(ew.InputError, match="layer 'pool'"):
                explain(Twin(pool=layer), method)
        else:
            answer = explain(Twin(pool=layer), method)
            assert answer.maps.any() and (method != "deeplift" or answer.gap.abs().max() < 1e-5)


def test_operations_that_the_score_ignores_are_not_refused():
    net = zoo.Wrapped(Twin(), lambda scores: (scores, scores.softmax(1), scores.argmax(1)))
    for method in BY_RULES:
        torch.testing.assert_close(explain(net, method).maps, usual(method))


def test_a_compiled_network_is_seen_through():
    torch.testing.assert_close(explain(torch.compile(Twin(), backend="eager"), "deeplift").maps, usual("deeplift"))


def test_an_exported_network_is_seen_through():
    batch = ({0: torch.export.Dim.AUTO},)
    net = nn.Sequential(nn.Conv2d(2, 3, 3), nn.ReLU(True), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, 3))
    exported = torch.export.export(net, (IMAGES,), dynamic_shapes=batch).module()
    torch.testing.assert_close(explain(exported, "deeplift").maps, explain(net, "deeplift").maps)


def test_a_network_that_branches_on_its_input_is_refused_by_deeplift():
    with pytest.raises(ew.InputError, match="other operations for the baseline"):
        explain(zoo.Wrapped(Twin(), before=lambda x: x.tanh() if x.any() else x), "deeplift")


def test_grad_cam_needs_a_grid_and_finds_a_transformers():
    with pytest.raises(ew.InputError, match=r"layer '0'.*no convolution"):
        explain(nn.Sequential(nn.Flatten(), nn.Linear(180, 3)), "grad_cam")
    with pytest.raises(ew.InputError, match="no convolution"):
        explain(torch.jit.script(nn.Sequential(nn.Conv2d(2, 3, 3), nn.Flatten(), nn.Linear(168, 3))), "grad_cam")
    with pytest.raises(ew.InputError, match="choose from: stem"):
        ew.Attribution(Twin(), "grad_cam", layer="head").explain(IMAGES)
    answer = explain(zoo.Transformer(), "grad_cam", zoo.blobs(3)[0])
    assert answer.settings["layer"] == "blocks.1.norm2" and answer.settings["grid"] == [4, 4]


def pooled(before):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(2, 3, 3), nn.ReLU(), nn.Conv2d(3, 2, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return zoo.Wrapped(net, lambda scores: scores + 2, before)


LARGE = torch.rand(2, 2, 32, 32, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "move",
    [
        lambda x: x[..., 8:24, 8:24],
        lambda x: x.flip(3),
        lambda x: x.transpose(2, 3),
        lambda x: F.pad(x, (0, 32, 0, 0)),
    ],
)
def test_grad_cam_refuses_an_image_that_was_moved(move):
    for net in (pooled(move), ew.Classifier(pooled(nn.Identity()), preprocess=move)):
        with pytest.raises(ew.InputError, match=r"layer 'net\.0'.*wrong place"):
            explain(net, "grad_cam", LARGE)


def test_grad_cam_refuses_several_rows_for_one_image():
    net = pooled(lambda x: x.repeat_interleave(2, 0))
    with pytest.raises(ew.InputError, match="wrong place"):
        explain(zoo.Wrapped(net, lambda scores: scores.unflatten(0, (-1, 2)).mean(1)), "grad_cam", LARGE)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.flip(1),
        lambda x: F.pad(x, (3, 3, 3, 3)),
        lambda x: F.interpolate(x, (80, 5)),
        lambda x: F.interpolate(x, 8, mode="bilinear", antialias=True),
        lambda x: F.instance_norm(x) / x.amax((1, 2, 3), keepdim=True),
        lambda x: x.clamp(0.4, 0.6),
    ],
)
def test_grad_cam_takes_an_image_that_kept_its_place(change):
    assert explain(pooled(change), "grad_cam", LARGE).maps.shape == LARGE.shape


def test_checkpointing_gives_the_usual_map_or_a_refusal():
    def checkpointed(reentrant):
        net = Twin()
        return zoo.Wrapped(nn.Identity(), before=lambda x: checkpoint(net, x, use_reentrant=reentrant))

    plain = ew.Attribution(Twin(), steps=50).explain(IMAGES, 1).maps
    torch.testing.assert_close(explain(checkpointed(False), "integrated_gradients").maps, plain)
    for method, reentrant in [("deeplift", False), ("saliency", True), ("integrated_gradients", True)]:
        with pytest.raises(ew.InputError, match="Turn gradient checkpointing off"):
            explain(checkpointed(reentrant), method)


def test_a_network_that_scales_by_its_batchs_maximum_is_refused():
    images = IMAGES / IMAGES.amax((1, 2, 3), keepdim=True)
    with pytest.raises(ew.InputError, match="batch"):
        explain(zoo.Wrapped(Twin(), before=lambda x: x / x.max()), "smoothgrad", images)


@pytest.mark.parametrize("mixing", [lambda x: x - x.mean(0), nn.BatchNorm2d(2, track_running_stats=False)])
def test_a_network_that_mixes_its_batch_is_refused(mixing):
    with pytest.raises(ew.InputError, match="batch"):
        explain(zoo.Wrapped(Twin(), before=mixing), "integrated_gradients", IMAGES[:1])


@pytest.mark.parametrize("method", METHODS)
def test_the_logit_is_explained_whatever_is_returned(method):
    net = Twin()
    for given, target in [
        (zoo.Wrapped(net, lambda scores: scores.softmax(1)), 1),
        (zoo.Wrapped(net, lambda scores: scores.softmax(1).log()), 1),
        (zoo.Wrapped(net, lambda scores: scores[:, 1].sigmoid()), "present"),
        (zoo.Wrapped(net, lambda scores: -scores[:, 1:2] - 5), "absent"),
        (ew.Classifier(zoo.Wrapped(net, torch.sigmoid), label=1, threshold=0.9), "present"),
    ]:
        torch.testing.assert_close(explain(given, method, target=target).maps, usual(method), atol=1e-5, rtol=1e-3)


def test_an_ensemble_of_probabilities_is_explained_by_its_log_probability():
    net = zoo.Wrapped(Twin(), lambda scores: ((2 * scores).softmax(1) + scores.softmax(1)) / 2)
    torch.testing.assert_close(explain(net, "saliency").score, net(IMAGES)[:, 1].log())
    with pytest.raises(ew.InputError, match="softmax"):
        explain(net, "deeplift")


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = Twin()

    def forward(self, x, age):
        return self.net(x * age.view(-1, 1, 1, 1))


@pytest.mark.parametrize("method", METHODS)
def test_context_stays_with_its_image_and_preprocessing_is_part_of_the_network(method):
    ages = torch.tensor([1.0, 2, 30])
    answer = explain(Scaled(), method, context={"age": ages})
    alone = explain(ew.Classifier(Twin(), preprocess=ew.Normalise(std=[1 / 30])), method, IMAGES[2:])
    torch.testing.assert_close(answer.maps[2:], alone.maps, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(answer.curves(2).deletion[:, -1], alone.curves(2).deletion[0, -1].expand(3))


@pytest.mark.parametrize("method", METHODS)
def test_explaining_leaves_no_tensors_behind(method):
    explainer, counts = ew.Attribution(Twin(), method, **zoo.QUICK.get(method, {})), []
    gc.disable()
    try:
        for _ in range(3):
            explainer.explain(IMAGES[:1], 1)
            counts.append(sum(type(each) is torch.Tensor for each in gc.get_objects(0)))
    finally:
        gc.enable()
    assert counts[2] <= counts[1]


@pytest.mark.parametrize(
    ("settings", "question", "message"),
    [
        ({"method": "gradcam"}, {}, "Choose from lrp"),
        ({"window": 3}, {}, "setting of occlusion"),
        ({"seed": -1}, {}, "whole number"),
        ({"method": "occlusion", "window": 40}, {}, "up to 9, 10"),
        ({"method": "occlusion", "window": 2, "stride": 3}, {}, "stride"),
        ({"method": "shap", "samples": 20}, {}, "cannot tell 49 regions"),
        ({"method": "lime", "regions": torch.zeros(10, 9)}, {}, "shaped 9×10"),
        ({}, {"target": [0, 1]}, "2 targets for 3"),
        ({}, {"baseline": torch.zeros(10)}, "one image of 2×9×10"),
        ({}, {"baseline": torch.nan}, "NaN"),
    ],
)
def test_bad_settings_are_named(settings, question, message):
    with pytest.raises(ew.InputError, match=message):
        ew.Attribution(Twin(), **settings).explain(IMAGES, **question)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", METHODS)
def test_a_gpu_gives_the_maps_of_the_cpu(method):
    explainers = (ew.Attribution(Twin(), method, device=d, **zoo.QUICK.get(method, {})) for d in ("cpu", "cuda"))
    here, there = (
        explainer.explain(IMAGES + torch.rand(1, generator=torch.Generator()), 1) for explainer in explainers
    )
    assert (here.maps - there.maps).norm() <= 0.02 * here.maps.norm()
    assert there.curves().deletion.device == there.maps.device == torch.device("cpu")
