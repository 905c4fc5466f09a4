import numpy as np
import pytest
import torch
from scipy import ndimage

from elsewise.datasets import squares
from elsewise.datasets.training import train_classifier

DATA = squares.make_squares(400, seed=1)


def test_the_squares_lie_where_vagan_puts_them():
    assert DATA.subtypes.bincount().tolist() == [200, 100, 100]
    assert (DATA.masks.sum((1, 2, 3)) == 800 * DATA.labels).all()
    assert DATA.masks[DATA.labels == 1][..., 46:66, 46:66].all()
    corners = DATA.masks.clone()
    corners[..., 46:66, 46:66] = False
    for subtype, first in {1: 73, 2: 9}.items():
        starts = torch.stack([mask[0].nonzero()[0] for mask in corners[DATA.subtypes == subtype]])
        assert starts.unique().tolist() == list(range(first, first + 10))


def test_the_background_is_scipys_blur():
    noise = torch.randn(1, 1, 112, 112, generator=torch.Generator().manual_seed(0))[0, 0].numpy()
    blurred = ndimage.gaussian_filter(noise, 2.5, mode="nearest")
    drawn = squares._background(1, torch.Generator().manual_seed(0))[0, 0]
    assert np.allclose(drawn, blurred / blurred.std(), atol=1e-4)


def test_the_true_map_removes_squares_two_deviations_high():
    assert (DATA.images.amin((1, 2, 3)) == -1).all() and (DATA.images.amax((1, 2, 3)) == 1).all()
    assert torch.equal(DATA.true_maps < 0, DATA.masks)
    healed = (DATA.images + DATA.true_maps)[DATA.labels == 1].flatten(1)
    assert -DATA.true_maps[DATA.labels == 1].amin((1, 2, 3)) / healed.std(1) == pytest.approx([2] * 200, abs=1e-3)
    assert torch.equal(squares.make_squares(400, seed=1).images, DATA.images)


def test_the_classifier_learns_them():
    net = train_classifier(squares.build, DATA.images[:300], DATA.labels[:300], steps=60)
    assert (net(DATA.images[300:]).argmax(1) == DATA.labels[300:]).float().mean() > 0.95
