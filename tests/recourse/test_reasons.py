from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

import elsewise as ew
from elsewise.core.errors import InputError


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "income": random.normal(50, 15, 400).round(1),
            "debts": random.integers(0, 6, 400),
            "home": pd.Categorical(random.choice(["own", "rent", "free", "boat"], 400)),
            "age": random.integers(18, 80, 400),
        }
    )


def merit(table):
    noise = np.random.default_rng(1).normal(0, 0.5, len(table))
    return (table.income - 50) / 10 - (table.debts - 2) * (table.age < 40) + 2 * (table.home == "own") + noise


def piped(head):
    steps = (StandardScaler(), ["income", "debts"]), (OneHotEncoder(sparse_output=False), ["home"])
    return make_pipeline(make_column_transformer(*steps, (KBinsDiscretizer(3, strategy="uniform"), ["age"])), head)


def reasons_of(model, data, rows, target, **options):
    return ew.Recourse(model, data, ew.Actions(frozen=list(data)[-1:])).reasons(rows, target, **options)


def brute_force(score, row, reference):
    """Shapley's formula, over every coalition of columns."""
    names = list(reference)
    coalitions = [set(chosen) for size in range(len(names) + 1) for chosen in combinations(names, size)]
    own = row.iloc[[0] * len(reference)].set_axis(reference.index)
    mixtures = pd.concat([reference.assign(**{name: own[name] for name in kept}) for kept in coalitions])
    worth = dict(zip(map(frozenset, coalitions), score(mixtures).reshape(len(coalitions), -1).mean(1)))
    return [
        sum(
            factorial(len(kept)) * factorial(len(names) - len(kept) - 1) * (worth[kept | {name}] - worth[kept])
            for kept in worth
            if name not in kept
        )
        / factorial(len(names))
        for name in names
    ]


def check_exact(reasons, score, rows, reference):
    expected = [brute_force(score, rows.iloc[[place]], reference) for place in range(len(rows))]
    np.testing.assert_allclose(reasons.values[list(reference)], expected, atol=2e-5)
    np.testing.assert_allclose(reasons.values.sum(axis=1), reasons.score - reasons.baseline, atol=1e-5)


def log_odds(model):
    return lambda rows: np.diff(np.log(model.predict_proba(rows).astype(float)))[:, 0]


@pytest.mark.parametrize("target", [False, True])
@pytest.mark.parametrize(
    ("head", "source", "scale"),
    [
        (LogisticRegression(), "weights", "log-odds"),
        (RandomForestClassifier(5, random_state=0), "trees", "probability"),
        (XGBClassifier(n_estimators=10, n_jobs=1), "trees", "log-odds"),
    ],
)
def test_pipelines_equal_brute_force_by_raw_column(table, head, source, scale, target):
    model = piped(head).fit(table, merit(table) > 0)
    reasons = reasons_of(model, table, table[:4], int(target), reference=table[100:130])
    score = log_odds(model) if scale == "log-odds" else lambda rows: model.predict_proba(rows)[:, 1]
    assert source in reasons.computed and scale in reasons.scale
    check_exact(reasons, lambda rows: (1 if target else -1) * score(rows), table[:4], table[100:130])


@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(n_estimators=10, n_jobs=1, enable_categorical=True, max_cat_to_onehot=1),
        LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1, min_data_per_group=5, max_cat_to_onehot=1),
        HistGradientBoostingClassifier(max_iter=10, categorical_features=[2]),
    ],
)
def test_native_categories_and_missing_values_equal_brute_force(table, model):
    place = np.arange(len(table))
    gappy = table.assign(income=table.income.where(place % 3 > 0), home=table.home.where(place % 5 > 0))
    model.fit(gappy, merit(table) > 0)
    reasons = reasons_of(model, gappy, gappy[:7], 1, reference=gappy[100:130])
    assert "trees" in reasons.computed
    check_exact(reasons, log_odds(model), gappy[:7], gappy[100:130])


