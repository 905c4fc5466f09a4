import json
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import elsewise as ew
import zoo


@pytest.fixture
def saved(tcav, tmp_path):
    tcav.save(tmp_path / "bands.concepts")
    return tmp_path / "bands.concepts"


@pytest.mark.parametrize("method", ["means", "classifier"])
def test_saved_concepts_give_the_same_table_for_any_class(net, sets, method, tmp_path):
    tcav = ew.TCAV(net, ["first", "drop"], method=method, pooling="global").fit(sets.concepts, sets.random, seed=5)
    tcav.save(tmp_path / "saved")
    loaded = ew.load(tmp_path / "saved", net)
    pd.testing.assert_frame_equal(loaded.explain(sets.mixed, "all").table, tcav.explain(sets.mixed, "all").table)
    assert sorted(path.name for path in (tmp_path / "saved").glob("[!.]*")) == ["features.safetensors", "manifest.json"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda net: zoo.Plain(), "other weights"),
        (lambda net: ew.Classifier(net, preprocess=lambda x: x - 0.01), "other preprocessing"),
        (zoo.Wrapped, "at the layer 'first'"),
    ],
)
def test_another_classifier_is_refused(saved, net, other, message):
    with pytest.raises(ew.InputError, match=message):
        ew.load(saved, other(net))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "Upgrade"),
        ({"kind": "dreams"}, "Upgrade"),
        ({"layers": 1}, "damaged"),
        ({"weights_sha256": ""}, "damaged"),
    ],
)
def test_what_cannot_be_read_is_refused(saved, net, change, message):
    (saved / "manifest.json").write_text(json.dumps(json.loads((saved / "manifest.json").read_text()) | change))
    with pytest.raises(ew.InputError, match=message):
        ew.load(saved, net)


@pytest.mark.filterwarnings("ignore:.*For good power")
def test_concepts_stored_in_format_1_still_give_their_answers():
    stored, net = Path(__file__).parent / "format_1", zoo.Plain()
    net.load_state_dict(load_file(stored / "net.safetensors"))
    expected = load_file(stored / "answers.safetensors")
    answer = ew.load(stored / "bands.concepts", net).explain(expected["inputs"], "top")
    torch.testing.assert_close(answer.sensitivities, expected["sensitivities"], atol=1e-4, rtol=1e-3)
    for column in ("effect", "p_value"):  # So few images that every deal is made, and no generator matters.
        torch.testing.assert_close(torch.tensor(answer.table[column].tolist()), expected[column], atol=1e-3, rtol=1e-3)


def test_a_layers_name_that_has_passed_to_another_module_is_refused(untrained, sets, tmp_path):
    net = untrained(lambda: nn.Sequential(nn.Conv2d(1, 2, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(98, 3)))
    tcav = ew.TCAV(net, "1").fit(sets.concepts, sets.random)
    tcav.save(tmp_path / "saved")
    net.insert(0, nn.Dropout())  # The weights and scores stay the same.
    for use in (lambda: ew.load(tmp_path / "saved", net), lambda: tcav.explain(sets.inputs, 0)):
        with pytest.raises(ew.InputError, match="layer '1', which is another one now"):
            use()
