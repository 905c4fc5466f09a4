"""Types, ranges, steps and costs, and the way from cells to codes and back."""

import json
import math
import statistics
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from elsewise import Actions, InputError
from elsewise.recourse.building import build_space, described
from elsewise.recourse.cases import Cases, cells
from elsewise.recourse.sentences import sentences

GRADES = ["poor", "fair", "good"]


def space_of(data, cost="log_percentile", categorical=None, **actions):
    return build_space(Actions(**actions), data, cost, list(data), categorical or {})


def lever_of(values, dtype=None, categorical=None, **actions):
    data = pd.DataFrame({"x": pd.Series(values, dtype=dtype)})
    return space_of(
        data, categorical=categorical, **{key: {"x": value} if value != "x" else "x" for key, value in actions.items()}
    ).levers[0]


def applicants(count=80, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "count": random.choice([0, 1, 2, 5, 9, -999], count),
            "rate": np.where(random.random(count) < 0.1, np.nan, random.integers(0, 30, count) / 10),
            "gains": random.integers(1, 9, count) * (random.random(count) < 0.3),
            "grade": pd.Categorical(random.choice(GRADES, count), GRADES, ordered=True),
            "home": random.choice(["own", "own", "rent", "free", None], count),
            "code": random.choice([3, 7, 8], count),
        }
    )


def cost_by_the_book(name, column, old, new, unordered):
    seen = [cell for cell in column if not pd.isna(cell) and cell != -999]
    if old == new or pd.isna(old):
        return 0
    if name == "mad" and (unordered or old in GRADES):
        return 1
    if unordered:
        share = seen.count(new) / len(seen)
        return -math.log(share) if name == "log_percentile" else 1 - share
    if old in GRADES:
        seen, old, new = list(map(GRADES.index, seen)), GRADES.index(old), GRADES.index(new)
    if name == "mad":
        deviations = [abs(cell - statistics.median(seen)) for cell in seen]
        return abs(new - old) / (statistics.median(deviations) or statistics.mean(deviations))

    def q(x):
        if x in seen:
            return (sum(cell < x for cell in seen) + seen.count(x) / 2 + 0.5) / (len(seen) + 1)
        below, above = max(cell for cell in seen if cell < x), min(cell for cell in seen if cell > x)
        return q(below) + (q(above) - q(below)) * (x - below) / (above - below)

    if name != "log_percentile":
        return abs(q(new) - q(old))
    return math.log((1 - q(old)) / (1 - q(new)) if new > old else q(old) / q(new))


@pytest.mark.parametrize("name", ["log_percentile", "percentile", "max_percentile", "mad"])
def test_costs_follow_their_definitions(name):
    data, random, owners = applicants(), np.random.default_rng(1), np.arange(80)
    cases = Cases.of(space_of(data, name, {"code": None}, special=[-999], weights={"rate": 2.5}), data)
    targets = np.column_stack([random.choice(lever.values(), 80) for lever in cases.space.levers])
    codes = np.where(cases.low <= cases.high, targets, cases.own)
    plans = cases.frame(owners, codes)
    due = np.array(
        [
            [cost_by_the_book(name, data[c].tolist(), *pair, c in ("home", "code")) for pair in zip(data[c], plans[c])]
            for c in data
        ]
    ).T * [1, 2.5, 1, 1, 1, 1]
    assert cases.allows(owners, codes).all() and (due > 0).mean() > 0.6
    np.testing.assert_allclose(cases.costs(owners, codes), due, atol=1e-12)
    np.testing.assert_allclose(cases.cost(owners, codes), due.max(1) if name == "max_percentile" else due.sum(1))


def test_the_users_own_costs():
    data = applicants()
    own = {
        "count": 0.5,
        "rate": lambda old, new: (new - old) ** 2,
        "grade": 3,
        "home": {"own": 7, "rent": 1, "free": 2},
        "code": lambda old, new: np.abs(new - old),
    }
    row = pd.DataFrame([{"count": 1, "rate": 0.5, "gains": 0, "grade": "poor", "home": "rent", "code": 3}])
    plan = pd.DataFrame([{"count": 9, "rate": 2.5, "gains": 4, "grade": "good", "home": "own", "code": 8}])
    space = space_of(data, own, {"code": None}, weights={"rate": 2}, costs={"count": 99, "gains": "mad"})
    costs = Cases.of(space, row).costs([0], Cases.of(space, plan).own)
    np.testing.assert_allclose(costs[0], [4, 8, 4 / data.gains.mean(), 6, 7, 5])
    assert [column["cost"] for column in described(space)["columns"]][:3] == [
        "0.5 for each unit",
        "a function, times 2",
        "mad",
    ]


