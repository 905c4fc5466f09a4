"""Each method against an independent oracle: captum where it is right, closed forms, and plain loops."""

import itertools
import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from captum import attr
from torch import nn

import elsewise as ew
import zoo

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def convolutional(dims=2, activation=nn.ReLU, pool_first=False):
    torch.manual_seed(0)
    conv, norm, pool = (getattr(nn, f"{name}{dims}d") for name in ("Conv", "BatchNorm", "MaxPool"))
    middle = [pool(2), norm(5), activation()] if pool_first else [norm(5), activation(), pool(2)]
    net = nn.Sequential(conv(2, 5, 2), *middle, conv(5, 6, 2), activation(), nn.Flatten(), nn.LazyLinear(4))
    images = torch.randn(3, 2, *[(11, 13), (7, 9, 8)][dims - 2])
    with torch.no_grad():
        net(images)
    return net.eval(), images


def maps(net, images, method, baseline=0, **settings):
    return ew.Attribution(net, method, **settings).explain(images, 1, baseline=baseline).maps


def assert_near(ours, theirs, share=1e-4):
    assert ours.shape == theirs.shape and (ours - theirs).norm() <= share * theirs.norm() > 0


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("pool_first", [False, True])
def test_equal_to_captum(dims, pool_first):
    net, images = convolutional(dims, pool_first=pool_first)
    for method, theirs in {"saliency": attr.Saliency, "guided_backprop": attr.GuidedBackprop, "deeplift": attr.DeepLift,
                           "lrp": attr.InputXGradient}.items():  # fmt: skip
        assert_near(maps(net, images, method), theirs(net).attribute(images, target=1))
    integrated = attr.IntegratedGradients(net).attribute(images, 0.5, target=1)
    assert_near(maps(net, images, "integrated_gradients", 0.5, steps=50), integrated, 1e-3)
    hidden = attr.Occlusion(net).attribute(images, (2, *[4] * dims), (2, *[3] * dims), 0.5, target=1)
    assert_near(maps(net, images, "occlusion", 0.5, window=4, stride=3), hidden)
    for layer, place in [(None, 5), ("1", 1)]:
        coarse = attr.LayerGradCam(net, net[place]).attribute(images, 1)
        for signed, cam in [(True, coarse), (None, coarse.relu())]:
            fine = attr.LayerAttribution.interpolate(cam, images.shape[2:], ["bilinear", "trilinear"][dims - 2])
            torch.testing.assert_close(
                maps(net, images, "grad_cam", layer=layer, signed=signed), fine.expand_as(images)
            )


@pytest.mark.parametrize("activation", [nn.Tanh, nn.Sigmoid, nn.ELU, nn.LeakyReLU, nn.Softplus])
def test_deeplift_equals_captum_for_other_activations_and_baselines(activation):
    net, images = convolutional(activation=activation, pool_first=True)
    baselines = torch.randn_like(images)
    assert_near(maps(net, images, "deeplift", baselines), attr.DeepLift(net).attribute(images, baselines, 1), 1e-3)


@pytest.mark.parametrize("order", [1, -1])
def test_deeplift_sums_where_captum_does_not(order):
    """Of a ReLU and a max pooling next to each other, captum's hooks lose one rule."""
    net, images = convolutional()
    net[2], net[3] = [net[2], net[3]][::order]
    baselines = torch.randn_like(images)
    assert attr.DeepLift(net).attribute(images, baselines, 1, return_convergence_delta=True)[1].abs().max() > 0.01
    change = (net(images) - net(baselines))[:, 1]
    torch.testing.assert_close(maps(net, images, "deeplift", baselines).sum((1, 2, 3)), change)


@pytest.mark.parametrize("method", ["lime", "shap"])
def test_lime_and_shap_equal_captum_with_the_same_draws(method):
    net, images = convolutional()
    images, regions = 10 * images, torch.arange(11 * 13).view(11, 13) % 12
    torch.manual_seed(5)
    theirs = {"lime": attr.Lime, "shap": attr.KernelShap}[method](net)
    theirs = theirs.attribute(images[2:], target=1, feature_mask=regions[None, None], n_samples=60)
    sizes = 2 * regions.flatten().bincount()[regions] if method == "shap" else 1
    assert_near(maps(net, images, method, regions=10 * regions - 7, samples=60, seed=5)[2:] * sizes, theirs, 1e-2)


def test_shap_equals_shapley_values_by_brute_force():
    net, images = convolutional()
    regions, expected = torch.arange(13).expand(11, 13) % 4, torch.zeros(3, 4)
    with torch.no_grad():
        for order in itertools.permutations(range(4)):
            for k, region in enumerate(order):
                before, after = (torch.isin(regions, torch.tensor(order[:n])) for n in (k, k + 1))
                expected[:, region] += (net(images * after) - net(images * before))[:, 1] / math.factorial(4)
    ours = maps(net, images, "shap", regions=regions)
    assert_near(torch.stack([(ours * (regions == k)).sum((1, 2, 3)) for k in range(4)], 1), expected)


