"""Sentences, blockers and messages name only what the user can act on."""

import time

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from elsewise import Actions, InputError, Recourse
from elsewise.recourse.starter import starter_toml

RNG = np.random.default_rng(0)
RAW = pd.DataFrame({"x": RNG.integers(0, 9, 300), "home_kind": RNG.choice(["rent", "own-flat", "own-house"], 300)})


def plans_for(frozen, dtype=bool, x=4, **actions):
    data = pd.get_dummies(RAW, dtype=dtype)
    model = LogisticRegression(C=100).fit(data, RAW.x + 4 * (RAW.home_kind == "own-flat") > 7)
    data["spare"] = np.arange(300) % 9
    row = data[RAW.home_kind == "rent"].head(1).assign(x=x, spare=0)
    return Recourse(model, data, Actions(frozen=frozen, **actions)).explain(row, True, progress=False)


@pytest.mark.parametrize("dtype", [bool, int, float])
def test_two_flipped_dummies_read_as_one_change(dtype):
    assert plans_for(["x"], dtype).sentences.tolist() == ["change home_kind from rent to own-flat"]


def test_dummies_are_frozen_and_blamed_under_their_own_name():
    assert set(plans_for(["x", "home_kind"]).blockers.iloc[0]) == {"x is frozen", "home_kind is frozen"}


def test_having_two_categories_on_is_never_offered():
    blockers = plans_for(["x"], max_changes=1).blockers.iloc[0]
    assert set(blockers) == {"x is frozen", "at most 1 of the columns may change"}


def test_a_column_that_only_a_rule_reads_is_not_called_frozen():
    assert plans_for([], x=0, rules=["x <= spare"]).blockers.iloc[0] == ("the rule x <= spare",)


def test_running_out_of_time_is_not_taken_for_a_hopeless_row():
    data = pd.DataFrame(RNG.integers(0, 1000, (50, 3)), columns=list("abc"))

    def slow(rows):
        time.sleep(0.02)
        return rows.a + rows.b + rows.c < 0

    plans = Recourse(slow, data, Actions(frozen=list("abc"))).explain(data[:1], True, seconds=0.01, progress=False)
    assert "time ran out" in plans.blockers.iloc[0][0]


def test_a_model_that_fails_on_a_candidate_gets_a_message():
    data = pd.DataFrame({"a": np.arange(100), "b": np.arange(100)})

    def picky(rows):
        if (rows.a > rows.b).any():
            raise ValueError("a is above b")
        return rows.a > 80

    with pytest.raises(InputError, match=r"a is above b.*rules"):
        Recourse(picky, data, Actions()).explain(data[:1], True, progress=False)


def test_the_starter_offers_rules_for_columns_that_say_the_same(tmp_path):
    data = RAW.assign(code=RAW.home_kind.map({"rent": 1, "own-flat": 2, "own-house": 3}))
    (tmp_path / "actions.toml").write_text(starter_toml(data).replace('# "if `', '"if `'))
    recourse = Recourse(
        lambda rows: (rows.code == 3) & rows.home_kind.notna(), data, Actions.from_toml(tmp_path / "actions.toml")
    )
    plans = recourse.explain(data[data.code == 1].head(1), True, progress=False)
    assert plans.counterfactuals.home_kind.tolist() == ["own-house"]
