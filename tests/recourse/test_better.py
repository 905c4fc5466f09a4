import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from elsewise.core.errors import InputError
from elsewise.recourse.actions import Actions
from elsewise.recourse.explainer import Recourse

RANDOM = np.random.default_rng(0)
SIZE = RANDOM.normal(size=400)
# Real rows lie along the diagonal of a and b.
DATA = pd.DataFrame({"a": SIZE, "b": SIZE + RANDOM.normal(0, 0.1, 400), "c": RANDOM.normal(size=400)}).round(2)
LABELS = pd.Series(np.where(2 * DATA.a + 0.3 * DATA.c + RANDOM.logistic(size=400) > 0, "good", "bad"))
LINEAR = LogisticRegression().fit(DATA, LABELS)
ROWS = DATA[LINEAR.predict_proba(DATA)[:, 1] < 0.3].iloc[:8]


def explain(model=LINEAR, rows=ROWS, actions=None, data=DATA, **options):
    return Recourse(model, data, actions or Actions(), "mad").explain(rows, "good", progress=False, **options)


def refits(model, count):
    samples = np.random.default_rng(1).integers(len(DATA), size=(count, len(DATA)))
    return [clone(model).fit(DATA.iloc[sample], LABELS.iloc[sample]) for sample in samples]


def staying(models, plans):
    return np.mean([model.predict(plans.counterfactuals) == "good" for model in models])


def off_diagonal(plans):
    """In deviations of the real rows."""
    return (plans.counterfactuals.a - plans.counterfactuals.b).abs() / 0.1


@pytest.mark.parametrize("model", [LINEAR, RandomForestClassifier(10, max_depth=4, random_state=0).fit(DATA, LABELS)])
def test_robust_plans_survive_fresh_refits(model):
    fresh, plain, robust = refits(model, 40), explain(model), explain(model, robust=LABELS)
    assert staying(fresh, plain) < 0.75 and staying(fresh, robust) >= 0.9
    assert set(robust.status) == {"found"} and staying([model], robust) == 1 and (robust.cost >= plain.cost).all()


def test_the_refits_may_be_the_users_own():
    def fit(rows):
        return clone(LINEAR).fit(rows, LABELS[rows.index])

    by_function = explain(rows=ROWS.iloc[:2], robust=fit)
    assert by_function.counterfactuals.equals(explain(rows=ROWS.iloc[:2], robust=LABELS).counterfactuals)
    models = refits(LINEAR, 6)
    given = explain(rows=ROWS.iloc[:2], robust=models)
    assert staying(models, given) == 1 and given.about["robust"]["refits"] == 6


def test_a_category_seen_once_is_known_to_every_refit():
    data = DATA.assign(kind=["rare", *["usual"] * (len(DATA) - 1)])
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression()).fit(data, LABELS)
    assert explain(model, data.loc[ROWS.index[:1]], data=data, robust=LABELS).status.tolist() == ["found"]


def test_only_the_plain_problem_is_ever_infeasible():
    row = pd.DataFrame({"a": [-1.0], "b": [-1.0], "c": [0.0]})
    edge = explain(rows=row, actions=Actions(frozen=["b", "c"])).counterfactuals.a[0]
    for high, status in ((edge, "not_found"), (edge - 0.1, "infeasible")):
        actions = Actions(frozen=["b", "c"], bounds={"a": (-3, high)})
        plans = explain(rows=row, actions=actions, robust=LABELS, blockers=False)
        assert plans.status.tolist() == [status] and plans.counterfactuals.equals(row)


@pytest.mark.parametrize(
    ("robust", "message"),
    [
        (True, "one label for each"),
        (LABELS[:10], "one label for each"),
        (LABELS[::-1], "another order"),
        (LABELS.where(LABELS.index > 2), "3 of the labels"),
        (LABELS.replace("good", "fine"), "no class 'fine'"),
        ([LINEAR] * 2, "too few"),
        (lambda rows: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_bad_labels_are_refused(robust, message):
    with pytest.raises(InputError, match=message):
        explain(robust=robust)


def test_a_function_cannot_be_refitted():
    with pytest.raises(InputError, match="list of refitted models"):
        explain(lambda rows: LINEAR.predict(rows), robust=LABELS)


def test_plausible_plans_stay_on_the_diagonal():
    plain, plausible = explain(), explain(plausible=True)
    assert off_diagonal(plain).min() > 5 and off_diagonal(plausible).max() < 5
    assert set(plausible.status) == {"found"} and list(plausible.counterfactuals) == list(DATA)


def test_an_optimal_plan_that_is_plausible_stays_optimal():
    row = DATA.iloc[[np.argmin(np.abs(LINEAR.predict_proba(DATA)[:, 1] - 0.48))]]
    plans = explain(rows=row, plausible=True)
    assert plans.status.tolist() == ["optimal"] and plans.counterfactuals.equals(explain(rows=row).counterfactuals)


def test_a_row_that_is_far_out_already_may_stay_so():
    row = pd.DataFrame({"a": [-2.0], "b": [-2.0], "c": [-9.0]})
    plans = explain(rows=row, actions=Actions(frozen=["c"]), plausible=True)
    assert plans.cost.notna().all() and plans.counterfactuals.c[0] == -9


def test_robust_and_plausible_together():
    plans = explain(rows=ROWS.iloc[:4], robust=LABELS, plausible=True)
    assert staying(refits(LINEAR, 40), plans) >= 0.9 and off_diagonal(plans).max() < 5