def test_shap_gives_nothing_to_regions_that_equal_the_baseline():
    net, images = convolutional()
    images[0], images[1, :, :5], images[2, :, 2:] = 0, 0, 0
    answer = ew.Attribution(net, "shap", samples=128).explain(images, 1)
    assert torch.equal(answer.maps == 0, images == 0) and answer.gap.abs().max() < 1e-4


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh, nn.LeakyReLU, nn.ReLU6])
def test_lrp_equals_the_z_rule_in_plain_matrices(activation):
    torch.manual_seed(0)
    layers = [nn.Linear(12, 9), nn.Linear(9, 7), nn.Linear(7, 3)]
    net = nn.Sequential(nn.Flatten(), layers[0], activation(), layers[1], activation(), layers[2]).double()
    image = 20 * torch.randn(1, 1, 3, 4).double()
    inputs = [net[:place](image)[0].detach() for place in (1, 3, 5)]
    relevance = net(image)[0] * F.one_hot(torch.tensor(1), 3)
    for layer, values in zip(layers[::-1], inputs[::-1]):
        parts = layer.weight * values
        relevance = (parts * (relevance / (parts.sum(1) + layer.bias))[:, None]).sum(0)
    assert_near(maps(net, image, "lrp").flatten(), relevance, 1e-6)


def test_a_linear_network_has_closed_forms():
    torch.manual_seed(0)
    net, images = nn.Sequential(nn.Flatten(), nn.Linear(12, 3)), torch.rand(2, 1, 3, 4)
    weights = net[1].weight[1].view(1, 3, 4).expand_as(images)
    for method, settings in {
        "integrated_gradients": {},
        "deeplift": {},
        "occlusion": {"window": 1},
        "shap": {},
    }.items():
        assert_near(maps(net, images, method, 0.3, **settings), weights * (images - 0.3), 1e-3)
    assert_near(maps(net, images, "smoothgrad"), weights.abs())


def test_smoothgrad_averages_over_noise_in_proportion_to_the_range():
    net = zoo.Wrapped(nn.Flatten(), lambda x: torch.stack([-x.sum(1), x.relu().sum(1)], 1))
    images = torch.linspace(-2, 2, 9).view(1, 1, 3, 3)
    expected = torch.special.ndtr(images / (0.25 * 4))
    torch.testing.assert_close(maps(net, images, "smoothgrad", samples=2000, noise=0.25), expected, atol=0.04, rtol=0)


def many_steps(net, images, baseline=0.0):
    return attr.IntegratedGradients(net).attribute(images, baseline, 1, n_steps=1000, method="riemann_middle")


@pytest.mark.parametrize("activation", [nn.ReLU, nn.LeakyReLU, nn.ReLU6, nn.PReLU])
def test_integrated_gradients_by_secants_sum_exactly_and_err_no_more_than_captum(activation):
    net, images = convolutional(activation=activation)
    images, baseline = 3 * images, torch.randn_like(images)
    answer, reference = ew.Attribution(net).explain(images, 1, baseline=baseline), many_steps(net, images, baseline)
    theirs = attr.IntegratedGradients(net).attribute(images, baseline, 1)
    assert answer.settings["rule"] == "secants" and answer.gap.abs().max() < 1e-5
    assert (answer.maps - reference).norm() < (theirs - reference).norm()


def test_integrated_gradients_of_smooth_networks_refine_only_the_images_that_need_it():
    net = zoo.Wrapped(nn.Flatten(), lambda x: torch.stack([-x.sum(1), x.sin().sum(1)], 1))
    images = torch.linspace(0.5, 1, 4).view(1, 1, 2, 2) * torch.tensor([1.0, 50, 2]).view(3, 1, 1, 1)
    torch.testing.assert_close(maps(net, images, "integrated_gradients"), images.sin(), atol=2e-4, rtol=0)


def test_a_gap_is_reported_and_doubted():
    net, images = convolutional()
    stepped = zoo.Wrapped(net, before=lambda x: x + 3 * x.sign())
    with pytest.warns(UserWarning, match="misses the change in score"):
        answer = ew.Attribution(stepped).explain(images, 1)
    change = (stepped(images) - stepped(0 * images))[:, 1]
    torch.testing.assert_close(answer.gap, answer.maps.sum((1, 2, 3)) - change)
    assert ew.Attribution(net, "saliency").explain(images, 1).gap is None


def test_maps_that_are_blank_or_not_finite_are_doubted_and_still_reported(tmp_path):
    net, images = convolutional()
    images = images.abs()
    images[0, 0, 0, 0] = 0
    answer = ew.Attribution(zoo.Wrapped(net, before=torch.sqrt), "saliency").explain(images, 1)
    assert answer.doubts == ["holds NaN or infinite values", None, None]
    assert "holds NaN" in ew.report(answer, tmp_path / "page.html").read_text()
    assert ew.Attribution(net).explain(images, 1, baseline=images).doubts == ["is zero everywhere"] * 3


def test_curves_equal_a_plain_loop():
    net, images = convolutional()
    answer = ew.Attribution(net).explain(images, [0, 1, 3], baseline=0.2)
    answer = replace(answer, maps=torch.randn_like(images))  # With no ties.
    curves = answer.curves(steps=11)
    for row, step in itertools.product(range(3), range(12)):
        top = torch.zeros(11 * 13, dtype=torch.bool)
        top[answer.maps[row].sum(0).flatten().argsort(descending=True)[: 13 * step]] = True
        pair = torch.stack([images[row].masked_fill(mask.view(11, 13), 0.2) for mask in (top, ~top)])
        found = torch.stack([curves.deletion[row, step], curves.insertion[row, step]])
        torch.testing.assert_close(found, net(pair).softmax(1)[:, answer.target[row]])
    answer = ew.Attribution(net).explain(images)
    assert (answer.curves().deletion_area < answer.curves(at_random=True).deletion_area).all()
    net[-1].bias.data[0] += 1
    with pytest.raises(ew.InputError, match="has changed"):
        answer.curves()
