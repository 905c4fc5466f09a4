"""The exact solver equals brute force."""

import os

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import elsewise as ew
from brute_force import GRADES, HOMES, Oracle, people

SEEDS = range(int(os.environ.get("ELSEWISE_SEEDS", "1")))
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def piped(head, *steps, homes=None):
    def build(table):
        numbers = make_pipeline(*steps) if steps else "passthrough"
        columns = make_column_transformer(
            (numbers, [name for name in table if name not in ("grade", "home")]),
            (OrdinalEncoder(categories=[GRADES]), ["grade"]),
            (homes or OneHotEncoder(handle_unknown="ignore"), ["home"]),
            sparse_threshold=0,
        )
        return clone(make_pipeline(columns, head))

    return build


MODELS = {
    "linear": piped(LogisticRegression(), SimpleImputer(add_indicator=True), StandardScaler()),
    "splines": piped(LogisticRegression(C=100, max_iter=500), SimpleImputer(), SplineTransformer(n_knots=3)),
    "scorecard": piped(LogisticRegression(), SimpleImputer(), KBinsDiscretizer(3, strategy="uniform")),
    "tree": piped(DecisionTreeClassifier(max_depth=5, random_state=0)),
    "votes": piped(RandomForestClassifier(6, random_state=0), StandardScaler()),
    "boosted": piped(
        GradientBoostingClassifier(n_estimators=20, random_state=0), SimpleImputer(), FunctionTransformer(np.negative)
    ),
    "binned trees": piped(
        RandomForestClassifier(5, max_depth=4, random_state=0), SimpleImputer(), KBinsDiscretizer(4, strategy="uniform")
    ),
    "histograms": piped(HistGradientBoostingClassifier(max_iter=10, categorical_features=[5]), homes=OrdinalEncoder()),
    "xgboost": piped(XGBClassifier(n_estimators=15, max_depth=4, n_jobs=1)),
    "lightgbm": piped(LGBMClassifier(n_estimators=15, min_child_samples=5, zero_as_missing=True, verbose=-1, n_jobs=1)),
}
BASE = {"ordered": {"grade": GRADES}, "frozen": ["age"]}


def rules_hold(new, old):
    return (
        ((new.years - old.years) + (new.debt - old.debt) <= 2)
        & ((new.home != "own") | (new.debt >= 2))
        & ((new.years <= old.years) | (new.grade != "low") | (new.debt < old.debt))
    )


SETTINGS = {
    "free": {"actions": BASE},
    "directed": {
        "actions": BASE | {"increase_only": ["years", "grade"], "decrease_only": ["rate"], "bounds": {"debt": (1, 11)}},
        "cost": "mad",
    },
    "few changes": {"actions": BASE | {"max_changes": 2, "weights": {"debt": 0.2, "home": 3, "rate": 0}}},
    "dearest change": {"actions": BASE, "cost": "max_percentile"},
    "own costs": {
        "actions": BASE | {"steps": {"years": 2}},
        "values": {"years": [0, 2, 4]},
        "cost": {
            "debt": lambda old, new: np.sqrt(np.abs(new - old)),
            "rate": 2.5,
            "home": dict(zip(HOMES, [1, 0.2, 3, 0.5])),
        },
    },
    "rules": {
        "actions": BASE
        | {
            "rules": [
                "change(years) + change(debt) <= 2",
                "if home == 'own' then debt >= 2",
                "if change(years) > 0 and grade == 'low' then change(debt) < 0",
            ]
        },
        "holds": rules_hold,
    },
    "linked": {
        "actions": {
            "ordered": {"grade": GRADES},
            "frozen": ["rate"],
            "linked": {"age": {"years": 1}},
            "increase_only": ["years"],
            "bounds": {"age": (20, 26)},
            "max_changes": 2,
        },
        "holds": lambda new, old: new.age - old.age == new.years - old.years,
    },
}


def refused(table, met, count=4):
    return table[met(table) == 0].iloc[:count]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("model", MODELS)
def test_plans_are_the_cheapest_under_every_kind_of_action(model, seed):
    table, score = people(seed + 1000 * list(MODELS).index(model), gaps=True)
    fitted = MODELS[model](table).fit(table, score > np.quantile(score, 0.65))

    def met(rows):
        return fitted.predict(rows) == 1

    solved = 0
    for number, setting in enumerate(SETTINGS.values()):
        oracle = Oracle(table, **setting)
        rows = refused(table.iloc[20 * number :], met, 3)
        plans = ew.Recourse(fitted, table, ew.Actions(**oracle.actions), oracle.cost, solver="exact").explain(
            rows, 1, blockers=False
        )
        solved += oracle.check(plans, met)
    assert solved >= 7


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("threshold", [None, 0.3, 0.7])
@pytest.mark.parametrize("model", ["linear", "votes", "xgboost"])
def test_one_of_several_classes(model, threshold, seed):
    table, score = people(seed + 50)
    fitted = MODELS[model](table).fit(table, np.searchsorted(np.quantile(score, [0.3, 0.7, 0.85]), score))

    def met(rows):
        return fitted.predict(rows) == 1 if threshold is None else fitted.predict_proba(rows)[:, 1] >= threshold

    plans = ew.Recourse(fitted, table, ew.Actions(**BASE), solver="exact").explain(
        refused(table, met), 1, threshold=threshold
    )
    assert Oracle(table, BASE).check(plans, met)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "head", [LinearRegression(), GradientBoostingRegressor(n_estimators=15, random_state=0)], ids=["linear", "trees"]
)
def test_a_narrow_range_of_predictions(head, seed):
    table, score = people(seed + 60)
    fitted = piped(head)(table).fit(table, score)
    low, high = np.quantile(fitted.predict(table), [0.7, 0.72])

    def met(rows):
        return (fitted.predict(rows) >= low) & (fitted.predict(rows) <= high)

    plans = ew.Recourse(fitted, table, ew.Actions(**BASE), solver="exact").explain(refused(table, met), (low, high))
    assert Oracle(table, BASE).check(plans, met)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("model", ["linear", "votes", "xgboost"])
