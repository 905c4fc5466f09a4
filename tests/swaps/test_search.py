"""The searches against their definitions."""

import pytest
import torch
from torch import nn

import elsewise as ew
from elsewise.swaps import trials
from swap_zoo import CLASSES, NETS, Oracle, made

FLIPPED = ("found", "optimal")


@pytest.mark.parametrize("name", NETS)
def test_greedy_edits_are_those_of_the_exhaustive_search(name):
    net, images = made(name)
    count = 2 if name == "branching" else 6
    distractors = images[6 : 6 + count]
    answer = ew.FeatureSwap(net).explain(images[:count], distractors)
    assert answer.setup.head == NETS[name][0] and any(answer.edits)
    assert torch.equal(answer.target, net(distractors).argmax(1))
    for row, edits in enumerate(answer.edits):
        oracle, target = Oracle(net, images[row], distractors[[row]]), answer.target[row]
        assert answer.grid == oracle.grid
        pairs = oracle.pairs(edits, row)
        assert pairs == oracle.greedy(target)
        steps = [oracle.logits([pairs[:count]]).softmax(1)[0, target].item() for count in range(len(pairs) + 1)]
        assert [answer.probability_before[row].item(), *(e.probability for e in edits)] == pytest.approx(
            steps, abs=1e-4
        )
        assert (answer.status[row] in FLIPPED) == bool(edits)
        assert answer.status[row] != "optimal" or answer.setup.head == "linear"


@pytest.mark.parametrize("name", ["pooled", "flattened", "flattened MLP", "max", "class token", "median"])
def test_several_distractors_and_ties(name):
    """Twins tie exactly, and the first must win; the second is there to be used after it."""
    net, images = made(name)
    distractors = images[[7, 7, 8]]
    target = int(net(images[7:8]).argmax())
    answer = ew.FeatureSwap(net).explain(images[:4], distractors.expand(4, *distractors.shape), target)
    assert any(answer.edits)
    for image, edits in zip(images, answer.edits):
        oracle = Oracle(net, image, distractors)
        assert oracle.pairs(edits) == oracle.greedy(target)


class Cells(nn.Module):
    """Its input is its grid, so that a test can choose the features."""

    def __init__(self, weights, bias, pooled, after=lambda x: x):
        super().__init__()
        self.same, self.pooled, self.after = nn.AvgPool2d(1), pooled, after
        self.weights, self.bias = nn.Parameter(weights), nn.Parameter(bias)

    def extract(self, x):
        return self.same(x), x

    def head(self, grid, _):
        return self.after((grid.sum((2, 3)) if self.pooled else grid.flatten(1)) @ self.weights + self.bias)

    def forward(self, x):
        return self.head(*self.extract(x))


def random_cells(pooled, seed, classes=CLASSES, grid=(2, 2), count=12):
    random = torch.Generator().manual_seed(seed)
    weights = torch.randn(5 * (1 if pooled else grid[0] * grid[1]), classes, generator=random)
    images = torch.randn(2, count, 5, *grid, generator=random)
    return Cells(weights, torch.randn(classes, generator=random), pooled), *images


@pytest.mark.parametrize("after", [lambda x: x, nn.LeakyReLU(0.5)])
def test_equal_cells_and_equal_sources_are_taken_in_reading_order(after):
    net = Cells(torch.eye(2), torch.zeros(2), True, after)
    image, distractor = torch.eye(2).view(2, 1, 2, 1, 1).expand(-1, -1, -1, 3, 3)
    edits = ew.FeatureSwap(net).explain(image, distractor).edits[0]
    assert [(edit.cell, edit.source) for edit in edits] == [(divmod(n, 3), divmod(n, 3)) for n in range(5)]


