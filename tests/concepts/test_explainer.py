import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import TensorDataset

import elsewise as ew
import scan_zoo
import zoo
from elsewise.concepts import fitting
from elsewise.concepts import sets as image_sets


class Left(nn.Module):
    """Its second logit is the brightness of the left half, under a linear head. It is blind to the right half."""

    def __init__(self):
        super().__init__()
        self.pool = nn.AvgPool2d(2)

    def forward(self, x):
        return self.pool(x)[..., :2].sum((1, 2, 3))[:, None] * torch.tensor([0.0, 1.0])


def noise(count, seed, left=0.0, right=0.0):
    images = torch.randn(count, 1, 8, 8, generator=torch.Generator().manual_seed(seed))
    return images + torch.tensor([left, right]).repeat_interleave(4)


@pytest.mark.parametrize("method", ["means", "classifier"])
def test_at_the_last_layer_scores_collapse_and_the_test_still_tells(method):
    concepts = {"used": noise(30, 1, left=0.5), "opposed": noise(30, 2, left=-0.5), "ignored": noise(30, 3, right=2)}
    table = ew.TCAV(Left(), method=method).fit(concepts, random=noise(100, 4)).explain(noise(9, 5), target=1).table
    used, opposed, ignored = table.itertuples()
    assert table.score.isin([0, 1]).all() and (used.score, opposed.score) == (1, 0)
    assert table.significant.tolist() == [True, True, False] and table.significant.dtype == bool
    assert used.effect_low < 8 * 0.5 < used.effect_high and opposed.effect < 0
    assert abs(ignored.effect) < min(ignored.random_effect, used.effect / (5 if method == "means" else 3))
    assert ignored.accuracy > 0.95 and ignored.score_low < 0.1 and ignored.score_high > 0.9 and used.score_low > 0.6
    assert table.p_corrected.tolist() == pytest.approx((3 * table.p_value).clip(upper=1).tolist())


def test_meaningless_concepts_are_seldom_significant(net):
    pool = zoo.blobs(400, seed=7)[0]
    tables = []
    for trial in range(40):
        one, other, random, inputs = pool[np.random.default_rng(trial).permutation(400)[:60]].split([10, 25, 15, 10])
        tables.append(ew.TCAV(net).fit({"a": one, "b": other}, random).explain(inputs, "all").table)
    assert sum(table.significant.any() for table in tables) <= 5
    assert 0.4 < pd.concat(tables).p_value.mean() < 0.6


def test_a_seed_repeats_and_the_concepts_order_does_not_matter(net, sets):
    def table(concepts, seed):
        answer = ew.TCAV(net).fit(concepts, sets.random, seed=seed).explain(sets.inputs, 1)
        return answer.table.sort_values(["concept", "layer"], ignore_index=True)

    usual = table(sets.concepts, 3)
    assert usual.equals(table(sets.concepts, 3)) and not usual.equals(table(sets.concepts, 4))
    pd.testing.assert_frame_equal(usual, table(dict(reversed(sets.concepts.items())), 3), atol=1e-4)


def test_an_audit_scores_each_class_on_its_own_images(tcav, sets):
    audit = tcav.explain(sets.mixed, sets.labels)
    for other in (tcav.explain(TensorDataset(sets.mixed, sets.labels), "labels"), tcav.explain(sets.mixed)):
        assert other.table.equals(audit.table)
    alone = tcav.explain(sets.mixed[sets.labels == 2], "bottom").table
    among = audit.table[audit.table.target == 2].reset_index(drop=True)
    columns = ["concept", "layer", "class_name", "score", "effect", "p_value", "inputs"]
    pd.testing.assert_frame_equal(among[columns], alone[columns], atol=1e-4)
    own = audit.table[audit.table.concept == audit.table.class_name]
    assert len(own) == 4 and own.significant.all() and (own.effect > 0).all()


def test_a_set_of_classes_is_scored_on_all_the_images(tcav, sets):
    answer = tcav.explain(sets.inputs, {"bottom", 0})
    assert answer.target.tolist() == [0, 2] * 12 and (answer.table.inputs == 12).all()
    torch.testing.assert_close(answer.sensitivities[1::2], tcav.explain(sets.inputs, 2).sensitivities)
    rows = answer.by_input.query("input == '03' and target == 2 and concept == 'bottom' and layer == 'first'")
    assert rows.sensitivity.tolist() == [float(answer.sensitivities[7, 1, 0])]
    assert "p_value" in repr(answer) and "<table" in answer._repr_html_()


