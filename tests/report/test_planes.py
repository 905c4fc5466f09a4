import numpy as np
import pytest
from PIL import Image, ImageDraw

from elsewise.report.pixels import POSITIVE
from elsewise.report.planes import MARGIN, place_text, strongest_place, three_planes
from scan_zoo import AFFINE, MARK, ORDERS, SHAPE, head, in_order


def drawn(order, **options):
    change = np.zeros(SHAPE, "f4")
    change[MARK] = 0.9
    change[2, 10, 6] = 1
    image, change = in_order(head(), order), in_order(change, order).get_fdata()
    place = place_text(strongest_place(change), image.affine)
    return three_planes(image.get_fdata(), image.affine, change, scale=0.5, **options), place


def shows(edge, letter):
    """Say whether the only ink in a tile's margin is this letter."""
    ImageDraw.Draw(alone := Image.new("L", (20, 20))).text((2, 2), letter, 255)
    found = Image.fromarray(edge[..., 0])
    return np.array_equal(found.crop(found.getbbox()), alone.crop(alone.getbbox()))


@pytest.mark.parametrize("order", ORDERS)
def test_a_mark_on_the_left_is_drawn_beside_the_l(order):
    picture, place = drawn(order)
    assert place == "-14, 5, 10 mm" and np.array_equal(picture, drawn("RAS")[0])
    for tile, letters, is_right in zip(np.split(picture, 3, 1), ["PA", "LR", "LR"], [True, False, False]):
        down, across = np.argwhere((tile == POSITIVE).all(2)).mean(0) / tile.shape[:2]
        assert down < 0.5 and (across > 0.5) == is_right
        assert shows(tile[:, :MARGIN], letters[0]) and shows(tile[:, -MARGIN:], letters[1])


def test_thick_slices_keep_their_true_proportions():
    picture = three_planes(np.ones(SHAPE), AFFINE, window=(0, 2), side=120)
    sides = [np.ptp(np.argwhere((tile == 128).all(2)[:, MARGIN:-MARGIN]), 0) + 1 for tile in np.split(picture, 3, 1)]
    assert np.array_equal(sides, 2 * np.array([[50, 32], [50, 48], [32, 48]]))  # In mm.


def test_a_lone_voxel_does_not_draw_the_planes_from_a_region():
    change = np.zeros(SHAPE)
    change[MARK], change[10, 1, 1] = -0.5, 1
    assert change[strongest_place(change)] == -0.5
