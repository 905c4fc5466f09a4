"""What `Recourse` promises, whatever the solver."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import elsewise as ew
from elsewise.recourse.exact import solver as exact

NUMBERS = ["savings", "debt", "rate", "age"]
ACTIONS = {"frozen": ["age"], "increase_only": ["savings"], "bounds": {"debt": (5, 60)}}


@pytest.fixture(scope="module")
def table():
    random, count = np.random.default_rng(0), 400
    columns = {
        "id": [f"{number:05}" for number in range(count)],
        "savings": random.integers(0, 100, count).astype(np.int16),
        "debt": random.integers(0, 80, count),
        "rate": random.random(count).astype(np.float32),
        "age": random.integers(20, 70, count).astype(np.uint8),
        "branch": random.choice([10, 20, 70], count),
        "owner": random.random(count) < 0.4,
        "job": pd.Categorical(random.choice(["none", "part", "full"], count)),
        "joined": pd.date_range("2020-01-01", periods=count),
        "constant": 7,
    }
    return pd.DataFrame(columns).set_axis(np.arange(count)[::-1] // 2)


def fit(table, head, *steps):
    columns = make_column_transformer(
        (StandardScaler(), [*NUMBERS, "constant"]), (OneHotEncoder(), ["branch", "owner", "job"])
    )
    score = table.savings / 30 - table.debt / 25 + table.age / 20 + table.owner + (table.branch == 20) - table.rate
    return make_pipeline(columns, *steps, head).fit(table, np.where(score > score.quantile(0.6), "good", "bad"))


@pytest.fixture(scope="module")
def linear(table):
    return fit(table, LogisticRegression())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("kind", "solver", "reason"),
    [
        ("linear", "exact", "linear"),
        ("tree", "exact", "tree"),
        ("mlp", "search", "MLP"),
        ("mixed", "search", "PolynomialFeatures"),
        ("function", "search", "function"),
    ],
)
def test_plans_are_valid_and_leave_all_else_alone(table, linear, kind, solver, reason):
    fitted = {
        "tree": lambda: fit(table, DecisionTreeClassifier(random_state=0)),
        "mlp": lambda: fit(table, MLPClassifier(8, learning_rate_init=0.05, max_iter=40, random_state=0)),
        "mixed": lambda: fit(table, DecisionTreeClassifier(random_state=0), PolynomialFeatures()),
    }.get(kind, lambda: linear)()
    rows, kept, state = table.iloc[:12, ::-1], (table.copy(), pickle.dumps(fitted)), np.random.get_state()[1].copy()
    model = (lambda frame: fitted.predict(frame)) if kind == "function" else fitted
    plans = ew.Recourse(model, table, ew.Actions(**ACTIONS)).explain(rows, "good")
    new, refused = plans.counterfactuals, fitted.predict(rows) == "bad"

    assert plans.about["solver"] == solver and reason in plans.about["why"]
    assert (plans.status == np.where(refused, "optimal" if solver == "exact" else "found", "already")).all()
    assert (fitted.predict(new) == "good").all() and refused.sum() > 3
    assert new.index.equals(rows.index) and new.dtypes.equals(rows.dtypes) and plans.cost.index.equals(rows.index)
    pd.testing.assert_frame_equal(new[["id", "age", "joined", "constant"]], rows[["id", "age", "joined", "constant"]])
    pd.testing.assert_frame_equal(new[~refused], rows[~refused], check_exact=True)
    assert (new.savings >= rows.savings).all() and (new.debt.between(5, 60) | (new.debt == rows.debt)).all()
    assert set(new.branch) <= {10, 20, 70} and ((plans.cost > 0) == refused).all()
    assert ((plans.sentences != "") == refused).all() and (plans.after[refused] > plans.before[refused]).all()
    assert table.equals(kept[0]) and pickle.dumps(fitted) == kept[1] and (np.random.get_state()[1] == state).all()


def test_a_row_that_the_model_refuses_does_not_cost_the_others(table, linear):
    rows = table[linear.predict(table) == "bad"].iloc[:9].astype({"rate": float}).reset_index(drop=True)
    rows.loc[[1, 6], "rate"], rows.loc[4, "branch"] = np.nan, 99
    plans = ew.Recourse(linear, table, ew.Actions(**ACTIONS)).explain(rows, "good")
    assert plans.status[plans.status != "optimal"].to_dict() == dict.fromkeys([1, 4, 6], "not_found")
    assert (
        "rate is missing" in plans.notes[6] and "branch is 99" in plans.notes[4] and plans.cost[[1, 4, 6]].isna().all()
    )
    pd.testing.assert_frame_equal(plans.counterfactuals.loc[[1, 4, 6]], rows.loc[[1, 4, 6]])


def test_no_rows_and_no_refused_rows(table, linear):
    recourse = ew.Recourse(linear, table, ew.Actions(**ACTIONS))
    assert len(recourse.explain(table.iloc[:0], "good", plans=2)) == 0
    assert set(recourse.explain(table[linear.predict(table) == "good"], "good", plans=2).status) == {"already"}


def test_a_threshold_that_cannot_be_reached_is_proved_so(table, linear):
    plans = ew.Recourse(linear, table, ew.Actions(**ACTIONS)).explain(table.iloc[:2], "good", threshold=1 - 1e-13)
    assert set(plans.status) == {"infeasible"} and "every constraint lifted" in plans.blockers.iloc[0][0]


def test_further_plans_each_do_without_an_earlier_change(table, linear):
    rows = table[linear.predict(table) == "bad"].iloc[:6]
    plans = ew.Recourse(linear, table, ew.Actions(**ACTIONS)).explain(rows, "good", plans=3)
    assert (linear.predict(plans.alternative_rows) == "good").all() and len(plans.alternatives) >= 9
    for place, further in plans.alternatives.groupby("row"):
        options = pd.concat([plans.counterfactuals.iloc[[place]], plans.alternative_rows.iloc[further.index]])
        changes = [set(rows.columns[plan != rows.iloc[place]]) for _, plan in options.iterrows()]
        assert not any(earlier <= later for at, earlier in enumerate(changes) for later in changes[at + 1 :])
        assert list(further["rank"]) == [2, 3][: len(further)] and (further.cost >= plans.cost.iloc[place]).all()


@pytest.mark.parametrize("opaque", [False, True])
@pytest.mark.parametrize(
    ("actions", "blockers"),
    [
        ({"frozen": ["a"], "bounds": {"b": (0, 2)}}, {"a is frozen", "b is bounded from 0 to 2"}),
        ({"decrease_only": ["a"], "frozen": ["b", "c"]}, None),
        ({"max_changes": 1}, {"at most 1 of the columns may change"}),
        ({"rules": ["a + b <= 4"]}, {"the rule a + b <= 4"}),
    ],
)
def test_blockers_are_the_constraints_whose_lifting_gives_a_plan(actions, blockers, opaque):
    grid = pd.DataFrame(np.indices((10, 10, 2)).reshape(3, -1).T, columns=["a", "b", "c"])
    limit = 9 if "bounds" in actions else 14
    tree = DecisionTreeClassifier(random_state=0).fit(grid, grid.a + grid.b >= limit)
    row = pd.DataFrame({"a": [1], "b": [1], "c": [0]})
    plans = ew.Recourse((lambda rows: tree.predict(rows)) if opaque else tree, grid, ew.Actions(**actions)).explain(
        row, True
    )
    assert plans.status[0] == "infeasible" and plans.counterfactuals.equals(row) and np.isnan(plans.cost[0])
    assert set(plans.blockers[0]) == (blockers or {"b is frozen, and a may only fall"})


def test_a_missing_source_leaves_its_formula_missing_and_the_other_source_free():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"debt": random.integers(0, 20, 300), "income": random.choice([5, 10, np.nan], 300)})
    table["burden"] = table.debt / table.income
    tree = DecisionTreeClassifier(random_state=0).fit(table, table.debt < 8)
    rows = table[table.income.isna() & (table.debt > 10)].iloc[:3]
    plans = ew.Recourse(tree, table, ew.Actions(derived={"burden": "debt / income"})).explain(rows, True)
    assert set(plans.status) == {"optimal"} and set(plans.counterfactuals.debt) == {7}
    assert plans.counterfactuals.burden.isna().all()


def test_out_of_time_the_best_so_far_is_not_called_optimal(table, linear, monkeypatch):
    monkeypatch.setattr(exact, "EFFORT", 1)
    rows = table[linear.predict(table) == "bad"].iloc[:20]
    recourse = ew.Recourse(linear, table, ew.Actions(**ACTIONS))
    best = recourse.explain(rows, "good")
    ticks = iter(range(10**9))
    monkeypatch.setattr(exact, "time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
    hurried = recourse.explain(rows, "good", seconds=2)
    assert set(hurried.status) == {"found"} and (linear.predict(hurried.counterfactuals) == "good").all()
    assert (hurried.cost >= best.cost - 1e-9).all() and (hurried.cost > best.cost + 1e-3).any()


def test_processes_give_the_same_plans(table, linear):
    recourse = ew.Recourse(linear, table, ew.Actions(**ACTIONS))
    alone, shared = (recourse.explain(table, "good", plans=2, jobs=jobs) for jobs in (1, 2))
    pd.testing.assert_frame_equal(shared.counterfactuals, alone.counterfactuals)
    pd.testing.assert_frame_equal(shared.alternatives, alone.alternatives)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ({"actions": None}, {}, "needs actions"),
        ({"actions": ew.Actions(frozen=["agee"])}, {}, "'age'"),
        ({"model": LogisticRegression()}, {}, "not fitted"),
        ({"solver": "best"}, {}, "no solver 'best'"),
        ({"model": lambda rows: rows.debt < 9, "solver": "exact"}, {"target": True}, "does not fit"),
        ({}, {"target": "goood"}, "Did you mean 'good'"),
        ({}, {"plans": 0}, "`plans` is 0"),
        ({}, {"seconds": 0}, "`seconds` is 0"),
    ],
)
def test_bad_input_is_named_before_any_search(table, linear, arguments, options, message):
    with pytest.raises(ew.InputError, match=message):
        recourse = ew.Recourse(**{"model": linear, "data": table, "actions": ew.Actions()} | arguments)
        recourse.explain(table, **{"target": "good"} | options)


def test_torch_is_not_imported(tmp_path):
    script = """