def test_a_cost_that_is_a_function_gets_at_most_ten_thousand_steps():
    data, cost = pd.DataFrame({"x": [0, 5, 2_000_000]}), {"x": lambda old, new: abs(new - old)}
    assert space_of(data, cost).levers[0].step == 1000
    with pytest.raises(InputError, match="Give larger steps"):
        space_of(data, cost, steps={"x": 10})


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        ("MAD ", "Did you mean 'mad'"),
        ({"rte": 1}, "Did you mean 'rate'"),
        ({"rate": -1}, "from 0 up"),
        ({"rate": lambda old, new: new - old}, "finite and at least 0"),
        ({"rate": lambda old, new: 1 / abs(new - old)}, "must not fall"),
        ({"rate": lambda new: new}, "two arrays"),
        ({"rate": {"own": 1}}, "it is a number"),
        ({"home": {"own": 1, "rnt": 1}}, "Did you mean 'rent'"),
        ({"home": {"own": 1, "rent": 1}}, "no fee for 'free'"),
    ],
)
def test_bad_costs_are_refused(cost, message):
    with pytest.raises(InputError, match=message):
        space_of(applicants(), cost)


SPREAD = np.random.default_rng(0).uniform(0, 1, 300)


@pytest.mark.parametrize(
    ("values", "dtype", "actions", "due"),
    [
        ([3, 10**9], None, {}, (3, 10**9, 1)),
        ([3.0, None, 9.0], None, {}, (3, 9, 1)),
        ([3, None, 9], "Int64", {}, (3, 9, 1)),
        ([3, None, 9], object, {}, (3, 9, 1)),
        ([3, np.inf, 9, -999], None, {"special": -999}, (3, 9, 1)),
        ([0.1, 0.1 + 0.2, 0.7], None, {}, (0.1, 0.7, "1/10")),
        ([0.1, 0.25, 0.7], "float32", {}, (0.1, 0.7, "1/100")),
        ([0, *SPREAD, 1], None, {}, (0, 1, "1/10000")),
        ([0, *SPREAD, 1e6], None, {}, (0, 1e6, "1/1000")),
        ([3, 9], "int8", {"bounds": (-1000, 1000)}, (-128, 127, 1)),
        ([3, 9], "uint8", {"bounds": (-np.inf, np.inf)}, (0, 255, 1)),
        ([3, 9], None, {"bounds": (None, 20.5)}, (3, 20, 1)),
        ([3, 9], None, {"bounds": {"low": 0, "high": np.inf}}, (0, 609, 1)),
        ([3, 990], None, {"steps": 50}, (50, 950, 50)),
        ([3.0, 9.0], None, {"steps": 0.25}, (3, 9, "1/4")),
    ],
)
def test_ranges_and_steps(values, dtype, actions, due):
    lever = lever_of(values, dtype, **actions)
    assert (lever.kind, lever.low, lever.high, lever.step) == ("number", *due[:2], Fraction(due[2]))


@pytest.mark.parametrize(
    ("lever", "kind", "targets"),
    [
        (lambda: lever_of(["b", "a", None]), "unordered", ["a", "b"]),
        (lambda: lever_of([True, False]), "unordered", [False, True]),
        (lambda: lever_of([True, False], increase_only="x"), "ordered", [False, True]),
        (lambda: lever_of(["good", "poor"], pd.CategoricalDtype(GRADES, True)), "ordered", ["poor", "good"]),
        (lambda: lever_of([9, 2, 5], categorical={"x": [2, 9, 11]}), "unordered", [2, 9]),
        (lambda: lever_of([9, 2, 5], categorical={"x": None}, bounds=(3, 20)), "ordered", [5, 9]),
        (lambda: lever_of([9, 2, 5], unordered="x"), "unordered", [2, 5, 9]),
        (lambda: lever_of([9, 2, 5], ordered=[5, 9, 2]), "ordered", [5, 9, 2]),
        (lambda: lever_of([*GRADES, "?"], ordered=GRADES, special="?", bounds=("fair", None)), "ordered", GRADES[1:]),
    ],
)
def test_categories(lever, kind, targets):
    lever = lever()
    column = cells(lever, lever.values())
    assert lever.kind == kind and column.tolist() == targets and column.dtype == lever.dtype