@pytest.mark.parametrize("formula", ["debt / (years + 1)", "round(debt * rate - years, 1)"])
def test_derived_columns_are_recomputed(model, formula, seed):
    def burden(rows):
        return rows.debt / (rows.years + 1) if "/" in formula else (rows.debt * rows.rate - rows.years).round(1)

    table, score = people(seed + 70)
    table["burden"] = burden(table)
    score = score / score.std() - 2 * table.burden / table.burden.std()
    fitted = MODELS[model](table).fit(table, score > np.quantile(score, 0.7))
    oracle = Oracle(
        table, BASE | {"derived": {"burden": formula}}, complete=lambda new, _: new.assign(burden=burden(new))
    )
    plans = ew.Recourse(fitted, table, ew.Actions(**oracle.actions), solver="exact").explain(
        refused(table, fitted.predict), True
    )
    assert oracle.check(plans, fitted.predict)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("model", ["linear", "splines", "boosted", "binned trees", "xgboost"])
def test_rows_between_the_steps_and_outside_the_data(model, seed):
    table, score = people(seed + 80)
    fitted = MODELS[model](table).fit(table, score > np.quantile(score, 0.7))
    odd = table.iloc[:60].assign(
        rate=np.resize([0.149, 0.15, 0.151, 0.95, -0.2, 0.4], 60),
        years=np.resize([9, 2, -3, 4], 60),
        home=np.resize(["boat", "own", "rent"], 60),
    )
    plans = ew.Recourse(fitted, table, ew.Actions(**BASE), solver="exact").explain(
        refused(odd, fitted.predict, 6), True
    )
    assert Oracle(table, BASE).check(plans, fitted.predict)


WIDE = {
    "linear": (StandardScaler(), LogisticRegression()),
    "logarithms": (FunctionTransformer(np.log1p), LogisticRegression()),
    "quantiles": (QuantileTransformer(n_quantiles=30), LogisticRegression()),
    "trees": (QuantileTransformer(n_quantiles=30), GradientBoostingClassifier(n_estimators=30, random_state=0)),
    "bent trees": (FunctionTransformer(np.sin), RandomForestClassifier(5, max_depth=5, random_state=0)),
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("cost", ["log_percentile", "mad"])
@pytest.mark.parametrize("model", WIDE)
def test_amounts_are_right_to_the_unit(model, cost, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"savings": random.gamma(1, 60, 400).clip(0, 299), "debt": random.normal(100, 30, 400).clip(0, 199)}
    ).astype(int)
    table.loc[::5, "savings"] = 50
    score = table.savings - 1.5 * table.debt + random.normal(0, 30, 400)
    fitted = clone(make_pipeline(*WIDE[model])).fit(table, score > score.quantile(0.7))
    actions = {"rules": ["change(savings) + 3 * change(debt) >= -20"]} if cost == "mad" else {}
    oracle = Oracle(
        table,
        actions,
        cost,
        lambda new, old: not actions or new.savings - old.savings + 3 * (new.debt - old.debt) >= -20,
    )
    plans = ew.Recourse(fitted, table, ew.Actions(**actions), cost, solver="exact").explain(
        refused(table, fitted.predict, 2), True
    )
    assert oracle.check(plans, fitted.predict)


def test_a_category_with_more_levels_than_a_mask_holds():
    random = np.random.default_rng(0)
    towns = [f"town {number}" for number in range(150)]
    table = pd.DataFrame({"town": pd.Categorical(random.choice(towns, 3000)), "years": random.integers(0, 4, 3000)})
    labels = random.normal(size=150)[table.town.cat.codes] + table.years / 4 + random.normal(0, 0.3, 3000) > 1.8
    fitted = LGBMClassifier(n_estimators=30, min_data_per_group=5, verbose=-1, n_jobs=1).fit(table, labels)
    fees = dict(zip(towns, random.uniform(0.5, 2, 150)))
    oracle = Oracle(table, {}, {"town": fees}, values={"town": towns})
    plans = ew.Recourse(fitted, table, ew.Actions(), oracle.cost, solver="exact").explain(
        refused(table, fitted.predict), True
    )
    assert oracle.check(plans, fitted.predict) == 4


def test_a_tie_with_two_rivals_rules_out_only_the_tie_that_is_lost():
    # At 1 all three classes tie, and the first wins. At 2 the second ties with the third, and wins.
    table = pd.DataFrame({"years": [0, 1, 1, 1, 2, 2, 3]})
    tree = DecisionTreeClassifier().fit(table, [0, 0, 1, 2, 1, 2, 1])
    plans = ew.Recourse(tree, table, ew.Actions()).explain(table[:1], 1)
    assert (plans.status[0], plans.sentences[0]) == ("optimal", "raise years from 0 to 2")
