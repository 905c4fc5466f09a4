import gc
import itertools

import pytest
import torch
from captum.attr import LayerActivation, LayerGradientXActivation
from torch import nn

import elsewise as ew
import zoo
from elsewise.concepts import choosing


def assert_like_captum(net, tcav, sets, oracle=None, batch_axis=0):
    answer = tcav.fit(sets.concepts, sets.random).explain(sets.inputs, 1)
    for column, name in enumerate(tcav.layers):
        module = net.get_submodule(name)
        gradients = LayerGradientXActivation(oracle or net, module, multiply_by_inputs=False)
        slopes = gradients.attribute(sets.inputs, 1).movedim(batch_axis, 0).flatten(1)
        own, others = (
            LayerActivation(oracle or net, module).attribute(images).mean(batch_axis).flatten()
            for images in (sets.concepts["top"], sets.random)
        )
        vector, row = tcav.vector("top", name).flatten(), answer.table.iloc[column]
        torch.testing.assert_close(answer.sensitivities[:, 0, column], slopes @ vector, atol=1e-5, rtol=1e-3)
        assert row.score == pytest.approx(float((slopes @ vector > 0).float().mean()))
        assert row.effect == pytest.approx(float((slopes @ vector).mean() * (vector @ (own - others))), 1e-3, 1e-6)
        assert vector.norm() == pytest.approx(1) and vector @ (own - others) > 0 and row.effect != 0
        if (tcav.method, tcav.pooling) == ("means", "none"):
            torch.testing.assert_close(vector, (own - others) / (own - others).norm(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("method", ["means", "classifier"])
@pytest.mark.parametrize("pooling", ["auto", "none", "global"])
def test_sensitivities_are_captums_along_the_same_vectors(net, sets, method, pooling, monkeypatch):
    monkeypatch.setattr(choosing, "MOST_FEATURES", 60)
    tcav = ew.TCAV(net, ["first", "second", "drop"], method=method, pooling=pooling)
    assert_like_captum(net, tcav, sets)
    widths = {"auto": [54, 32, 72], "none": [384, 128, 72], "global": [6, 8, 72]}
    assert [layer.width for layer in tcav.fitted.layers] == widths[pooling]


@pytest.mark.parametrize("options", [{}, {"extra_last": True}, {"batch_first": False}])
@pytest.mark.parametrize("pooling", ["none", "global"])
def test_a_transformers_last_block_counts_through_its_class_token(untrained, sets, options, pooling):
    net = untrained(lambda: zoo.Transformer(**options))
    tcav = ew.TCAV(net, pooling=pooling)
    assert_like_captum(net, tcav, sets, batch_axis=int("batch_first" in options))
    assert tcav.layers == ["blocks.0", "blocks.1", "blocks.2"]


def test_a_deep_transformer_is_read_at_late_blocks_whose_patches_count(untrained, sets):
    net = untrained(zoo.Transformer)
    net.blocks.extend(untrained(lambda: nn.TransformerEncoderLayer(12, 2, 8, batch_first=True)) for _ in range(9))
    assert ew.TCAV(net).fit(sets.concepts, sets.random[:9]).layers == ["blocks.6", "blocks.8", "blocks.10"]


def test_a_network_with_no_grids_is_read_at_its_hidden_layers(untrained, sets):
    net = untrained(lambda: nn.Sequential(nn.Flatten(), nn.Linear(256, 9), nn.Tanh(), nn.Linear(9, 3)))
    tcav = ew.TCAV(net, pooling="none")
    assert_like_captum(net, tcav, sets)
    assert tcav.layers[-1] == "2"


def test_an_in_place_relu_after_a_layer_changes_nothing(untrained, sets):
    def answer(inplace):
        # A linear layer returns a view of rows of pixels, which in-place work cuts out of autograd's graph.
        net = untrained(
            lambda: nn.Sequential(nn.Flatten(1, 2), nn.Linear(16, 4), nn.ReLU(inplace), nn.Flatten(), nn.Linear(64, 3))
        )
        return ew.TCAV(net, "1").fit(sets.concepts, sets.random).explain(sets.inputs, 0)

    assert torch.allclose(answer(True).sensitivities, answer(False).sensitivities, atol=1e-6)


class Bottleneck(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        self.narrow, self.down = nn.Conv2d(before, 2, 1), nn.Conv2d(2, after, 3, 2, 1)
        self.shortcut = nn.Conv2d(before, after, 1, 2)

    def forward(self, x):
        return (self.down(self.narrow(x)) + self.shortcut(x)).relu()


def test_layers_are_found_outside_residual_branches(untrained, sets):
    net = untrained(lambda: nn.Sequential(Bottleneck(1, 4), Bottleneck(4, 6), nn.Flatten(), nn.Linear(96, 3)))
    assert ew.TCAV(net).fit(sets.concepts, sets.random).layers == ["0", "1"]
    assert ew.TCAV(ew.Classifier(net, layers=["1.narrow", "2"])).fit(sets.concepts, sets.random).layers == [
        "1.narrow",
        "2",
    ]


def test_layers_that_cannot_serve_are_refused(untrained, sets):
    for name in ("unused", "nowhere"):
        with pytest.raises(ew.InputError, match=f"no layer '{name}'.*choose from: stem"):
            ew.TCAV(untrained(zoo.Residual), [name]).fit(sets.concepts, sets.random)


def test_a_network_that_mixes_its_batch_is_refused(net, sets):
    with pytest.raises(ew.InputError, match="other images of its batch"):
        ew.TCAV(zoo.Wrapped(net, before=lambda x: x - x.mean(0))).fit(sets.concepts, sets.random)


def test_the_gradient_is_the_logits_even_where_probabilities_saturate(net, sets):
    def slopes(after, target, **reading):
        wrapped = ew.Classifier(zoo.Wrapped(net, lambda scores: after(100 * scores)), **reading)
        return ew.TCAV(wrapped, "net.second").fit(sets.concepts, sets.random).explain(sets.mixed, target).sensitivities

    expected = slopes(lambda z: z, 2)
    for other in (
        slopes(lambda z: z.softmax(1), 2),
        slopes(lambda z: z.log_softmax(1), 2),
        slopes(lambda z: z[:, 2], "present"),
        -slopes(lambda z: z[:, 2].sigmoid(), "absent"),
        slopes(torch.sigmoid, 1, label=2, threshold=0.8),
    ):
        torch.testing.assert_close(other, expected)


def test_probabilities_with_no_logits_behind_them_are_named(net, sets):
    ensemble = zoo.Wrapped(net, lambda z: (z.softmax(1) + (z / 2).softmax(1)) / 2)
    with pytest.warns(UserWarning, match="stands in for the logit"):
        ew.TCAV(ensemble).fit(sets.concepts, sets.random).explain(sets.inputs, 0)


def test_each_image_passes_once_whatever_is_asked(net, sets):
    seen = []
    net.register_forward_pre_hook(lambda _, given: seen.append(len(given[0])))

    def passes(concepts, random, inputs, target):
        seen.clear()
        ew.TCAV(net).fit(concepts, random).compared().explain(inputs, target)
        return sum(seen)

    probes = passes(sets.concepts, sets.random[:30], sets.inputs, 0) - (34 + 30 + 12)
    more = sets.concepts | {"some of the top": sets.concepts["top"][:12]}
    assert passes(more, sets.random, sets.mixed, "all") == 34 + 60 + 24 + probes and probes <= 20


def test_ten_times_the_inputs_leave_no_more_activations_in_memory(untrained, sets):
    net = untrained(lambda: nn.Sequential(nn.Conv2d(1, 16, 3, 1, 1), nn.ReLU(), nn.Flatten(), nn.Linear(4096, 3)))
    tcav, inputs, held = ew.TCAV(net).fit(sets.concepts, sets.random), zoo.blobs(1280, seed=3)[0], []

    def count(*_):
        held.append(sum(each.numel() for each in gc.get_objects() if type(each) is torch.Tensor))

    gc.collect()
    gc.freeze()  # So that only new objects are searched.
    try:
        net[3].register_forward_hook(count)
        tcav.explain(inputs, 0)
    finally:
        gc.unfreeze()
    assert len(held) > 20 and held[-1] - held[2] < 4096


def test_small_networks_are_read_at_each_of_their_few_layers(untrained, sets):
    def layers(factory):
        return ew.TCAV(untrained(factory)).fit(sets.concepts, sets.random).layers

    def dense(*widths):
        return [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU(True))][:-1]

    def stages():
        return nn.Conv2d(1, 2, 3, padding=1), nn.ReLU(), nn.Conv2d(2, 2, 3, 2, 1), nn.ReLU(), nn.Flatten()

    assert layers(lambda: nn.Sequential(nn.Flatten(), *dense(256, 8, 8, 3, 3))) == ["2", "4", "6"]
    assert layers(lambda: nn.Sequential(*stages(), *dense(128, 3))) == ["1", "3"]
    assert layers(lambda: nn.Sequential(*stages(), *dense(128, 8, 3))) == ["1", "3", "6"]


@pytest.mark.parametrize("layers", [4, [4], [], nn.ReLU()])
def test_layers_are_given_by_name(net, layers):
    with pytest.raises(ew.InputError, match="named_modules"):
        ew.TCAV(net, layers)
