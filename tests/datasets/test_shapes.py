import colorsys
import itertools
import sys

import numpy as np
import pytest
import torch

from elsewise.core.errors import InputError
from elsewise.datasets import paper_classifiers, raycasting, shapes

RENDERED = shapes.RenderedShapes()


def test_splits_repeat_and_share_no_scene_in_any_hue():
    train, test = shapes.split_scenes(4000, 400, seed=3)
    assert torch.equal(test, shapes.split_scenes(4000, 400, seed=3)[1])
    assert not torch.equal(test, shapes.split_scenes(4000, 400, seed=4)[1])
    assert len(shapes.every_hue(torch.cat([train, test])).unique(dim=0)) == 4 * 4400
    assert shapes.labels(test).tolist() == [0, 1, 2, 3] * 100
    assert [len(column.unique()) for column in train.T] == [10, 10, 4, 8, 4, 15]


def test_each_surface_has_its_hue():
    for shape, (name, hue) in enumerate({"red": 0.0, "orange": 0.1, "blue": 0.6, "green": 0.3}.items()):
        scene = shapes.recoloured(torch.tensor([[8, 4, 0, 4, shape, 7]]), shapes.CLASSES.index(name))
        (image,) = RENDERED.images(scene)
        for (row, column), wanted in {(44, 2): 0.8, (25, 2): 0.4, (44, 32): hue}.items():
            assert colorsys.rgb_to_hsv(*image[:, row, column].tolist())[0] == pytest.approx(wanted, abs=0.02)
        assert (image[:, 0, 0] * 255).round().tolist() == [153, 226, 249]


def test_a_sphere_covers_the_area_that_perspective_gives():
    studio, scale = raycasting.STUDIO, 1.25
    radius = studio.sphere_radius * scale
    drop = studio.camera_height - radius
    half_angle = np.arcsin(radius / np.hypot(studio.camera_distance, drop))
    off_axis = np.arctan2(drop, studio.camera_distance) - studio.camera_pitch
    ellipse = (
        np.pi * np.sin(half_angle) ** 2 * np.cos(half_angle) / (np.cos(off_axis) ** 2 - np.sin(half_angle) ** 2) ** 1.5
    )
    flat = raycasting.Studio(ambient=1, headlight=0, lamplight=0)
    assert raycasting.cast("sphere", scale, 20, flat)[2].sum() == pytest.approx(ellipse * studio.focal_length**2, 0.01)


def test_the_true_map_recolours_the_object_alone():
    (scenes,) = shapes.split_scenes(12)
    maps = RENDERED.true_maps(scenes, 2)
    assert torch.allclose(RENDERED.images(scenes) + maps, RENDERED.images(shapes.recoloured(scenes, 2)), atol=1e-6)
    assert (maps.flatten(1).any(1) == (shapes.labels(scenes) != 2)).all()
    assert not maps[..., :12].any() and not maps[..., 52:].any()
    assert torch.equal(RENDERED.pixels(scenes[5:6]), RENDERED.pixels(scenes)[5:6])


@pytest.fixture
def published(tmp_path):
    """A part of the published file, chunked as that is, whose pictures are noise."""
    h5py = pytest.importorskip("h5py")
    steps = np.array(list(itertools.product([0, 7], [3], range(10), [0, 7], [2], [0, 8])))
    labels = steps * [0.1, 0.1, 0.1, 0.5 / 7, 1, 60 / 14] + [0, 0, 0, 0.75, 0, -30]
    images = np.random.default_rng(0).integers(256, size=(len(steps), 64, 64, 3), dtype=np.uint8)
    with h5py.File(tmp_path / "3dshapes.h5", "w") as file:
        file.create_dataset("images", data=images, chunks=(25, 4, 4, 1), compression="gzip")
        file["labels"] = labels
    return tmp_path / "3dshapes.h5", torch.tensor(steps), torch.tensor(images).permute(0, 3, 1, 2)


def test_the_published_file_is_read_in_any_order(published):
    path, scenes, images = published
    source, rows = shapes.PublishedShapes(path), [79, 3, 26, 3, 50, 0]
    assert torch.equal(source.pixels(scenes[rows]), images[rows])
    # Blue is six hues on from red, and this file has four scenes to a hue.
    assert torch.allclose(source.true_maps(scenes[41:42], 2), images[65:66] / 255 - images[41:42] / 255)
    with pytest.raises(InputError, match="lacks 1 of these"):
        source.pixels(torch.ones(1, 6).long())


def test_a_wrong_file_and_a_missing_extra_name_their_cure(published, monkeypatch):
    path = published[0]
    with sys.modules["h5py"].File(path, "a") as file:
        file["labels"][0, 3] = 0.1
    with pytest.raises(InputError, match=r"scale of 0\.1"):
        shapes.PublishedShapes(path)
    path.write_text("not HDF5")
    with pytest.raises(InputError, match="Cannot read"):
        shapes.PublishedShapes(path)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match=r'pip install "elsewise\[shapes\]"'):
        shapes.PublishedShapes(path)


@pytest.mark.parametrize(
    "call",
    [
        lambda: shapes.split_scenes(48000, 1),
        lambda: RENDERED.pixels(torch.tensor([[0, 0, 0, 0, 0, -1]])),
        lambda: RENDERED.pixels(torch.zeros(1, 6)),
        lambda: shapes.labels(torch.tensor([[0, 0, 2, 0, 0, 0]])),
        lambda: shapes.recoloured(torch.zeros(1, 6).long(), -1),
    ],
)
def test_bad_scenes_are_refused(call):
    with pytest.raises(InputError):
        call()


def test_the_papers_classifiers_have_the_sizes_in_its_tables():
    for net, shape, encoded, classes in [
        (paper_classifiers.shapes_classifier(), (3, 64, 64), (64, 4, 4), 4),
        (paper_classifiers.mnist_classifier(), (1, 28, 28), (256, 2, 2), 10),
    ]:
        assert net[:4](torch.zeros(2, *shape)).shape[1:] == encoded
        assert net(torch.zeros(2, *shape)).shape == (2, classes)
