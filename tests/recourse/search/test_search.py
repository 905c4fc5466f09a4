import itertools
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from elsewise.core.status import Status
from elsewise.recourse.actions import Actions
from elsewise.recourse.building import build_space
from elsewise.recourse.cases import Cases
from elsewise.recourse.explainer import Recourse
from elsewise.recourse.search.clock import Clock
from elsewise.recourse.search.mending import mended
from elsewise.recourse.search.solvers import Gradient, Search
from elsewise.recourse.search.wachter import descended
from elsewise.tables.model import TableModel

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(RANDOM.integers(0, 1000, (600, 5)), columns=list("abcde"))
WEIGHTS = np.array([3, 2, 1, -1, 0.5])
LABELS = (DATA @ WEIGHTS + RANDOM.normal(0, 300, len(DATA)) > 3000).astype(int)
PER_UNIT = dict.fromkeys(DATA, 1.0)
WIDE = dict.fromkeys(DATA, (0, 5000))


class Aim:
    def __init__(self, margin, met=None):
        self.function, self.met = margin, met or (lambda frame: self.margin(frame) >= 0)

    def margin(self, frame):
        return np.asarray(self.function(frame), float)


def linear(frame):
    return frame[list("abcde")].to_numpy(float) @ WEIGHTS


def missing(aim, count=6, data=DATA):
    return data[~aim.met(data)].iloc[:count]


def solve(aim, rows, actions=None, cost="mad", data=DATA, seconds=100, solver=Search, seed=0):
    """Return the plans as rows, their costs and their statuses, having checked that each is valid and allowed."""
    space = build_space(actions or Actions(), data, cost, list(data), {})
    cases, owners = Cases.of(space, rows), np.arange(len(rows))
    solution = solver(aim, Cases.of(space, data), seed).solve(cases, seconds)
    plans, has_plan = cases.frame(owners, solution.codes), np.isin(solution.status, ["found", "optimal"])
    assert (cases.allows(owners, solution.codes) & aim.met(plans))[has_plan].all()
    assert plans[~has_plan].equals(rows[~has_plan])
    return plans, np.where(has_plan, cases.cost(owners, solution.codes), np.inf), list(solution.status)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_linear_margin_of_any_size_gets_its_closed_form(unit):
    aim = Aim(lambda frame: unit * (linear(frame) - 4000.25))
    rows = missing(aim)
    _, cost, status = solve(aim, rows, Actions(bounds=WIDE), PER_UNIT)
    assert cost.tolist() == np.ceil((4000.25 - linear(rows)) / 3).tolist() and set(status) == {Status.FOUND}


def test_a_function_that_gives_only_labels():
    aim = Aim(lambda frame: np.where(linear(frame) >= 4000, 1, -1))
    rows = missing(aim)
    _, cost, _ = solve(aim, rows, Actions(bounds=WIDE), PER_UNIT)
    assert (cost <= 1.1 * np.ceil((4000 - linear(rows)) / 3)).all()


@pytest.mark.parametrize("width", [0, 1, 20])
def test_a_narrow_range_is_hit(width):
    aim = Aim(lambda frame: np.minimum(linear(frame) - 4000, 4000 + width - linear(frame)))
    rows = missing(aim, 8)
    _, cost, _ = solve(aim, rows, Actions(bounds=dict.fromkeys(DATA, (-5000, 5000))), PER_UNIT)
    assert (cost <= 1.1 * np.abs(4000 - linear(rows)) / 3 + 8).all()


def test_changes_that_only_pay_together_end_on_their_thresholds():
    aim = Aim(lambda frame: np.where((frame.a >= 811) & (frame.b <= 137) & (frame.e >= 642), 1, -1))
    rows = missing(aim)
    plans, _, _ = solve(aim, rows)
    assert plans.equals(rows.assign(a=rows.a.clip(lower=811), b=rows.b.clip(upper=137), e=rows.e.clip(lower=642)))


@pytest.mark.parametrize("ties_win", [True, False])
def test_the_model_decides_ties(ties_win):
    aim = Aim(lambda frame: frame.a - 900, lambda frame: (frame.a >= 901 - ties_win).to_numpy())
    assert set(solve(aim, missing(aim))[0].a) == {901 - ties_win}


