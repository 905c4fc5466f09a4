from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.stats import permutation_test
from sklearn.linear_model import RidgeClassifier

from elsewise.concepts import vectors
from elsewise.concepts.significance import deals_needed, labellings, ranks, shortfall
from elsewise.concepts.vectors import METHODS, Separator, held_out_likeness


def sample(count, width, seed=0):
    return torch.randn(count, width, generator=torch.Generator().manual_seed(seed)) + 3


def plain_step(method, features, labels):
    difference = features[labels].mean(0) - features[~labels].mean(0)
    if method == "means":
        return difference
    penalty = vectors.RIDGE * float(features.var(0, correction=0).sum())
    normal = torch.tensor(RidgeClassifier(penalty).fit(features.double(), labels).coef_).float().flatten()
    return normal * (normal @ difference) / (normal @ normal)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("width", [4, 90])
def test_steps_are_those_of_plain_means_and_of_scikit_learn(method, width):
    features, labels, kept = sample(30, width), np.arange(30) < 8, np.arange(30) % 3 > 0
    separator = Separator(method, features, np.arange(30), labels)
    step, mirrored = separator.steps(np.stack([labels, ~labels])).float() @ features
    torch.testing.assert_close(step, plain_step(method, features, labels), atol=1e-4, rtol=0)
    torch.testing.assert_close(mirrored, -step)
    part = separator.steps_among(kept[None]).float()[0] @ features
    torch.testing.assert_close(part, plain_step(method, features[kept], labels[kept]), atol=1e-4, rtol=0)


@pytest.mark.parametrize("method", METHODS)
def test_accuracy_is_held_out(method):
    labels, noise = np.arange(120) < 40, sample(120, 2000)

    def accuracy(features):
        places = held_out_likeness(Separator(method, features, np.arange(120), labels), features, 0)
        return vectors.balanced_accuracy(places, labels)

    assert 0.4 < accuracy(noise) < 0.6  # On the images that it was found from, it would be 1.
    assert accuracy(noise + torch.from_numpy(labels)[:, None]) == 1


def effects(method, features, gradients, examples, deals=2000):
    dealt = np.vstack(list(labellings(examples, len(features) - examples, deals, np.random.default_rng(0))))
    separator = Separator(method, features, np.arange(len(features)), dealt[0])
    return (separator.steps(dealt) @ (features @ gradients.T).double()).numpy()


@pytest.mark.parametrize(("examples", "tolerance"), [(5, 1e-12), (12, 0.03)])
def test_p_values_are_scipys(examples, tolerance):
    features, gradient = sample(2 * examples, 6), sample(1, 6, 1) - 3
    sides = (features @ gradient[0]).double().numpy().reshape(2, -1)
    exact = permutation_test(sides, lambda a, b, axis: abs(a.mean(axis) - b.mean(axis)), alternative="greater")
    assert ranks(effects("means", features, gradient, examples)).p_value[0] == pytest.approx(
        exact.pvalue, abs=tolerance
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("examples", [2, 4])
def test_of_all_possible_concepts_exactly_the_allowed_share_is_significant(method, examples):
    features, gradients = sample(9, 5).exp(), (sample(6, 5, 1) - 3) * torch.logspace(0, 3, 6)[:, None]
    least = []
    for chosen in combinations(range(9), examples):
        order = [*chosen, *(row for row in range(9) if row not in chosen)]
        least.append(ranks(effects(method, features[order], gradients, examples)).p_of_all.min())
    np.testing.assert_allclose(np.sort(least), np.arange(1, len(least) + 1) / len(least))


def test_layers_that_agree_cost_no_power_and_a_dead_one_is_never_significant():
    one = effects("means", sample(40, 3), sample(1, 3, 1), 10)
    ranked = ranks(np.hstack([one, 1e3 * one, 0 * one]))
    assert ranked.p_of_all.tolist() == [ranked.p_value[0], ranked.p_value[0], 1]


def test_enough_deals_are_made_for_many_concepts():
    assert 500 / deals_needed(500, 0.01) < 0.01 / 5


def test_the_images_said_to_be_needed_are_just_enough():
    # 3 + 6 images can be dealt in 84 ways and 3 + 5 in 56. The 70 ways of 4 + 4 tie in pairs.
    assert "at least 5 examples, or 6 counter-examples" in shortfall("a", 3, 4, 3, 0.05)
    assert shortfall("a", 3, 5, 3, 0.05) and not shortfall("a", 3, 6, 3, 0.05) and not shortfall("a", 5, 4, 3, 0.05)
