import copy
import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import LinearSVC

import table_zoo as zoo
from elsewise.core.errors import InputError
from elsewise.tables.model import TableModel
from table_zoo import NUMBERS, fitted, holds, labels, loans, piped, scores_of

THREE = ("bad", "fair", "good")


def agrees(goal, rows):
    met = goal.met(rows)
    assert 0 < met.mean() < 1
    np.testing.assert_array_equal(goal.margin(rows) >= 0, met)
    if goal.conditions is not None:
        structure = goal.model.structure
        scores = scores_of(structure, rows)
        assert (holds(goal.conditions, scores, -structure.tolerance) <= met).all()
        assert (holds(goal.conditions, scores, structure.tolerance) >= met).all()
    return met


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", zoo.NAMES)
def test_every_kind_of_model(name):
    data = zoo.data_for(name)
    goal = TableModel(fitted(name), data).goal(zoo.target_for(name))
    rows = data.assign(id="x").iloc[:, ::-1].set_axis([0] * len(data))
    before = rows.copy()
    met = agrees(goal, rows)
    pd.testing.assert_frame_equal(rows, before)
    assert (goal.conditions is not None) == (name in zoo.LINEAR + zoo.TREES)
    assert goal.model.differentiable == (name in zoo.SMOOTH + zoo.LINEAR and name != "calibrated")
    assert goal.value(rows)[met].mean() > goal.value(rows)[~met].mean()
    assert goal.met(rows[:0]).shape == goal.margin(rows[:0]).shape == (0,)
    np.testing.assert_array_equal(agrees(pickle.loads(pickle.dumps(goal)), data), met)


def forest():
    return RandomForestClassifier(4, max_depth=3, random_state=0)