def test_a_margin_that_the_final_word_contradicts_gives_no_plan():
    aim = Aim(lambda frame: frame.a - 900, lambda frame: np.zeros(len(frame), bool))
    assert set(solve(aim, DATA[DATA.a < 900].iloc[:2])[2]) == {Status.NOT_FOUND}


@pytest.mark.parametrize("cost", ["log_percentile", "mad", "max_percentile"])
@pytest.mark.parametrize("kind", [RandomForestClassifier, GradientBoostingClassifier])
def test_trees_behind_a_function_come_near_the_optimum_with_no_needless_change(kind, cost):
    model = kind(n_estimators=20, max_depth=4, random_state=0).fit(DATA, LABELS)
    aim = TableModel(lambda frame: model.predict_proba(frame), DATA).goal(1)
    rows = missing(aim, 8)
    best = Recourse(model, DATA, Actions(), cost).explain(rows, 1, progress=False)
    plans, found, _ = solve(aim, rows, cost=cost)
    assert set(best.status) == {Status.OPTIMAL} and 1 - 1e-9 <= (found / best.cost).mean() <= 1.1
    for column in DATA:
        assert not (aim.met(plans.assign(**{column: rows[column]})) & (plans[column] != rows[column])).any()


@pytest.mark.parametrize(
    "actions",
    [
        Actions(max_changes=2),
        Actions(rules=["a <= b + 100", "c + e <= 1200"]),
        Actions(rules=["a + c == 1000"]),
        Actions(rules=["if a > 500 then d >= 700"], max_changes=3),
        Actions(linked={"d": {"a": 1}}),
        Actions(steps=dict.fromkeys(DATA, 7), decrease_only=["a"], weights={"b": 5}),
    ],
)
def test_rules_cost_little_against_the_optimum(actions):
    data = DATA.assign(c=1000 - DATA.a) if "a + c == 1000" in actions.rules else DATA
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(DATA, LABELS)
    aim = TableModel(model, data).goal(1)
    rows = missing(aim, data=data)
    best = Recourse(model, data, actions, "mad").explain(rows, 1, progress=False, blockers=False).cost
    _, cost, _ = solve(aim, rows, actions, data=data)
    assert best.notna().any() and np.isfinite(cost).tolist() == best.notna().tolist()
    assert (cost / best).max() <= 1.1


def test_a_rule_on_a_derived_column_is_met_through_its_sources():
    data = DATA.assign(b=DATA.b + 100).eval("ratio = a / b")
    aim = Aim(lambda frame: frame.a - 950)
    rows = data.query("ratio <= 1 and b < 800").iloc[:4]
    plans, _, _ = solve(aim, rows, Actions(derived={"ratio": "a / b"}, rules=["ratio <= 1"]), data=data)
    assert set(plans.a) == {950} and plans.b.between(950, 955).all() and np.allclose(plans.ratio, plans.a / plans.b)


def test_repairs_keep_the_move_that_was_asked_for():
    data = pd.get_dummies(pd.Series(list("xyz") * 20), dtype=int).assign(a=range(60), job=["clerk", "chef"] * 30)
    actions = Actions(one_hot=[list("xyz")], rules=["if a > 40 then job == 'chef'"])
    space = build_space(actions, data, "mad", list(data), {})
    cases, owners = Cases.of(space, data.iloc[:1]), np.zeros(2, int)
    codes = cases.own[owners]
    codes[0, 2], codes[1, 3] = 1, 50
    repaired = cases.frame(owners, mended(cases, owners, codes, codes != cases.own))
    assert repaired.to_numpy().tolist() == [[0, 0, 1, 0, "clerk"], [1, 0, 0, 50, "chef"]]


@pytest.mark.parametrize("seed", range(6))
def test_a_small_space_is_proved_as_by_brute_force(seed):
    random = np.random.default_rng(seed)
    grid = pd.DataFrame(itertools.product(range(6), repeat=4), columns=list("abcd"))
    approved = random.random((6,) * 4) < 0.01
    aim = Aim(lambda frame: np.where(approved[tuple(frame.to_numpy().T)], 1, -1))
    rows = grid[~aim.met(grid) & (grid.a + grid.b <= 8)].sample(8, random_state=seed)
    actions = Actions(increase_only=["a"], rules=["a + b <= 8"], max_changes=2 + seed % 2)
    _, cost, status = solve(aim, rows, actions, {"a": 1, "b": 2, "c": 3, "d": 0.5}, grid)
    for row, found, state in zip(rows.to_numpy(), cost, status):
        moves = grid[aim.met(grid) & (grid.a >= row[0]) & (grid.a + grid.b <= 8)].to_numpy() - row
        least = (np.abs(moves[(moves != 0).sum(axis=1) <= actions.max_changes]) @ [1, 2, 3, 0.5]).min(initial=np.inf)
        assert found == pytest.approx(least) and state == (Status.OPTIMAL if least < np.inf else Status.INFEASIBLE)