@pytest.mark.parametrize(
    "values",
    [[4, 4], ["a", "a"], [np.nan] * 2, pd.date_range("2020", periods=2), [[1], [2]], [1j, 2j], [*map(str, range(200))]],
)
def test_constants_ids_and_odd_things_stay(values):
    data = pd.DataFrame({"x": values, "y": range(len(values))})
    cases = Cases.of(space_of(data), data)
    assert (cases.low > cases.high).tolist() == [[True, False]] * len(data)
    pd.testing.assert_frame_equal(cases.frame([0], cases.own[:1] + np.array([0, 1])), data.head(1).assign(y=1))


def test_allows_is_the_plain_reading_of_the_actions():
    data = pd.DataFrame({"up": [0, 100, -9], "down": [0.0, 0.5, 1.0], "fixed": [1, 2, 3], "free": [0, 3, 9]})
    actions = {"increase_only": "up", "decrease_only": "down", "frozen": "fixed", "max_changes": 2}
    space = space_of(data, **actions, steps={"up": 20}, bounds={"up": (10, 80)}, special={"up": -9, "free": 4})
    random = np.random.default_rng(0)
    pools = [[-9, 0, 20, 33, 40, 80, 100, np.nan], [-0.1, 0, 0.25, 0.3, 1, 7, np.nan], [1, 2], [0, 2.5, 4, 9, 10]]
    old, new = (np.column_stack([random.choice(pool, 3000) for pool in pools]) for _ in range(2))
    new = np.where(random.random(old.shape) < 0.4, new, old)
    may = [
        lambda was, now: was != -9 and now > was and now in (20, 40, 60, 80),
        lambda was, now: now < was and now in (0, 0.3, 1),
        lambda was, now: False,
        lambda was, now: was != 4 and now in (0, 9),
    ]
    moves = [[ok(a, b) for ok, a, b in zip(may, *pair) if str(a) != str(b)] for pair in zip(old, new)]
    cases = Cases.of(space, pd.DataFrame(old, columns=data.columns))
    assert cases.allows(np.arange(3000), new).tolist() == [all(each) and len(each) <= 2 for each in moves]
    still = ~cases.changed(np.arange(3000), new).any(1)
    assert np.array_equal(cases.freezing(np.ones(old.shape, bool)).allows(np.arange(3000), new), still)


@pytest.mark.parametrize("index", [None, ["a", "a", "b"], pd.MultiIndex.from_tuples([(1, "a"), (1, "a"), (0, "b")])])
def test_frames_keep_dtypes_labels_and_untouched_cells(index):
    columns = {
        "int8": pd.array([1, 2, 3], np.int8),
        0: np.array([0.1, 0.7, 0.3], np.float32),
        ("a", 1): pd.array([1, 5, None], "Int16"),
        "arrow": pd.array([1.5, 2.5, None], "double[pyarrow]"),
        "text": pd.array(["a", "b", None], "string"),
        "objects": pd.Series(["a", "b", None], dtype=object),
        "numbers": pd.Series([1, 2, None], dtype=object),
        "category": pd.Categorical(["a", "b", None], ["b", "z", "a"]),
        "flag": [True, False, True],
        "maybe": pd.array([True, False, None], "boolean"),
        "sparse": pd.arrays.SparseArray([0, 1, 0]),
        "id": [2**62 + 1] * 3,
        "day": pd.to_datetime(["2020-01-01"] * 3, utc=True),
    }
    data = pd.DataFrame(columns).set_axis(range(3) if index is None else index)
    before, cases = data.copy(), Cases.of(space_of(data), data)
    owners, codes = np.array([0, 1, 2, 2]), cases.own[[1, 0, 2, 2]]
    due = data.take([1, 0, 2, 2]).set_axis(data.index.take(owners))
    assert cases.allows(owners, codes).all() and cases.own[:, 1].tolist() == [0.1, 0.7, 0.3]
    pd.testing.assert_frame_equal(cases.frame(owners, codes), due, check_exact=True)
    pd.testing.assert_frame_equal(cases.take([]).frame([], codes[:0]), data.head(0), check_index_type=False)
    pd.testing.assert_frame_equal(data, before)
    for place, lever in enumerate(cases.space.levers[:-2]):
        assert cells(lever, cases.own[:2, place]).equals(data.iloc[:2, place].reset_index(drop=True))


