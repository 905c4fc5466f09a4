import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

import elsewise as ew
import zoo
from elsewise.report import figures


def section(page, name):
    return re.search(f'data-test="{name}".*?</section>', page, re.S)[0]


def pictures(html):
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(data)))) for data in re.findall('base64,([^"]+)', html)]


def test_the_page_needs_nothing_else_and_shows_the_answer_itself(maps, images, tmp_path):
    answer = maps.explain(images[:2], "bottom")
    page = ew.report(answer, tmp_path / "page.html").read_text("utf-8")
    assert not re.search(r'(src|href)="(?!data:)|url\(|<script', page)
    shown = pictures(section(page, "answers"))
    assert np.array_equal(shown[2][..., 0], (answer.counterfactuals[0, 0] * 255).round())
    red_less_blue = shown[1][..., 0].astype(int) - shown[1][..., 2]
    changed = answer.maps[0, 0].abs() > 0.1
    assert np.array_equal(red_less_blue[changed] > 0, answer.maps[0, 0][changed] > 0)
    assert len(pictures(section(page, "grid"))) == 2 * (1 + 2 * 3)
    assert len(pictures(section(page, "slides"))) == 2 * (1 + 2 * 9)
    with pytest.raises(ew.InputError, match="exists"):
        ew.report(answer, tmp_path / "page.html")


def test_with_every_class_as_target_the_grid_still_holds_every_input(maps, images, tmp_path):
    page = ew.report(maps.explain(images[:30], "all"), tmp_path / "page.html").read_text("utf-8")
    assert section(page, "grid").count('alt="Input') == 30


def test_names_stay_text_and_drift_is_shown(net, images, tmp_path):
    classifier = ew.Classifier(net, classes=['<img src=x onerror="1">', "b", "{{ 7 * 7 }}"], label="b")
    answer = ew.CounterfactualMaps(classifier).fit(images, steps=50, progress=False).explain(images[:3], "present")
    drift = section(ew.report(answer, tmp_path / "page.html").read_text("utf-8"), "drift")
    assert "&lt;img src=x" in drift and "{{ 7 * 7 }}" in drift and "<img" not in drift
    assert f"{answer.drift[:, 0].abs().max():.3f}" in drift


def test_a_volume_with_no_affine_shows_three_planes_and_claims_no_side(tmp_path):
    images, labels = zoo.blobs(30, (1, 9, 6, 7))
    net = zoo.trained(lambda: zoo.Plain(dims=3), images, labels)
    answer = ew.CounterfactualMaps(net).fit(images, steps=3, progress=False).explain(images[:1], 1)
    drawn = figures.panels(answer, 0, 1.0)
    assert answer.affines is None and not drawn.input[:, :10].any() and not drawn.input[:, -10:].any()
    page = ew.report(answer, tmp_path / "page.html").read_text("utf-8")
    assert "at voxel " in page and "left and right are unknown" in page and "(L)" not in page


def test_in_a_notebook_an_answer_is_a_picture(maps, images):
    few, many = (Image.open(io.BytesIO(maps.explain(images[:count], 1)._repr_png_())) for count in (3, 90))
    assert few.format == "PNG" and few.width < many.width < 1200