def test_own_counter_examples_and_comparisons(tcav, net, sets):
    top, bottom = sets.concepts.values()
    own = ew.TCAV(net).fit(sets.concepts, sets.random, against={"top": bottom})
    assert own.explain(sets.inputs, 0).table.against.tolist() == ["not top"] * 2 + ["random"] * 2
    torch.testing.assert_close(own.vector("bottom", "first"), tcav.vector("bottom", "first"))
    with torch.no_grad():
        difference = net.first(top).mean(0) - net.first(bottom).mean(0)
    for each in (own, tcav.compared(), ew.TCAV(net).fit(sets.concepts)):
        torch.testing.assert_close(each.vector("top", "first"), difference / difference.norm())
    assert tcav.compared("bottom", "top").explain(sets.inputs, 0).table.against.tolist()[1:3] == ["top", "bottom"]
    assert set(tcav.explain(sets.inputs, 0).table.against) == {"random"}


def test_a_network_trained_on_since_the_fit_is_refused(net, sets):
    tcav = ew.TCAV(net).fit(sets.concepts, sets.random)
    net.head.weight.data *= 2
    with pytest.raises(ew.InputError, match="other weights"):
        tcav.explain(sets.inputs, 0)


def test_duplicates_are_found_by_content(net, sets, tmp_path):
    for name, image in (("own", sets.inputs[0]), ("copied", sets.random[5])):
        Image.fromarray((image[0] * 255).round().byte().numpy()).save(tmp_path / f"{name}.png")
    with pytest.raises(ew.InputError, match=r"same images.*'a' and in 'random'.*1 of them.*copied.png.* and 05"):
        ew.TCAV(net).fit({"a": tmp_path}, sets.random.double().numpy())
    with pytest.warns(UserWarning, match="'top' holds 40 duplicates"):
        tcav = ew.TCAV(net).fit({"top": sets.concepts["top"].repeat(3, 1, 1, 1)}, sets.random)
    assert tcav.fitted.concepts[0].examples == 20
    with pytest.warns(UserWarning, match="4 of the inputs are also examples"):
        tcav.explain(sets.concepts["top"][:4], 0)


def test_too_few_images_are_named_with_the_number_needed(net, sets):
    tcav = ew.TCAV(net).fit({"top": sets.concepts["top"][:3]}, sets.random[1:3])
    with pytest.warns(UserWarning, match="needs at least 8 examples, or 5 counter-examples"):
        answer = tcav.explain(sets.inputs, 0)
    assert answer.table.p_value.tolist() == [0.1, 0.1] and not answer.table.significant.any()
    assert answer.table.notna().all(axis=None)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda x, r: ({"a": x[:0]}, r), "set 'a': There are no images"),
        (lambda x, r: ({"a": []}, r), "set 'a': There are no images"),
        (lambda x, r: ({"a": x}, r[:0]), "set 'random': There are no images"),
        (lambda x, r: ({"a": x[[0, 0, 0]]}, r), "only one distinct image"),
        (lambda x, r: ({}, r), "No concepts"),
        (lambda x, r: (x, r), "No concepts"),
        (lambda x, r: ({"a": x},), "nothing to test 'a' against"),
        (lambda x, r: ({"a": x, "b": x},), "hold the same images"),
        (lambda x, r: ({"random": x}, r), "cannot be called 'random'"),
        (lambda x, r: ({"a": x * 255}, r), "one scale"),
        (lambda x, r: ({"a": x[..., :8]}, r), "1×16×8.*1×16×16"),
        (lambda x, r: ({"a": x / (x > 0.5)}, r), "set 'a'.*NaN or infinite"),
    ],
)
def test_bad_sets_are_named(net, sets, given, message):
    with pytest.raises(ew.InputError, match=message):
        ew.TCAV(net).fit(*given(sets.inputs, sets.random))


def test_bad_questions_are_named(tcav, net, sets):
    for ask, message in [
        (lambda: tcav.explain(sets.inputs, [0, 1]), "or a set such as"),
        (lambda: tcav.explain(sets.inputs, "labels"), "00 has no label"),
        (lambda: tcav.explain(sets.inputs, 0, alpha=5), "alpha is 5"),
        (lambda: tcav.explain(sets.inputs * 255, 0), "one scale"),
        (lambda: tcav.compared("top"), "at least two"),
        (lambda: tcav.vector("side", "first"), "no concept 'side'"),
        (lambda: ew.TCAV(net).explain(sets.inputs, 0), "not been fitted"),
        (lambda: ew.TCAV(net, method="svm"), "means, classifier"),
    ]:
        with pytest.raises(ew.InputError, match=message):
            ask()


