import pytest
import torch
from torch import nn

import elsewise as ew
import zoo
from elsewise.nets.context import Context
from elsewise.nets.examination import examined
from elsewise.nets.freezing import private_state
from elsewise.nets.inputs import as_images


def taps_of(net, shape=(1, 16, 16), **options):
    images = zoo.blobs(3, shape)[0]
    with private_state(), examined(ew.Classifier(net, **options), as_images(images), Context(), "cpu") as network:
        return network.anatomy.taps, network.tapped(images, Context())[1], images


@pytest.mark.parametrize(
    ("shape", "grids"),
    [
        ((1, 28, 28), [(14, 14), (7, 7)]),
        ((3, 97, 113), [(49, 57), (25, 29)]),
        ((1, 20, 114, 9), [(10, 57, 5), (5, 29, 3)]),
    ],
)
def test_the_last_features_at_each_resolution_are_tapped(shape, grids):
    taps, _, _ = taps_of(zoo.Plain(shape[0], dims=len(shape) - 1), shape)
    assert [(tap.module, tap.channels, tap.grid) for tap in taps[:2]] == list(zip(["first", "second"], [6, 8], grids))


def test_shared_and_in_place_relus_and_dead_branches_do_not_mislead():
    net = zoo.Residual()
    taps, features, images = taps_of(net)
    assert [(tap.module, tap.call) for tap in taps] == [("relu", 1), ("down", 0)]
    stem = net.stem(images).relu()
    block = (net.branch(stem) + stem).relu()
    torch.testing.assert_close(features[0], block)
    torch.testing.assert_close(features[1], net.down(block))  # As it was before the ReLU overwrote it.


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize(("extra", "extra_last"), [(1, False), (5, False), (2, True)])
def test_tokens_are_laid_on_their_patches(extra, extra_last, batch_first):
    net = zoo.Transformer(extra, extra_last, batch_first, size=(16, 24)).eval()
    taps, features, images = taps_of(net, (1, 16, 24))
    assert [(tap.module, tap.channels, tap.grid) for tap in taps] == [(f"blocks.{n}", 12, (4, 6)) for n in range(3)]
    outputs = []
    with net.blocks[0].register_forward_hook(lambda _module, _inputs, output: outputs.append(output)):
        net(images)
    tokens = outputs[0] if batch_first else outputs[0].transpose(0, 1)
    torch.testing.assert_close(features[0][:, :, 2, 5], tokens[:, (0 if extra_last else extra) + 2 * 6 + 5])


def test_features_with_channels_last_are_recognised():
    moved = zoo.Wrapped(nn.Conv2d(1, 5, 2, 2), lambda grid: grid.movedim(1, -1))
    taps, features, _ = taps_of(nn.Sequential(moved, nn.Linear(5, 20), nn.Flatten(), nn.Linear(20 * 64, 3)))
    assert (taps[0].module, taps[0].arrangement, features[0].shape) == ("1", "channels last", (3, 20, 8, 8))


def test_named_layers_override_and_wrong_names_list_the_right_ones():
    assert [tap.module for tap in taps_of(zoo.Plain(), layers=["first.0"])[0]] == ["first.0"]
    with pytest.raises(ew.InputError, match=r"no layer 'head'.*first\.0"):
        taps_of(zoo.Plain(), layers=["head"])


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("kind", ["dense", "TorchScript"])
def test_networks_without_taps_still_get_maps(kind, net, data):
    dense = zoo.trained(lambda: nn.Sequential(nn.Flatten(), nn.Linear(256, 3)), *data)
    chosen = dense if kind == "dense" else torch.jit.trace(net, data[0][:2])
    maps = ew.CounterfactualMaps(chosen).fit(data[0], steps=50, progress=False)
    assert maps.fitted.anatomy.taps == ()
    assert maps.explain(data[0][:9], 0).validity == 1


@pytest.mark.parametrize(
    ("after", "message"),
    [
        (lambda scores: scores.detach(), "No gradient"),
        (lambda scores: nn.functional.dropout(scores), "other scores each time"),
        (lambda scores: scores * torch.nan, "NaN or infinite scores"),
        (lambda scores: scores[:, :, None].expand(-1, -1, 4), "one row of class scores"),
        (lambda scores: {"a": scores, "b": scores}, "one row of class scores"),
    ],
)
def test_networks_that_cannot_be_explained_are_refused(after, message):
    with pytest.raises(ew.InputError, match=message):
        taps_of(zoo.Wrapped(zoo.Plain(), after))