@pytest.mark.parametrize("pooled", [True, False])
def test_the_fewest_edits_are_those_of_brute_force(pooled):
    statuses, beaten = set(), 0
    for seed in range(2):
        net, images, distractors = random_cells(pooled, seed, classes=14, count=25)
        target = torch.arange(25) % 14
        exact, plain = (ew.FeatureSwap(net, how).explain(images, distractors, target) for how in ("fewest", "greedy"))
        for row in (row for row, status in enumerate(exact.status) if status != "already"):
            oracle = Oracle(net, images[row], distractors[[row]])
            least, pairs = oracle.fewest(target[row]), oracle.pairs(exact.edits[row], row)
            assert (exact.status[row], len(pairs)) == (("optimal", least) if least else ("infeasible", 0))
            if pairs:
                assert all(len(set(side)) == least for side in zip(*pairs))
                assert oracle.logits([pairs]).argmax() == target[row]
            assert plain.status[row] != "optimal" or len(plain.edits[row]) == least
            assert plain.status[row] != "infeasible" or not least
            beaten += len(plain.edits[row]) != len(pairs)
        statuses.update(exact.status)
    assert beaten and {"optimal", "infeasible"} <= statuses


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize("scale", [0.01, 1, 300])
def test_no_bound_rules_out_the_best_edit_among_many_classes(pooled, scale):
    net, images, distractors = random_cells(pooled, 2, classes=60, grid=(2, 3))
    net = Cells(scale * net.weights, scale * net.bias, pooled)
    answer = ew.FeatureSwap(net).explain(images, distractors)
    assert max(map(len, answer.edits)) > 2
    for row, edits in enumerate(answer.edits):
        oracle, target = Oracle(net, images[row], distractors[[row]]), answer.target[row]
        pairs, expected = oracle.pairs(edits, row), oracle.greedy(target)
        # The oracle's probability rounds to one for several last edits, if the logits are huge.
        assert len(pairs) == len(expected) and pairs[:-1] == expected[:-1] and (scale > 1 or pairs == expected)


def test_a_tie_with_an_earlier_class_is_no_flip_and_no_proof():
    net = Cells(torch.eye(2), torch.zeros(2), True)
    image, distractor = torch.eye(2).view(2, 1, 2, 1, 1).expand(-1, -1, -1, 2, 2)
    answer = ew.FeatureSwap(net, "fewest").explain(image, distractor)
    assert len(answer.edits[0]) == 3 and answer.status == ["found"] and "Rounding" in answer.notes[0]


def test_huge_logits_change_no_edit():
    net, images, distractors = random_cells(True, 0, classes=2, grid=(3, 3))
    steep = Cells(1e4 * net.weights, 1e4 * net.bias, True)
    usual, other = (ew.FeatureSwap(each).explain(images, distractors).edits for each in (net, steep))
    assert any(usual) and [[(e.cell, e.source) for e in row] for row in usual] == [
        [(e.cell, e.source) for e in row] for row in other
    ]


@pytest.mark.parametrize("search", ["greedy", "fewest"])
def test_limits_of_time_and_of_edits(search):
    net, images, distractors = random_cells(True, 1, grid=(4, 4))
    counts = [len(edits) for edits in ew.FeatureSwap(net, search).explain(images, distractors).edits]
    hurried = ew.FeatureSwap(net, search, seconds=1e-9).explain(images, distractors)
    short = ew.FeatureSwap(net, search, max_edits=1).explain(images, distractors)
    assert max(counts) > 1
    for row in (row for row, count in enumerate(counts) if count > 1):
        assert (hurried.status[row], short.status[row]) == ("timeout", "not_found")
        assert not hurried.edits[row] and not short.edits[row]


def test_the_fewest_edits_are_refused_for_a_head_that_only_seems_linear():
    net, images = made("nearly linear")
    with pytest.raises(ew.InputError, match="only for a linear head"):
        ew.FeatureSwap(net, "fewest").explain(images[:2], images[2:4])


@pytest.mark.parametrize("name", ["flattened MLP", "class token", "branching"])
def test_a_slow_head_gets_a_shortlist_and_says_so(name, monkeypatch):
    net, images = made(name)
    usual = ew.FeatureSwap(net).explain(images[:2], images[6:8])
    monkeypatch.setattr(trials, "MOST_WORK", 0)
    monkeypatch.setattr(trials, "SHORTLIST_WORK", 0)
    answer = ew.FeatureSwap(net).explain(images[:2], images[6:8])
    assert answer.status == usual.status and any(answer.edits)
    for row in (row for row, edits in enumerate(answer.edits) if edits):
        oracle = Oracle(net, images[row], images[[6 + row]])
        assert oracle.logits([oracle.pairs(answer.edits[row], row)]).argmax() == answer.target[row]
        assert "gradient favours" in answer.notes[row] and len(answer.edits[row]) <= len(usual.edits[row]) + 1
    if name != "branching":
        assert ew.FeatureSwap(net, exhaustive=True).explain(images[:2], images[6:8]).notes == usual.notes
