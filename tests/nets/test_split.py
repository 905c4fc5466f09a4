"""Where a network is cut, and that its halves give the whole."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import elsewise as ew
import zoo
from swap_zoo import Halved, made


def asked(net, images):
    return ew.FeatureSwap(net).explain(images[:4], images[4:8])


def same_edits(ours, theirs):
    places = ([[(edit.cell, edit.source) for edit in edits] for edits in each.edits] for each in (ours, theirs))
    return any(ours.edits) and next(places) == next(places)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    "dressed",
    [
        lambda net, x: torch.jit.trace(net, x),
        lambda net, _: zoo.Wrapped(net, before=lambda x: x.contiguous(memory_format=torch.channels_last)),
        lambda net, _: zoo.Wrapped(net, lambda scores: scores.softmax(1)),
        lambda net, _: zoo.Wrapped(net, lambda scores: scores.squeeze().log_softmax(1)),
        lambda net, _: zoo.Wrapped(net, before=lambda x: x.clone() * 1 if x[0, 0, 0, 0] > 0 else x),
    ],
)
def test_the_spelling_of_a_network_changes_nothing(dressed):
    net, images = made("pooled")
    answer = asked(dressed(net, images), images)
    assert answer.setup.head == "linear" and same_edits(answer, asked(net, images))


def test_a_head_that_writes_through_a_view_is_run_whole():
    def head(net, grid, _):
        pooled = torch.zeros(len(grid), 6)
        pooled[:, :3], pooled[:, 3:] = grid.mean((2, 3)).chunk(2, 1)
        return net.linear(pooled)

    (net, images), other = made("pooled"), Halved(head).eval()
    other.load_state_dict(net.state_dict())
    ours, theirs = (ew.FeatureSwap(each, max_edits=3).explain(images[:2], images[6:8]) for each in (other, net))
    assert ours.setup.head == "unrecorded" and same_edits(ours, theirs)


@pytest.mark.parametrize(("name", "bypassed"), [("pooled", False), ("skip", True), ("class token", False)])
def test_a_way_round_the_grid_is_noted(name, bypassed):
    assert asked(*made(name)).setup.bypassed == bypassed


def test_a_named_layer_is_the_cut(net, images):
    answer = asked(ew.Classifier(net, layers=["first"]), images)
    assert (answer.grid, answer.setup.layer) == ((8, 8), "first") and any(answer.edits)
    assert (asked(net, images).grid, asked(zoo.Residual(), images).grid) == ((3, 3), (4, 4))


@pytest.mark.parametrize("first", [nn.Identity(), nn.BatchNorm2d(1), nn.Conv2d(1, 256, 16)])
def test_a_network_with_no_spatial_layer_is_refused(first, images):
    with pytest.raises(ew.InputError, match="no spatial layer"):
        asked(nn.Sequential(first, nn.Flatten(), nn.Linear(256, 8), nn.ReLU(), nn.Linear(8, 3)), images)


@pytest.mark.parametrize("before", [lambda x: x - x.mean(0), lambda x: F.dropout(x, 0.9)])
def test_scores_that_depend_on_the_batch_or_on_chance_are_refused(net, images, before):
    with pytest.raises(ew.InputError, match="run again alone"):
        asked(zoo.Wrapped(net, lambda scores: scores / 10, before), images)


@pytest.mark.parametrize(
    ("before", "aligned"),
    [
        (lambda x: F.interpolate(x, 48, mode="bilinear"), True),
        (lambda x: (x - x.mean((2, 3), keepdim=True)) / x.std((2, 3), keepdim=True), True),
        (lambda x: x / x.amax((2, 3), keepdim=True), True),
        (lambda x: x.flip(3), False),
        (lambda x: x.transpose(2, 3), False),
        (lambda x: x[..., 10:-10, 10:-10], False),
    ],
)
def test_an_image_that_moves_on_its_way_in_is_noticed(net, images, before, aligned, recwarn):
    answer = asked(zoo.Wrapped(net, before=before), F.interpolate(images, 64))
    assert answer.setup.aligned == aligned != any("wrong place" in str(each.message) for each in recwarn)
