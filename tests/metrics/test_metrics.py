import numpy as np
import pytest
import torch
from scipy import linalg, stats
from sklearn.neighbors import KNeighborsClassifier

import zoo
from elsewise.metrics.correlation import ncc
from elsewise.metrics.distances import energy_distance
from elsewise.metrics.frechet import Sample, class_distances, frechet_distance
from elsewise.metrics.judges import NeighbourJudge
from elsewise.metrics.second_network import SmallNetwork

RANDOM = torch.Generator().manual_seed(0)
REAL, CLASSES, ASKED = (
    torch.rand(700, 1, 4, 4, generator=RANDOM),
    torch.arange(700) % 4,
    torch.rand(50, 1, 4, 4, generator=RANDOM),
)


def test_the_vote_is_scikit_learns_and_can_leave_an_image_out():
    peer, judge = KNeighborsClassifier(5).fit(REAL.flatten(1), CLASSES), NeighbourJudge(REAL, CLASSES)
    assert judge.vote(ASKED).tolist() == peer.predict(ASKED.flatten(1)).tolist()
    left_out = [np.bincount(CLASSES[rows]).argmax() for rows in peer.kneighbors()[1]]
    assert judge.vote(REAL, torch.arange(700)).tolist() == left_out


def test_the_nearest_real_distance_is_brute_forces():
    targets = torch.arange(50) % 5
    found = NeighbourJudge(REAL, CLASSES).nearest_l1(ASKED, targets)
    for image, target, distance in zip(ASKED, targets, found):
        expected = (REAL[target == CLASSES] - image).abs().flatten(1).mean(1).min() if target < 4 else torch.nan
        assert float(distance) == pytest.approx(float(expected), nan_ok=True, rel=1e-5)


def test_the_energy_distance_of_two_normals_has_its_closed_form():
    first, second = torch.randn(2, 3000, 1, generator=torch.Generator().manual_seed(1))
    assert energy_distance(first, second) == pytest.approx(0, abs=0.005)
    assert energy_distance(first, second + 10) == pytest.approx(20 - 4 / np.sqrt(np.pi), abs=0.1)


def test_ncc_is_scipys_pearson_for_each_image():
    maps = 3 * REAL[:50] + ASKED + 7
    expected = [stats.pearsonr(one.flatten(), other.flatten()).statistic for one, other in zip(maps, ASKED)]
    assert ncc(maps, ASKED).tolist() == pytest.approx(expected, abs=1e-5)
    assert ncc(1e-20 * ASKED, -ASKED).tolist() == pytest.approx([-1] * 50)


def test_a_flat_map_scores_zero_and_a_flat_truth_nothing():
    flat = torch.full_like(ASKED, 0.1)
    assert not ncc(flat, ASKED).any() and ncc(ASKED, flat).isnan().all()


@pytest.mark.filterwarnings("ignore:.*singular")
@pytest.mark.parametrize("rows", [400, 9])
def test_the_frechet_distance_is_that_of_scipys_matrix_root(rows):
    random = np.random.default_rng(0)
    first, second = (random.normal(size=(n, 12)) @ random.normal(size=(12, 12)) + n / 300 for n in (rows, 300))
    one, other = np.cov(first.T), np.cov(second.T)
    spreads = np.trace(one + other - 2 * linalg.sqrtm(one @ other).real)
    expected = np.square(first.mean(0) - second.mean(0)).sum() + spreads
    assert frechet_distance(torch.tensor(first), torch.tensor(second)) == pytest.approx(expected, rel=1e-6)


def test_the_frechet_distance_of_two_normals_has_its_closed_form():
    first, second = torch.randn(2, 100_000, 2, generator=torch.Generator().manual_seed(2))
    stretched = second * torch.tensor([3, 0.5]) + torch.tensor([1, -2])
    assert frechet_distance(first, stretched) == pytest.approx(1 + 2**2 + 2**2 + 0.5**2, rel=0.02)
    assert frechet_distance(first, first) == pytest.approx(0, abs=1e-9)


def test_a_class_is_measured_at_the_size_of_its_floor():
    rows = REAL.flatten(1)
    reference, edited, real = (Sample(rows[part], CLASSES[part]) for part in np.split(np.arange(700), [400, 660]))
    found = class_distances(1, reference, edited, Sample(edited.features + 1, edited.classes), real)
    assert found["frechet_images"] == 10 and found["frechet_unedited"] > 5 * found["frechet"]
    assert found["frechet"] == frechet_distance(rows[401:441:4], rows[1:400:4])
    assert found["frechet_floor"] == frechet_distance(rows[661::4], rows[1:400:4])
    assert class_distances(1, Sample(rows[:20], CLASSES[:20]), edited, edited, real)["frechet"] is None


@pytest.mark.parametrize("shape", [(3, 70, 9), (1, 7, 6, 5)])
def test_the_small_network_learns_any_shape_and_class_numbers(shape):
    images, labels = zoo.blobs(60, shape)
    network = SmallNetwork(1000 * images[:45], 7 * labels[:45])
    assert torch.equal(network.look(1000 * images[45:])[0], 7 * labels[45:])
