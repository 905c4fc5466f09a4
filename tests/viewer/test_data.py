"""What the server makes of each kind of folder."""

import numpy as np
import pandas as pd
import pytest

import elsewise as ew
import result_folders as folders
from elsewise.datasets import credit
from elsewise.viewer import tables


@pytest.mark.parametrize("knows_range", [False, True])
@pytest.mark.parametrize(
    "channels, top, kind",
    [(1, 255, float), (3, 255, float), (1, 65535, float), (1, 255, np.uint8), (1, 65535, np.uint16), (2, 77, float)],
)
def test_the_input_is_derived_in_its_own_units(serve, tmp_path, channels, top, kind, knows_range):
    counts = np.random.default_rng(0).integers(0, top + 1, (2, channels, 5, 6))
    before, after = (counts / top).astype(np.float32) if kind is float else counts.astype(kind)
    answers = [folders.answer(tmp_path, "same", before, before), folders.answer(tmp_path, "changed", before, after)]
    more = {"values": {"low": [0] * channels, "high": [1 if kind is float else top] * channels}} if knows_range else {}
    client = serve(folders.maps_folder(tmp_path, [channels, 5, 6], answers, **more))
    for edit in (0, 1):
        np.testing.assert_allclose(client.images(edit)[1][0], before, atol=1e-6)


def test_channels_may_come_last_and_names_may_repeat(serve, tmp_path):
    images = np.random.default_rng(0).normal(size=(3, 5, 6, 3)).astype(np.float32)
    answers = [folders.answer(tmp_path, f"a.row-{row}", images[row], images[2], name="a") for row in (0, 1)]
    client = serve(folders.maps_folder(tmp_path, [3, 5, 6], answers))
    assert [row["edits"] for row in client.ask("inputs")["rows"]] == [[0], [1]]
    np.testing.assert_allclose(client.images(1)[1][0], images[1].transpose(2, 0, 1), atol=1e-6)


def test_a_scans_channels_stay_apart(serve, tmp_path):
    before = np.random.default_rng(0).random((4, 4, 4, 2), np.float32)
    answers = [folders.answer(tmp_path, "a", before, 2 * before, np.eye(4))]
    images = serve(folders.maps_folder(tmp_path, [2, 4, 4, 4], answers)).images(0)[1]
    np.testing.assert_allclose(images[0], before.T, atol=1e-6)


def test_what_save_results_writes_comes_back(serve, tmp_path, net, images):
    maps = ew.CounterfactualMaps(net).fit(images[:60], steps=3, progress=False)
    answer, path = maps.explain(images[:2], "all"), maps.interpolate(images[:1], 2, start=0, steps=3)
    client = serve(ew.save_results(answer, tmp_path / "answers"))
    assert [len(row["edits"]) for row in client.ask("inputs")["rows"]] == [3, 3]
    for row in range(6):
        np.testing.assert_allclose(client.images(row)[1][:2], [answer.inputs[row], answer.maps[row]], atol=1e-6)
    frames = serve(ew.save_results(path, tmp_path / "path")).ask("input", id=0)["paths"][0]
    assert [frame["towards"] for frame in frames] == ["0", "50% 0, 50% 2", "2"]

    data, labels = credit.load_credit()
    explainer = ew.Recourse(credit.fit_model(data[:300], labels[:300]), data[:300], ew.Actions(max_changes=1))
    plans = explainer.explain(data[10:16], target="repays", threshold=0.8)
    client = serve(ew.save_results(plans, tmp_path / "plans"))
    assert [row["cells"]["sentence"] for row in client.ask("plans")["rows"]] == list(plans.sentences)
    assert dict(client.ask("plan", id=5)["cells"])["age"] == str(plans.counterfactuals["age"][15])


def test_a_damaged_file_costs_only_its_own_answer(serve, tmp_path):
    client = serve(folder := folders.pictures(tmp_path))
    (folder / "c-map.npy").write_bytes(b"cut short")
    assert b"c-map.npy cannot be read" in client.request("images", id=1).body
    assert client.request("images", id=0).status == 200
    assert {client.request("images", id=bad).status for bad in ("x", 10**6)} == {400}


def test_regions_that_were_sorted_are_refused(serve, tmp_path):
    folder = folders.scans(tmp_path)
    assert [row["mean"] for row in serve(folder).ask("regions", id=1)["own"]] == [-0.04, 0.06]
    pd.read_csv(folder / "regions.csv", dtype=str).sort_values("region").to_csv(folder / "regions.csv", index=False)
    assert b"sorted or edited" in serve(folder).request("regions", id=1).body


@pytest.mark.parametrize(
    "form", [(".csv", ",", "."), (".csv", ";", ","), (".csv", "|", "."), (".tsv", "\t", "."), (".xlsx",), (".parquet",)]
)
def test_plans_in_every_format_are_searched_sorted_and_filtered_as_pandas_would(serve, tmp_path, monkeypatch, form):
    monkeypatch.setattr(tables, "_CELLS_PER_CHUNK", 700)
    client, truth = serve(folders.plans(tmp_path / "out", 130, *form)), folders.details(130)

    def found(**query):
        pages = client.ask("plans", **query)["pages"]
        return [row["id"] for page in range(pages) for row in client.ask("plans", page=page + 1, **query)["rows"]]

    assert found(sort="cost", descending="true") == list(truth.cost.sort_values(ascending=False, kind="stable").index)
    assert found(sort="id") == list(range(130))[::-1]
    assert found(cost=9.5, reason="=debt") == list(truth.index[(truth.cost <= 9.5) & (truth.reason_2 == "=debt")])
    wanted = (truth.status == "infeasible") & (truth.reason_1 == "Größe")
    assert found(search="frozen GRÖßE") == list(truth.index[wanted])
    assert found(search="999990") == [10] and found(search=".*") == [] and len(found(status="already")) == 43
    assert client.ask("plans")["rows"][0]["cells"]["cost"] == truth.cost[0]
    assert client.ask("plan", id=0)["alternatives"][0]["cost"] == 30.5
    last = client.ask("plan", id=129)
    assert last["cells"][:2] == [["id", "999871"], ["status", "single"]] and not last["alternatives"]


def test_sorted_plans_are_not_shown_under_another_rows_name(serve, tmp_path):
    folder = folders.plans(tmp_path / "out")
    pd.read_csv(folder / "plans.csv").sort_values("id").to_csv(folder / "plans.csv", index=False)
    client = serve(folder)
    client.ask("plans")
    while (reply := client.request("plan", id=2)).status == 200:
        assert b'"whole": false' in reply.body
    assert b"sorted or edited" in reply.body