import sys, pandas, elsewise
from sklearn.tree import DecisionTreeClassifier
table = pandas.DataFrame({"debt": range(10)})
model = DecisionTreeClassifier().fit(table, table.debt < 4)
plans = elsewise.Recourse(model, table, elsewise.Actions()).explain(table, True)
elsewise.save_results(plans, sys.argv[1])
assert plans.sentences[9] == "lower debt from 9 to 3" and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "plans"], check=True)


@pytest.mark.parametrize(
    "encoder", [OneHotEncoder(), OneHotEncoder(handle_unknown="ignore"), StandardScaler()], ids=repr
)
def test_a_function_is_not_given_codes_that_never_existed(table, encoder):
    columns = make_column_transformer((encoder, ["branch"]), ("passthrough", ["debt"]))
    fitted = make_pipeline(columns, LogisticRegression()).fit(table, (table.branch > 10) & (table.debt < 60))
    rows = table[table.branch == 10].query("debt < 30").iloc[:3]
    plans = ew.Recourse(
        lambda frame: fitted.predict_proba(frame), table, ew.Actions(frozen=table.columns.drop("branch"))
    ).explain(rows, 1, threshold=0.75)
    assert set(plans.status) == {"optimal"}
    assert (set(plans.counterfactuals.branch) <= {20, 70}) == isinstance(encoder, OneHotEncoder)


def test_a_model_that_fails_on_a_candidate_is_named_with_the_cure():
    def strict(rows):
        if (rows.debt > rows.income).any():
            raise ValueError("debt above income")
        return rows.debt < 2

    table = pd.DataFrame({"debt": range(9), "income": range(1, 10)})
    with pytest.raises(ew.InputError, match=r"debt above income.*rules"):
        ew.Recourse(strict, table, ew.Actions()).explain(table[5:], True)
    plans = ew.Recourse(strict, table, ew.Actions(rules="debt <= income")).explain(table[5:], True)
    assert set(plans.counterfactuals.debt) == {1}