@pytest.mark.parametrize(
    ("values", "row", "new", "dtype"),
    [
        ([0.5, 9.5], pd.Series([3]), 4, "int64"),
        ([0.5, 9.5], pd.Series([3]), 4.5, "float64"),
        ([0.5, 9.5], pd.Series([3], dtype="Int8"), 4.5, "Float64"),
        ([0, 900], pd.Series([3], dtype="int8"), 500, "int64"),
        ([0, 900], pd.Series([3.0]), 500, "float64"),
        ([0, 10**9], pd.Series([3], dtype="float32"), 2**24 + 1, "float64"),
        ([0, 900], pd.Series([3], dtype="category"), 500, "category"),
        ([0, 1], pd.Series([False]), 1, "bool"),
        ([False, True], pd.Series([0]), True, "int64"),
        (["a", "b"], pd.Series(["a"], dtype="category"), "b", "category"),
        (pd.Categorical(["a", "b"]), pd.Series(["unseen"], dtype="string"), "b", "string"),
    ],
)
def test_rows_of_another_dtype_are_widened_only_if_the_plan_needs_it(values, row, new, dtype):
    space = space_of(pd.DataFrame({"x": values}))
    cases, codes = Cases.of(space, row.to_frame("x")), Cases.of(space, pd.DataFrame({"x": [new]})).own
    plan = cases.frame([0, 0], np.vstack([codes, cases.own])).x
    assert cases.allows([0], codes).all() and plan.tolist() == [new, row[0]] and plan.dtype == dtype


def test_a_word_among_numbers_costs_only_its_own_cell():
    cases = Cases.of(space_of(pd.DataFrame({"x": [0, 9]})), pd.DataFrame({"x": [3, "n/a"]}))
    assert cases.frame([0, 1], np.array([[5], [np.nan]])).x.tolist() == [5, "n/a"]


def test_sentences():
    data = pd.DataFrame({"savings": [200, 550], "rate": [1 / 3, 0.1], "home": ["rent", "own outright"]})
    cases = Cases.of(space_of(data), data.take([0, 0, 0]).assign(home=["rent", "boat", "rent"]))
    assert sentences(cases, np.array([[550, 0.1, 0], [200, 1 / 3, 1], cases.own[2]])) == [
        'raise savings from 200 to 550, lower rate from 0.333333 to 0.1 and change home from rent to "own outright"',
        "change home from boat to rent",
        "",
    ]


def test_the_summary_states_each_step():
    summary = described(space_of(applicants(), frozen="code", increase_only="rate", special={"count": -999}))
    columns = {column["name"]: column for column in json.loads(json.dumps(summary, allow_nan=False))["columns"]}
    assert (columns["rate"]["step"], columns["rate"]["direction"]) == (0.1, "increase_only")
    assert [columns["count"][key] for key in ("low", "high", "special")] == [0, 9, [-999]]
    assert columns["grade"]["categories"] == GRADES and columns["code"]["direction"] == "frozen"


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ({"frozen": "Rate"}, "no column 'Rate', which `frozen` names. Did you mean 'rate'"),
        ({"frozen": "rate", "increase_only": "rate"}, "contradict"),
        ({"frozen": "rate", "bounds": {"rate": (0, 1)}}, "contradict"),
        ({"increase_only": "rate", "decrease_only": ["rate"]}, "contradict"),
        ({"bounds": {"rate": (2, 1)}}, "lower end first"),
        ({"bounds": {"rate": (50, None)}}, "Give both ends"),
        ({"bounds": {"rate": 5}}, "two ends"),
        ({"bounds": {"rate": ("0", "5")}}, "Give a number"),
        ({"bounds": {"gains": (1.2, 1.8)}}, "none lies from"),
        ({"bounds": {"grade": ("good", "poor")}}, "No category"),
        ({"steps": {"gains": 0.5}}, "whole step"),
        ({"steps": {"rate": 0}}, "above 0"),
        ({"steps": {"home": 1}}, "not a number"),
        ({"increase_only": "home"}, r"ordered=\{'home': \['free', 'own', 'rent'\]"),
        ({"ordered": {"home": ["free", "rent", "onw"]}}, "leaves out 'own'.*lists 'onw'"),
        ({"special": {"home": "fre"}}, "Did you mean 'free'"),
        ({"special": ["-999"]}, "without quotes"),
        ({"weights": {"rate": float("inf")}}, "use `frozen`"),
        ({"max_changes": 0}, "from 1 up"),
        ({"rules": [len]}, "as text"),
        ({"one_hot": ["gains", "code"]}, "more than 0 and 1"),
    ],
)
def test_bad_actions_are_refused(actions, message):
    with pytest.raises(InputError, match=message):
        space_of(applicants(), **actions)