def test_a_path_through_many_columns_is_exact():
    # Each split peels off one column, so the last leaves lie behind all twenty.
    data = pd.DataFrame(np.vstack([np.eye(20), np.zeros(20)])).add_prefix("x")
    model = DecisionTreeRegressor().fit(data, [*2.0 ** np.arange(20), -1])
    rows, reference = data[:1] + data.iloc[7], data.iloc[[1, 2, 20]]
    differing = ["x0", "x1", "x2", "x7"]
    reasons = reasons_of(model, data, rows, (0, None), reference=reference)
    assert model.get_depth() > 16 and not reasons.values.drop(columns=differing).any(axis=None)
    check_exact(
        reasons, lambda few: model.predict(few.reindex(columns=data.columns, fill_value=0.0)),
        rows[differing], reference[differing],
    )  # fmt: skip


def test_among_several_classes_a_row_is_set_against_its_strongest_rival(table):
    model = piped(LogisticRegression()).fit(table, np.digitize(table.income, [40, 60]))
    rows = table.loc[[table.income.idxmin(), table.income.idxmax()]]
    reasons = reasons_of(model, table, rows, 1)
    assert "rival" in reasons.scale and reasons.main(1).tolist() == [("income",)] * 2
    for place, rival in enumerate((0, 2)):
        weights = np.eye(3)[1] - np.eye(3)[rival]
        expected = brute_force(
            lambda rows, weights=weights: model.decision_function(rows) @ weights,
            rows.iloc[[place]], table[model.predict(table) == 1],
        )  # fmt: skip
        np.testing.assert_allclose(reasons.values.iloc[place], expected, atol=1e-9)


@pytest.mark.parametrize("hidden", [False, True])
def test_for_a_range_what_pushes_a_row_out_counts_against_it(table, hidden):
    model = piped(GradientBoostingRegressor(n_estimators=20, random_state=0)).fit(table, table.income)
    rows = table.loc[[table.income.idxmin(), table.income.idxmax()]]
    reasons = reasons_of(model.predict if hidden else model, table, rows, (45, 55), reference=table[:20])
    assert reasons.main(1).tolist() == [("income",)] * 2 and reasons.scale.startswith("the prediction")
    np.testing.assert_allclose(reasons.score, model.predict(rows) * [1, -1])


def test_a_function_of_few_columns_is_enumerated(table):
    model = piped(RandomForestClassifier(5, max_depth=3, random_state=0)).fit(table, merit(table) > 0)
    reasons = reasons_of(lambda rows: model.predict_proba(rows), table, table[:3], 1, reference=table[100:130])
    assert "every subset" in reasons.computed and "log-odds" in reasons.scale
    check_exact(reasons, log_odds(model), table[:3], table[100:130])


@pytest.fixture(scope="module")
def wide():
    return pd.DataFrame(np.random.default_rng(2).normal(size=(500, 12))).add_prefix("x")


def everything(score):
    """Make a function need all twelve columns, although some do not matter."""
    return lambda rows: score(rows[[f"x{place}" for place in range(12)]])


def tangled(rows):
    return rows.x0 * rows.x1 * rows.x2 + 2 * rows.x3 + np.maximum(rows.x4, rows.x5)


def test_sampled_values_are_near_sum_exactly_and_ignore_the_batch(wide):
    reasons = reasons_of(everything(tangled), wide, wide[:5], (0, None), reference=wide[100:120])
    assert "estimated" in reasons.computed
    few = [f"x{place}" for place in range(6)]
    expected = [
        brute_force(lambda r: tangled(r).to_numpy(), wide[few][i : i + 1], wide[few][100:120]) for i in range(5)
    ]
    np.testing.assert_allclose(reasons.values[few], expected, atol=0.1)
    np.testing.assert_allclose(reasons.values.sum(axis=1), tangled(wide[:5]) - tangled(wide[100:120]).mean())
    assert all(set(main) <= set(few) for main in reasons.main(12))
    alone, other = (
        reasons_of(everything(tangled), wide, wide[3:4], (0, None), reference=wide[100:120], seed=s) for s in (0, 1)
    )
    np.testing.assert_allclose(alone.values, reasons.values[3:4], atol=1e-12)
    assert not np.allclose(alone.values, other.values)


