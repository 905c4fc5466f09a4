"""Actions in TOML, and the command that writes a first file."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from elsewise import Actions, InputError
from elsewise.recourse.building import build_space, described
from elsewise.recourse.starter import starter_toml


def clients(count=150):
    random = np.random.default_rng(0)
    columns = {
        "CustomerID": np.arange(count),
        "age": random.integers(20, 70, count),
        "Sex": random.choice(["f", "m"], count),
        "mortgage": random.integers(0, 90_000, count),
        "score": np.where(random.random(count) < 0.1, -999, random.integers(300, 800, count)),
        "region": random.integers(1, 6, count),
        'a "b"\n[c].d': random.uniform(0, 1, count),
        "band": random.choice(["<100", "100 to\n500", "500+"], count),
    }
    return pd.DataFrame(columns).join(pd.get_dummies(random.choice(["own", "rent"], count), prefix="home"))


def from_text(text, folder):
    (folder / "actions.toml").write_bytes(text.encode())
    return Actions.from_toml(folder / "actions.toml")


def summary_of(actions, data):
    return described(build_space(actions, data, "mad", list(data), {}))


def test_the_starter_freezes_traits_and_changes_nothing_else(tmp_path):
    actions = from_text(starter_toml(clients()), tmp_path)
    assert actions == Actions(frozen=["CustomerID", "age", "Sex"], one_hot=["home_own", "home_rent"])


def test_the_starters_suggestions_can_be_uncommented(tmp_path):
    data = clients()
    text = starter_toml(data)
    text = re.sub(r'(?m)^( *)# (?=(mortgage|score|region|band|"a .*") =|"region",)', r"\1", text)
    text = text.replace("region = [1, 5]\n", "")
    actions = from_text(text, tmp_path)
    assert actions.special == {"score": (-999,)} and actions.steps == {"mortgage": 100}
    assert actions.unordered == ("region",) and set(actions.ordered["band"]) == set(data.band)
    assert actions.bounds["score"][0] >= 300 and len(actions.bounds) == 3
    assert len(summary_of(actions, data)["columns"]) == data.shape[1]


def test_the_examples_in_the_starter_and_the_manual_work(tmp_path):
    random = np.random.default_rng(0)
    names = ["debt", "income", "savings", "amount", "duration", "age", "employment", "arrears"]
    data = pd.DataFrame(random.integers(1, 900, (99, 8)), columns=names).assign(
        dti=lambda d: d.debt / d.income,
        housing=["own", "rent", "rent"] * 33,
        purpose=["car", "education", "tv"] * 33,
        job=["unskilled", "skilled", "manager"] * 33,
        sex=[0, 1, 1] * 33,
        region=[1, 2, 3] * 33,
    )
    starter = starter_toml(data[["purpose"]])
    starter = re.sub(r'(?m)^( *)# (?="|(?!one_hot)\w+ = )', r"\1", starter)
    (manual,) = re.findall(
        r"```toml\n(.*?)```", (Path(__file__).parents[2] / "docs/actions.md").read_text("utf-8"), re.S
    )
    for text in (starter, manual):
        summary = summary_of(from_text(text, tmp_path), data)
        assert summary["rules"] and summary["linked"] and summary["derived"] and summary["max_changes"] == 3


def test_toml_keys_find_columns_and_categories_that_are_not_text(tmp_path):
    data = pd.DataFrame({0: [1, 5, 9], 1: [True, False, True], 2: [1.0, 2.0, 2.0]})
    text = '\ufeffunordered = "2"\r\n[bounds]\r\n0 = {high = 7}\r\n'
    text += "[costs]\r\n1 = {true = 1, false = 2}\r\n2 = {1 = 3, 2 = 4}"
    space = build_space(from_text(text, tmp_path), data, "mad", list(data), {})
    assert space.levers[0].high == 7 and [tariff.fees.tolist() for tariff in space.tariffs[1:]] == [[2, 1], [3, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('frozn = ["age"]', "unknown key 'frozn'. Did you mean 'frozen'"),
        ("frozen = [age]", "not valid TOML.*line 1"),
        ('[bounds]\nscore = [1, 2]\nfrozen = ["age"]', "frozen must stand above the first"),
        ('[bounds]\nfrozen = ["age", "Sex"]', "frozen must stand above the first"),
        ("[weights]\nmax_changes = 2", "max_changes must stand above the first"),
        ("[bounds]\ncredit.amount = [1, 2]", "needs quotes"),
        ("[frozen]\nage = true", "plain list"),
    ],
)
def test_bad_toml_is_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        summary_of(from_text(text, tmp_path), clients())


def test_the_command(cli, tmp_path):
    data, out = clients().iloc[:, :6], tmp_path / "actions.toml"
    data.to_csv(table := tmp_path / "clients.csv", index=False)
    assert cli("actions", table, "--out", out)["frozen"] == list(Actions.from_toml(out).frozen) == list(data)[:3]
    assert "--overwrite" in cli("actions", table, "--out", out, bad=True)
    assert "is TOML" in cli("actions", table, "--out", table, "--overwrite", bad=True)

    steps = make_column_transformer((OneHotEncoder(), ["region"]), (StandardScaler(), ["age", "score"]))
    skops.io.dump(make_pipeline(steps, LogisticRegression()).fit(data, data.score > 500), tmp_path / "model.skops")
    cli("actions", table, "--model", tmp_path / "model.skops", "--out", out, "--overwrite")
    assert re.search(r"region +category: 1, 2", out.read_text()) and re.search("mortgage .*not used", out.read_text())
