"""The benchmark's judge must catch each kind of faulty plan, and price plans as the definitions say."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

judge = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "recourse" / "judge.py")))
TRAIN = pd.DataFrame({"age": [20, 30, 40, 50], "savings": [0, 10, 20, 40], "home": ["own", "rent", "rent", "rent"]})
ACTIONS = {
    "frozen": ["age"],
    "increase_only": ["savings"],
    "decrease_only": [],
    "unordered": ["home"],
    "steps": {"savings": 5},
}
COLUMNS, ROW = judge.columns_of(TRAIN, ACTIONS), TRAIN[1:2]


@pytest.mark.parametrize(
    ("change", "allowed"),
    [
        ({"savings": 15}, True),
        ({"home": "own"}, True),
        ({"age": 40}, False),
        ({"savings": 5}, False),
        ({"savings": 45}, False),
        ({"savings": 12}, False),
        ({"savings": 35}, False),
        ({"home": "cave"}, False),
        ({"savings": 15, "home": "own"}, False),
    ],
)
def test_faults_are_caught(change, allowed):
    actions, plan = ACTIONS | {"max_changes": 1}, ROW.assign(**change)
    assert judge.allowed(COLUMNS, ROW, plan, actions, lambda old, new: new.savings != 35).tolist() == [allowed]


def test_costs_follow_the_definitions():
    plan = ROW.assign(savings=20, home="own")
    assert judge.costs(COLUMNS, ROW, plan, "mad") == pytest.approx(10 / 10 + 1)
    assert judge.costs(COLUMNS, ROW, plan, "log_percentile") == pytest.approx(np.log(0.6 / 0.4) - np.log(1 / 4))
