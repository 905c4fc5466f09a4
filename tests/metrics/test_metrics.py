import numpy as np
import pytest
import torch
from sklearn.neighbors import KNeighborsClassifier

from elsewise.metrics.distances import energy_distance
from elsewise.metrics.judges import NeighbourJudge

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