def test_large_sets_are_sampled_and_too_many_features_refused(net, sets, monkeypatch):
    monkeypatch.setattr(image_sets, "MOST_IMAGES", 25)
    assert ew.TCAV(net).fit(sets.concepts, sets.random).fitted.concepts[0].others == 25
    monkeypatch.setattr(fitting, "MOST_CONCEPT_FEATURES", 1000)
    with pytest.raises(ew.InputError, match="past the limit"):
        ew.TCAV(net).fit(sets.concepts, sets.random)


def test_an_input_with_no_gradient_costs_no_other():
    tcav = ew.TCAV(zoo.Wrapped(Left(), lambda z: z + z[:, 1:].abs().sqrt())).fit({"a": noise(12, 1)}, noise(12, 2))
    with pytest.warns(UserWarning, match="1 of the inputs are left out"):
        answer = tcav.explain(torch.cat([noise(5, 3), torch.zeros(1, 1, 8, 8)]), 1)
    assert answer.sensitivities.isnan().flatten().tolist() == [False] * 5 + [True]
    pd.testing.assert_frame_equal(answer.table, tcav.explain(noise(5, 3), 1).table, atol=1e-5)


class Scaled(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, x, gain):
        return self.net(x) * gain.view(-1, 1)


def test_context_goes_with_its_image(tcav, net, sets):
    context = {name: torch.ones(len(images)) for name, images in (sets.concepts | {"random": sets.random}).items()}
    scaled, gains = ew.TCAV(Scaled(net)).fit(sets.concepts, sets.random, context=context), torch.arange(1.0, 13)
    expected = tcav.explain(sets.inputs, 0).sensitivities * gains.view(-1, 1, 1)
    torch.testing.assert_close(scaled.explain(sets.inputs, 0, context=gains).sensitivities, expected)
    with pytest.raises(ew.InputError, match="an entry for each set"):
        ew.TCAV(Scaled(net)).fit(sets.concepts, sets.random, context=gains)


def test_scans_keep_to_one_grid_and_one_image_of_each_subject(tmp_path):
    random = scan_zoo.cohort(tmp_path / "random", count=18)
    marked = [
        scan_zoo.save(tmp_path / f"marked/sub-{n // 2}_run-{n}.nii.gz", scan_zoo.head(2, n)) for n in range(30, 42)
    ]
    with pytest.warns(UserWarning, match="12 images of 'marked' come from 6 subjects"):
        tcav = ew.TCAV(scan_zoo.classifier()).fit({"marked": marked}, random)
    answer = tcav.explain(scan_zoo.save(tmp_path / "new.nii.gz", scan_zoo.head(2, 99)), 2)
    assert answer.table.significant.all() and (answer.table.score == 1).all()
    assert "Nothing here is for diagnosis" in ew.report(answer, tmp_path / "page.html").read_text("utf-8")
    turned = scan_zoo.save(tmp_path / "turned.nii.gz", scan_zoo.head(), "LAS")
    for wrong in (lambda: tcav.explain(turned, 2), lambda: tcav.fit({"turned": turned}, random)):
        with pytest.raises(ew.InputError, match="not on the grid"):
            wrong()


def test_a_concept_of_even_grey_is_not_taken_for_another_scale(net, sets):
    grey = 0.5 + sets.concepts["top"] / 1000
    assert ew.TCAV(net).fit({"grey": grey}, sets.random).concepts == ["grey"]


def test_normalised_arrays_beside_picture_files_are_named(net, sets, tmp_path):
    for place, image in enumerate(sets.concepts["top"]):
        Image.fromarray((255 * image[0].clamp(0, 1)).byte().numpy()).save(tmp_path / f"{place}.png")
    with pytest.warns(UserWarning, match="values of 'random' run from -"):
        ew.TCAV(net).fit({"top": tmp_path}, 4 * sets.random - 2)
    with pytest.warns(UserWarning, match="values of the inputs run from -"):
        ew.TCAV(net).fit({"top": tmp_path}, sets.random).explain(4 * sets.inputs - 2, 0)
    with pytest.warns(UserWarning, match="values of the fit run from -"):
        ew.TCAV(net).fit({"top": 4 * sets.inputs - 2}, 4 * sets.random - 2).explain(tmp_path, 0)