def test_a_large_space_is_never_called_infeasible():
    aim = Aim(lambda frame: linear(frame) - 1e6)
    assert solve(aim, DATA.iloc[:1])[2] == [Status.NOT_FOUND]
    assert solve(aim, DATA.iloc[:1], Actions(frozen=list(DATA)))[2] == [Status.INFEASIBLE]


def test_missing_cells_stay_and_missing_scores_are_no_plans():
    data = DATA.astype(float).assign(b=DATA.b.where(DATA.b > 300))
    aim = Aim(lambda frame: (frame.a + frame.c - 1500).where(frame.a < 800))
    rows = data[data.b.isna() & (data.a < 500)].iloc[:3]
    plans, cost, _ = solve(aim, rows, data=data)
    assert np.isfinite(cost).all() and plans.b.isna().all()


def test_a_free_change_is_not_made_for_nothing():
    aim = Aim(lambda frame: frame.a - 990)
    rows = missing(aim)
    assert solve(aim, rows, Actions(weights=dict.fromkeys("bcd", 0)))[0].equals(rows.assign(a=990))


@pytest.fixture(scope="module")
def network():
    head = MLPClassifier((16,), solver="lbfgs", alpha=1, max_iter=2000, tol=1e-2, random_state=0)
    return TableModel(make_pipeline(StandardScaler(), head).fit(DATA, LABELS), DATA).goal(1)


@pytest.mark.parametrize("solver", [Search, Gradient])
def test_a_plan_does_not_depend_on_the_batch(solver, network):
    rows = missing(network)
    together = solve(network, rows, cost="log_percentile", solver=solver)[0]
    assert solve(network, rows.iloc[[4, 1]], cost="log_percentile", solver=solver)[0].equals(together.iloc[[4, 1]])


def test_descent_alone_comes_near_the_closed_form():

    goal = TableModel(make_pipeline(StandardScaler(), LogisticRegression()).fit(DATA, LABELS), DATA).goal(1)
    rows, actions = missing(goal), Actions(bounds=WIDE)
    cases = Cases.of(build_space(actions, DATA, "mad", list(DATA), {}), rows)
    plans = descended(goal, cases, DATA.to_numpy(float), Clock(1000), 0)
    owners, codes = np.repeat(np.arange(len(rows)), plans.shape[1]), plans.reshape(-1, 5)
    cost = np.where(goal.met(cases.frame(owners, codes)), cases.cost(owners, codes), np.inf).reshape(len(rows), -1)
    assert (cost.min(axis=1) / solve(goal, rows, actions)[1]).mean() < 1.3


@pytest.fixture
def spend(monkeypatch):
    """A clock that only the model advances. Returns the list of the times that it has spent."""
    spent = []
    monkeypatch.setattr(time, "perf_counter", lambda: sum(spent))
    return spent


@pytest.mark.parametrize("actions", [Actions(), Actions(frozen=list("bcde"))], ids=["searched", "listed"])
@pytest.mark.parametrize(("per_call", "per_row"), [(0.3, 0), (0, 0.02)])
def test_a_slow_model_gives_its_best_within_the_time(spend, actions, per_call, per_row):
    def slow(frame):
        spend.append(per_call + per_row * len(frame))
        return frame.a - 700

    space = build_space(actions, DATA, "mad", list(DATA), {})
    solution = Search(Aim(slow), Cases.of(space, DATA)).solve(Cases.of(space, DATA[DATA.a < 100].iloc[:2]), 2)
    assert sum(spend) <= 4 + per_call and (solution.codes[:, 0] >= 700).all()


def test_running_out_of_time_with_nothing_is_a_timeout(spend):
    aim = Aim(lambda frame: spend.append(0.1 * len(frame)) or -np.ones(len(frame)))
    for actions in (Actions(), Actions(frozen=list("bcde"))):
        assert solve(aim, DATA.iloc[:1], actions, seconds=2)[2] == [Status.TIMEOUT]