WRAPPED = {
    "sigmoid": lambda: CalibratedClassifierCV(piped(LinearSVC()), cv=2, ensemble=False),
    "isotonic": lambda: piped(CalibratedClassifierCV(forest(), method="isotonic", cv=2, ensemble=False)),
    "temperature": lambda: piped(CalibratedClassifierCV(LinearSVC(), method="temperature", cv=2, ensemble=False)),
    "tempered forest": lambda: piped(CalibratedClassifierCV(forest(), method="temperature", cv=2, ensemble=False)),
    "frozen": lambda: CalibratedClassifierCV(FrozenEstimator(fitted("boosting")), method="isotonic"),
    "fixed": lambda: FixedThresholdClassifier(piped(LogisticRegression()), threshold=0.9),
    "fixed on bad": lambda: piped(FixedThresholdClassifier(forest(), threshold=0.3, pos_label="bad")),
    "fixed score": lambda: piped(
        FixedThresholdClassifier(
            LogisticRegression(), threshold=1, pos_label="bad", response_method="decision_function"
        )
    ),
    "tuned": lambda: piped(TunedThresholdClassifierCV(LogisticRegression(), cv=2, thresholds=5)),
    "fixed on frozen": lambda: FixedThresholdClassifier(FrozenEstimator(fitted("calibrated")), threshold=0.8),
    "search": lambda: GridSearchCV(piped(LogisticRegression()), {"logisticregression__C": [0.1]}, cv=2),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_wrappers_are_just_other_thresholds(name):
    data, rows = loans(), loans(seed=1)
    own = WRAPPED[name]().fit(data, labels(data))
    model = TableModel(own, data)
    for place, label in enumerate(model.classes):
        for threshold in (None, (0.3, 0.7)[place]):
            goal = model.goal(label, threshold)
            assert goal.conditions is not None, goal.why
            expected = (
                own.predict(rows) == label if threshold is None else own.predict_proba(rows)[:, place] >= threshold
            )
            np.testing.assert_array_equal(agrees(goal, rows), expected)
    outputs, state = own.predict_proba(rows), np.random.get_state()[1].copy()
    again = model.refitted(rows, labels(rows))
    assert not np.allclose(scores_of(again.structure, rows), scores_of(model.structure, rows))
    assert np.array_equal(own.predict_proba(rows), outputs) and np.array_equal(np.random.get_state()[1], state)


def test_ties_go_as_the_model_sends_them():
    data = loans()
    model = TableModel(piped(RandomForestClassifier(2, random_state=0)).fit(data, labels(data)), data)
    rows = loans(seed=1)
    scores = scores_of(model.structure, rows)
    assert (scores == 0.5).any()
    for goal in (model.goal("good"), model.goal("bad"), model.goal("good", 0.5), model.goal("bad", 1.0)):
        np.testing.assert_array_equal(holds(goal.conditions, scores), agrees(goal, rows))


def test_thresholds_on_a_softmax_and_beyond_reach():
    goal = TableModel(fitted("three_classes"), loans()).goal("fair", 0.6)
    assert goal.conditions.joint and agrees(goal, loans(seed=1)).any()
    assert goal.text == "fair with a probability of at least 0.6"
    data = loans()[["late"]]
    capped = CalibratedClassifierCV(FrozenEstimator(LinearSVC().fit(data, labels(loans(), (0, 1)))), method="isotonic")
    capped.fit(data, labels(loans(), (0, 1)))
    top = capped.calibrated_classifiers_[0].calibrators[0].y_thresholds_.max()
    model = TableModel(capped, data)
    assert model.goal(1, (top + 1) / 2).conditions.floors[0] == np.inf > model.goal(1, top).conditions.floors[0]


def test_ensembles_of_whole_models_have_no_structure_but_know_their_categories():
    data = loans()
    folds = TableModel(CalibratedClassifierCV(piped(LinearSVC()), cv=2).fit(data, labels(data)), data)
    assert folds.structure is None and "ensemble=False" in folds.why and folds.differentiable
    votes = VotingClassifier([("a", piped(LinearSVC())), ("b", piped(forest()))]).fit(data, labels(data))
    for model in (folds, TableModel(votes, data)):
        assert set(model.categorical) == {"housing", "sex"} and agrees(model.goal("good"), data).any()
    bent = piped(CalibratedClassifierCV(LinearSVC(), ensemble=False)).fit(data, labels(data, THREE))
    assert "reorder" in TableModel(bent, data).goal("good").why


def test_a_subclass_with_its_own_predict_is_only_called():
    class Cautious(LogisticRegression):
        def predict(self, rows):
            return self.classes_[(self.predict_proba(rows)[:, 1] > 0.9).astype(int)]

    model = TableModel(piped(Cautious()).fit(loans(), labels(loans())), loans())
    assert model.structure is None and agrees(model.goal("good"), loans()).mean() < 0.4


@pytest.mark.parametrize("options", [{"func": np.log1p, "inverse_func": np.expm1}, {"transformer": MinMaxScaler()}])
def test_ranges_pass_through_a_transformed_target(options):
    data = loans()
    model = TableModel(TransformedTargetRegressor(piped(Ridge()), **options).fit(data, np.exp(zoo.merit(data))), data)
    for ends, text in [((1, None), "from 1 up"), ((None, 2.5), "up to 2.5"), ([1, 2], "from 1 to 2")]:
        goal = model.goal(ends)
        assert goal.text == f"a prediction {text}" and goal.conditions is not None and agrees(goal, data).any()


def test_margins_do_not_saturate():
    rows = loans()[:2].assign(savings=[-1e5, -2e5])
    for threshold in (None, 0.9):
        first, second = TableModel(fitted("logistic"), loans()).goal("good", threshold).margin(rows)
        assert -np.inf < second < first < -700


@pytest.mark.parametrize(
    ("classes", "typed"),
    [((False, True), "true"), ((0, 1), "1"), ((1.0, 2.0), "2"), (("1", "2"), 2), (("N", "Y"), "y")],
)
def test_labels_as_they_are_typed(classes, typed):
    data = loans()[NUMBERS]
    model = TableModel(forest().fit(data, labels(loans(), classes)), data)
    assert model.classes == classes and model.goal(typed).label == classes[1]


def test_names_for_numbered_classes():
    data = zoo.data_for("xgboost")
    model = TableModel(fitted("xgboost"), data, ["bad", "good"])
    np.testing.assert_array_equal(model.goal("good").met(data), model.goal(1).met(data))
    refit = model.goal("good").on(model.refitted(data[:200], labels(data)[:200]))
    assert 0.8 < (refit.met(data) == model.goal("good").met(data)).mean() < 1


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_boosters_get_categories_in_the_order_of_the_fit(name):
    data = loans().assign(grade=loans().late * 3 + 1, kids=loans().late)
    data = data.astype(
        {"sex": "category", "grade": "category", "housing": pd.CategoricalDtype(["rent", "own", "free"])}
    )
    own = copy.deepcopy(fitted(name)).fit(data, labels(data, (0, 1)))
    plain = data.astype({"sex": str, "housing": str, "grade": int})
    resorted = plain.astype({"sex": "category", "housing": "category", "age": "category"})
    for bare in (own, own.get_booster() if name == "xgboost" else own.booster_):
        model = TableModel(bare, plain)
        assert model.categorical == {
            "housing": ("rent", "own", "free"),
            "sex": ("female", "male"),
            "grade": (1, 4, 7, 10, 13),
        }
        for rows in (plain, resorted, data):
            np.testing.assert_allclose(model.outputs(rows), own.predict_proba(data), atol=1e-7)
            np.testing.assert_allclose(
                model.link.outputs(scores_of(model.structure, rows)), model.outputs(rows), atol=1e-6
            )


def test_xgboost_categories_that_are_not_ascii():
    data = loans().replace({"own": "propriétaire"})
    own = xgboost.XGBClassifier(n_estimators=3, enable_categorical=True, n_jobs=1)
    own.fit(zoo.with_categories(data), labels(loans(), (0, 1)))
    model = TableModel(own, data)
    assert model.categorical["housing"] == ("free", "propriétaire", "rent") and model.structure is not None
    with pytest.raises(ValueError, match="boat"):
        model.outputs(data.assign(housing="boat"))


def test_lightgbm_ordered_categories_are_found_in_plain_data():
    data = loans()[NUMBERS]
    ordered = data.astype({"late": pd.CategoricalDtype([4, 3, 2, 1, 0], ordered=True)})
    own = lightgbm.LGBMClassifier(n_estimators=9, n_jobs=1, verbose=-1).fit(ordered, labels(loans()))
    np.testing.assert_array_equal(TableModel(own, data).outputs(data), own.predict_proba(ordered))


@pytest.mark.parametrize(
    ("function", "classes", "target", "gives"),
    [
        (lambda x: x.income > 50, None, True, "decision"),
        (lambda x: (x.income > 50).astype(int), None, "1", "decision"),
        (lambda x: (x.income > 50).astype(int), ["no", "yes"], "yes", "decision"),
        (lambda x: ["yes" if income > 50 else "no" for income in x.income], None, "yes", "decision"),
        (lambda x: x.income / 101, None, 1, "probability"),
        (lambda x: x.income / 100, None, (0.505, None), "prediction"),
        (lambda x: x[["income"]] / 101, ["no", "yes"], "yes", "probability"),
        (lambda x: np.c_[1 - x.income / 101, x.income / 101], None, 1, "probability"),
        (lambda x: pd.DataFrame({"yes": x.income / 101, "no": 1 - x.income / 101}), None, "yes", "probability"),
        (lambda x: np.c_[0 * x.income + 50.5, x.income], None, 1, "score"),
        (lambda x: x.income - 50.5, ["no", "yes"], "yes", "score"),
        (lambda x: 10 * x.income, None, (510, None), "prediction"),
    ],
    ids=range(12),
)
def test_functions(function, classes, target, gives):
    goal = TableModel(function, loans(), classes).goal(target)
    assert goal.value_name == gives and goal.model.used == ("income",)
    np.testing.assert_array_equal(agrees(goal, loans()), loans().income > 50)
    assert goal.met(loans()[:1]).shape == (1,)


def test_a_function_may_write_into_its_input_return_nan_or_a_rare_label():
    def careless(frame):
        frame["income"] /= 100
        return frame.income.where(frame.age > 30)

    data = loans()
    goal = TableModel(careless, data).goal(0)
    assert (goal.margin(data)[data.age <= 30] == -np.inf).all() and not goal.met(data)[data.age <= 30].any()
    pd.testing.assert_frame_equal(data, loans())
    many = pd.DataFrame({"x": np.arange(5000)})
    assert TableModel(lambda x: np.where(x.x == 1, "rare", "usual"), many).goal("rare").met(many).sum() == 1


class Ending(torch.nn.Module):
    def __init__(self, end):
        super().__init__()
        self.net, self.drop, self.end = copy.deepcopy(fitted("torch")), torch.nn.Dropout(), end

    def forward(self, batch):
        return self.end(self.drop(self.net(batch)))


def two(logit):
    return torch.cat([-logit / 2, logit / 2], 1)


@pytest.mark.parametrize(
    "end",
    [torch.squeeze, torch.sigmoid, two, lambda z: two(z).softmax(1), lambda z: two(z).log_softmax(1)],
    ids=range(5),
)
def test_torch_outputs_all_read_alike(end):
    data, net = loans()[NUMBERS], Ending(end)
    inputs = torch.tensor(data.to_numpy(), dtype=torch.float32, requires_grad=True)
    logits = fitted("torch")(inputs)[:, 0]
    [gradient] = torch.autograd.grad(logits.sum(), inputs)
    with torch.inference_mode():
        model = TableModel(net, data)
        margins, slopes = model.goal(1, 0.7).slopes(data)
    np.testing.assert_allclose(margins, logits.detach() - np.log(0.7 / 0.3), atol=2e-3)
    np.testing.assert_allclose(slopes, gradient, rtol=2e-3, atol=1e-6)
    np.testing.assert_array_equal(agrees(model.goal(0), data), logits <= 0)
    assert model.outputs(data[:1]).shape == (1, 2)
    assert net.training and all(weight.requires_grad and weight.grad is None for weight in net.parameters())


def test_one_torch_output_is_a_prediction_when_the_target_is_a_range():
    data = loans()[NUMBERS]
    model = TableModel(fitted("torch"), data)
    below, above = model.goal((None, 0)), model.goal(1)
    np.testing.assert_array_equal(below.met(data), ~above.met(data))
    pd.testing.assert_frame_equal(below.slopes(data)[1], -above.slopes(data)[1])


def test_slopes_by_differences():
    pipeline = fitted("logistic")
    margins, slopes = TableModel(pipeline, loans()).goal("good").slopes(loans()[:5])
    expected = pipeline[-1].coef_[0, :5] / pipeline[0].named_transformers_["numbers"][-1].scale_
    np.testing.assert_allclose(slopes[NUMBERS], np.tile(expected, (5, 1)), rtol=1e-6)
    np.testing.assert_allclose(margins, pipeline.decision_function(loans()[:5]))


def test_data_may_hold_rows_that_the_model_refuses():
    own = LogisticRegression(max_iter=999).fit(loans()[NUMBERS], labels(loans()))
    model = TableModel(own, loans(gaps=True).assign(label="x"))
    assert model.used == tuple(NUMBERS) and model.structure is not None


def opened(name="logistic", **options):
    return TableModel(fitted(name), zoo.data_for(name), **options)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: TableModel(piped(LogisticRegression()), loans()), "not fitted"),
        (lambda: TableModel(GridSearchCV(Ridge(), {}), loans()), "not fitted"),
        (lambda: TableModel(xgboost.XGBClassifier(), loans()), "not fitted"),
        (lambda: TableModel(xgboost.Booster(), loans()), "not fitted"),
        (lambda: TableModel(lightgbm.LGBMClassifier(), loans()), "not fitted"),
        (lambda: TableModel(LogisticRegression, loans()), "fit it first"),
        (lambda: TableModel("model.skops", loans()), "cannot predict"),
        (lambda: TableModel(fitted("logistic"), loans().to_numpy()), "not a pandas DataFrame"),
        (lambda: TableModel(fitted("logistic"), loans()[:0]), "empty"),
        (
            lambda: TableModel(fitted("logistic"), loans().rename(columns={"income": "Incme"})),
            "'income'.*Is it 'Incme'",
        ),
        (lambda: TableModel(fitted("logistic"), loans().assign(age="old")), "cannot predict for `data`"),
        (lambda: TableModel(Ridge().fit(np.eye(3), [1, 2, 3]), loans()), "3 columns without names"),
        (lambda: TableModel(Ridge().fit(np.eye(5), np.eye(5)), loans()[NUMBERS]), "Wrap it in a function"),
        (lambda: TableModel(fitted("torch"), loans()), "'housing', 'sex'"),
        (lambda: TableModel(fitted("torch"), loans()[NUMBERS].assign(label=1)), "without a label"),
        (lambda: TableModel(lambda x: x.wealth, loans()), "fails on `data`.*wealth"),
        (lambda: TableModel(lambda x: 1, loans()), "for each of its rows"),
        (lambda: TableModel(lambda x: x.income - 50.5, loans()).goal(1), "range.*classes="),
        (lambda: opened().check_rows(loans().drop(columns="late")), "'late', not found in `rows`"),
        (lambda: opened().check_rows(loans().iloc[0]), r"iloc\[\[0\]\]"),
        (lambda: opened().check_rows(loans()[["age", *loans()]]), "several columns called 'age'"),
        (lambda: opened().goal("god"), "Did you mean 'good'"),
        (lambda: opened().goal(1), "no class 1"),
        (lambda: opened().goal("good", 80), "at most 1"),
        (lambda: opened().goal((0.5, 1)), "threshold="),
        (lambda: opened(classes=["good", "bad"]), "in the order 'bad', 'good'"),
        (lambda: opened(classes=["one"]), "one name for each"),
        (lambda: opened("linear_svm").goal("good", 0.7), "needs probabilities"),
        (lambda: opened("ridge").goal((2, 1)), "lower end first"),
        (lambda: opened("ridge").goal((None, None)), "no end"),
        (lambda: opened("rule").refitted(loans(), labels(loans())), "cannot fit"),
        (lambda: opened().refitted(loans(), ["good"]), "one for each row"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_bad_input(call, words):
    with pytest.raises(InputError, match=words):
        call()