def test_a_sampled_reference_is_stated_and_has_the_target(wide):
    reasons = reasons_of(everything(tangled), wide, wide[:2], (0, None))
    assert f"a random 100 of the {(tangled(wide) >= 0).sum()} rows" in reasons.reference
    assert (tangled(reasons.reference_rows) >= 0).all()
    np.testing.assert_allclose(reasons.baseline, tangled(reasons.reference_rows).mean())


def test_lime_recovers_an_additive_model_and_admits_a_poor_fit(wide):
    rows, reference = wide[:5], wide[100:120]
    added = reasons_of(
        everything(lambda r: 3 * r.x0 - r.x1**2), wide, rows, (0, None), method="lime", reference=reference
    )
    np.testing.assert_allclose(added.values.x0, 3 * (rows.x0 - reference.x0.mean()))
    np.testing.assert_allclose(added.values.x1, (reference.x1**2).mean() - rows.x1**2)
    np.testing.assert_allclose(added.r_squared, 1)
    ones = pd.DataFrame(1.0, [0], wide.columns)
    parity = reasons_of(lambda r: r.x0 * r.x1 * r.x2, wide, ones, (2, None), method="lime", reference=-ones)
    assert parity.r_squared[0] < 0.4


def test_main_reasons_count_against_the_row_and_include_frozen_columns(table):
    def chance(rows):
        return expit((rows.income - 50) / 10 + (rows.age - 50) / 5)

    rows = table[:3].assign(income=[10, 90, 90], age=[45, 18, 90], id=["a", "b", "c"]).set_axis([7, 7, 2])
    before = rows.copy()
    recourse = ew.Recourse(chance, table, ew.Actions(frozen=["age"]), classes=["no", "yes"])
    main = recourse.reasons(rows, "yes").main()
    assert main.tolist() == [("income", "age"), ("age",), ()] and main.index.tolist() == [7, 7, 2]
    pd.testing.assert_frame_equal(rows, before)
    assert recourse.reasons(rows[:0], "yes").main().empty


@pytest.mark.parametrize("method", ["shapley", "lime"])
def test_bad_rows_cost_no_others(table, method):
    model = piped(LogisticRegression()).fit(table, merit(table) > 0)
    rows = table[:4].assign(income=[30, np.nan, 40, 45], home=["own", "own", "cave", "rent"])
    data = table.assign(income=table.income.where(table.index % 2 == 0))
    reasons = reasons_of(model, data, rows, True, method=method)
    assert reasons.values.isna().all(axis=1).tolist() == (reasons.notes != "").tolist() == [False, True, True, False]
    assert reasons.main()[1] == ()
    np.testing.assert_allclose(reasons.values[3:], reasons_of(model, data, rows[3:], True, method=method).values)


def test_a_refused_mixture_costs_only_its_row():
    def fussy(rows):
        if (rows.low > rows.high).any():
            raise ValueError("out of order")
        return rows.high - rows.low

    data = pd.DataFrame({"low": [0.0, 1, 2], "high": [5.0, 7, 9]})
    reasons = reasons_of(fussy, data, pd.DataFrame({"low": [3.0, 8], "high": [4.0, 9]}), (5, None))
    assert reasons.values.iloc[0].tolist() == [-2, -3] and "out of order" in reasons.notes[1]


def test_the_scale_and_the_reference_own_up(table):
    model = CalibratedClassifierCV(piped(LogisticRegression()), cv=2, ensemble=False).fit(table, merit(table) > 0)
    reasons = reasons_of(model, table, table[:1], True, threshold=1 - 1e-15)
    assert "before any calibration" in reasons.scale and "none of which" in reasons.reference


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": -1}, "from 0 up"),
        ({"method": "shap"}, "Did you mean 'shapley'"),
        ({"reference": pd.DataFrame({"income": [1]})}, "not found in `reference`"),
        ({"reference": pd.DataFrame(columns=["income", "debts", "home", "age"])}, "no row that the model can score"),
    ],
)
def test_bad_input_is_named(table, options, message):
    model = piped(LogisticRegression()).fit(table, merit(table) > 0)
    with pytest.raises(InputError, match=message):
        reasons_of(model, table, table[:1], True, **options)
