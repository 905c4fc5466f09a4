"""Every head that we read, against the library's own output on both sides of every split."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import discriminant_analysis, ensemble, linear_model, multiclass, svm, tree
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from elsewise.tables.heads import last_rounding_to
from elsewise.tables.model import TableModel
from elsewise.tables.structure import Linear, Shape
from table_zoo import features_of, holds, scores_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def table(gaps=False, words=False, count=300):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(count, 3)) * [1, 1e4, 1e-3], columns=["a", "b c", "d"])
    frame["n"] = rng.integers(-2, 4, count).astype(float)
    merit = frame.a + frame["b c"] / 1e4 - frame.d * 500 + 1.5 * (frame.n == 0) + rng.normal(0, 0.3, count)
    if words:
        # More than 32 levels, in an order that is not the sorted one.
        frame["word"] = pd.Categorical.from_codes(rng.integers(40, size=count), [f"w{n}" for n in rng.permutation(40)])
        frame["code"] = pd.Categorical(rng.choice([7, 5, 9], count), [9, 5, 7])
        merit += 2.0 * (frame.word.cat.codes % 3 == 0) - 1.5 * (frame.code == 5)
    for name in ["a", "word"][: 1 + words] if gaps else []:
        frame[name] = frame[name].mask((rng.random(count) < 0.3) & (merit > merit.median()))
    return frame, (merit - merit.median()).to_numpy()


def targets(merit, task):
    return {2: (merit > 0).astype(int), 3: np.digitize(merit, [-0.7, 0.7]), 1: np.exp(merit / 3)}[task]


def around_splits(model, frame, gaps):
    """For each split, rows that reach it, moved to its threshold and to the floats on either side."""
    structure, head = model.structure, model.structure.head
    features = features_of(structure, frame)
    columns = {place: name for name, places in structure.features.items() for place in places}
    moves, reach = [], [(root, np.arange(len(frame))) for root in head.roots]
    while reach:
        node, rows = reach.pop()
        if head.feature[node] < 0 or not len(rows):
            continue
        left = head.goes_left(node, features[rows, head.feature[node]])
        reach += [(head.left[node], rows[left]), (head.right[node], rows[~left])]
        name, at = columns[head.feature[node]], head.threshold[node]
        if frame[name].dtype != float:
            values = [*frame[name].dropna().unique()]
        elif head.table[node] >= 0:
            values = [-1.0, -0.5, 0.0, 0.5, 1.0, 2.5, 3.0, 31.0, 32.0, 500.0]
        else:
            values = [np.nextafter(at, -np.inf), at, np.nextafter(at, np.inf)] if abs(at) < 1e30 else []
            values += [0.0, 1e-36, -1e-36, -999.0]
        moves += [(rows[0], name, value) for value in values + [np.nan] * gaps]
    moved = frame.take([row for row, _, _ in moves]).reset_index(drop=True)
    for name in frame:
        places = [place for place, move in enumerate(moves) if move[1] == name]
        if places:
            moved.loc[places, name] = [moves[place][2] for place in places]
    return pd.concat([frame, moved], ignore_index=True)


def check(fitted, frame, gaps=False):
    model = TableModel(fitted, frame)
    assert model.structure is not None, model.why
    rows = frame if isinstance(model.structure.head, Linear) else around_splits(model, frame, gaps)
    scores, outputs = scores_of(model.structure, rows), model.outputs(rows)
    if model.link.output is not None:
        np.testing.assert_allclose(model.link.outputs(scores), outputs, rtol=1e-5, atol=1e-6)
    if model.classes is None:
        goals = [model.goal(tuple(np.quantile(outputs, [0.3, 0.7]) + 1e-4))]
    else:
        goals = [model.goal(label) for label in model.classes]
        goals += [model.goal(label, 0.6) for label in model.classes if model.link.output is not None]
    for goal in goals:
        surely, possibly = (holds(goal.conditions, scores, side * model.structure.tolerance) for side in (-2, 2))
        met = goal.met(rows)
        assert (surely <= met).all() and (met <= possibly).all(), goal.text
        assert (surely == possibly).mean() > 0.6
    return model


FEW = {"n_estimators": 5, "random_state": 0}
LINEAR = [
    (linear_model.LogisticRegression(), (2, 3)),
    (linear_model.SGDClassifier("log_loss", random_state=0), (2, 3)),
    (linear_model.SGDClassifier("modified_huber", random_state=0), (2,)),
    (linear_model.RidgeClassifier(), (2, 3)),
    (svm.LinearSVC(random_state=0), (2, 3)),
    (svm.SVC(kernel="linear"), (2,)),
    (discriminant_analysis.LinearDiscriminantAnalysis(), (2, 3)),
    (multiclass.OneVsRestClassifier(linear_model.LogisticRegression()), (2, 3)),
    (linear_model.LinearRegression(fit_intercept=False), (1,)),
    (linear_model.PoissonRegressor(), (1,)),
    (linear_model.RANSACRegressor(random_state=0), (1,)),
    (svm.SVR(kernel="linear"), (1,)),
    (xgboost.XGBClassifier(booster="gblinear", n_estimators=3, n_jobs=1), (2, 3)),
]
TREES = [
    (tree.DecisionTreeClassifier(max_depth=5, random_state=0), (2, 3), True),
    (tree.DecisionTreeRegressor(max_depth=4, random_state=0), (1,), True),
    (ensemble.RandomForestClassifier(max_depth=4, class_weight="balanced", **FEW), (2, 3), True),
    (ensemble.ExtraTreesRegressor(max_depth=3, **FEW), (1,), False),
    (ensemble.BaggingClassifier(max_features=2, max_samples=0.1, **FEW), (2, 3), False),
    (ensemble.AdaBoostClassifier(**FEW), (2, 3), False),
    (ensemble.GradientBoostingClassifier(**FEW), (2, 3), False),
    (ensemble.GradientBoostingClassifier(loss="exponential", init="zero", **FEW), (2,), False),
    (ensemble.GradientBoostingRegressor(loss="huber", **FEW), (1,), False),
    (ensemble.HistGradientBoostingClassifier(max_iter=4), (2, 3), True),
    (ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=4), (1,), True),
]


@pytest.mark.parametrize(("model", "task"), [(m, t) for m, tasks in LINEAR for t in tasks], ids=lambda x: str(x)[:24])
def test_linear_heads(model, task):
    frame, merit = table()
    frame = frame / frame.std()
    assert isinstance(check(model.fit(frame, targets(merit, task)), frame).structure.head, Linear)


@pytest.mark.parametrize(
    ("model", "task", "gaps"), [(m, t, g) for m, ts, g in TREES for t in ts], ids=lambda x: str(x)[:24]
)
def test_sklearn_trees(model, task, gaps):
    frame, merit = table(gaps)
    check(model.fit(frame, targets(merit, task)), frame, gaps)


def test_histogram_boosting_with_categories():
    frame, merit = table(True, True)
    fitted = ensemble.HistGradientBoostingClassifier(max_iter=4, categorical_features=["word", "code", "n"])
    model = check(fitted.fit(frame, merit > 0), frame, True)
    assert len(model.structure.head.tables) and set(model.categorical) == {"word", "code", "n"}


@pytest.mark.parametrize(
    ("task", "options"),
    [
        (2, {}),
        (3, {}),
        (3, {"objective": "multi:softmax", "num_parallel_tree": 2, "subsample": 0.7}),
        (2, {"booster": "dart", "rate_drop": 0.5}),
        (2, {"base_score": 0.2, "max_cat_to_onehot": 64}),
        (2, {"missing": 0.0}),
        (2, {"missing": -999.0}),
        (2, {"objective": "binary:hinge"}),
        (1, {}),
        (1, {"objective": "count:poisson"}),
    ],
    ids=str,
)
def test_xgboost(task, options):
    frame, merit = table(True, True)
    make = xgboost.XGBRegressor if task == 1 else xgboost.XGBClassifier
    fitted = make(n_estimators=4, max_depth=3, enable_categorical=True, n_jobs=1, **options)
    assert len(check(fitted.fit(frame, targets(merit, task)), frame, True).structure.head.tables)
    if "missing" not in options:
        check(fitted.get_booster(), frame, True)


def test_xgboost_with_pruned_nodes():
    frame, merit = table()
    fitted = xgboost.XGBClassifier(n_estimators=3, tree_method="exact", gamma=4, n_jobs=1).fit(frame, merit > 0)
    head = check(fitted, frame, True).structure.head
    assert (head.feature < 0).sum() == "".join(fitted.get_booster().get_dump()).count("leaf=")


def test_xgboost_takes_the_zeros_of_a_sparse_matrix_for_missing():
    frame, merit = table(words=True)
    steps = make_column_transformer((OneHotEncoder(), ["word", "code"]), remainder="passthrough")
    fitted = make_pipeline(steps, xgboost.XGBClassifier(n_estimators=4, n_jobs=1)).fit(frame, merit > 0)
    assert steps.sparse_output_ and check(fitted, frame).structure.shapes["n"] is Shape.ANY


def test_boosters_with_categories_given_as_numbers():
    frame, merit = table()
    frame["n"] += 2
    fitted = xgboost.XGBRegressor(n_estimators=4, feature_types=list("qqqc"), enable_categorical=True, n_jobs=1)
    assert check(fitted.fit(frame.to_numpy(), merit), frame, True).categorical == {"n": None}
    fitted = lightgbm.LGBMRegressor(n_estimators=4, min_data_per_group=5, n_jobs=1, verbose=-1)
    assert check(fitted.fit(frame, merit, categorical_feature=["n"]), frame, True).categorical == {"n": None}


def test_boosters_stop_where_their_own_predict_does():
    frame, merit = table()
    options = {"n_estimators": 40, "learning_rate": 0.9, "early_stopping_rounds": 3, "n_jobs": 1}
    fit, held = (frame[:200], merit[:200]), [(frame[200:], merit[200:])]
    fitted = xgboost.XGBRegressor(max_depth=2, **options).fit(*fit, eval_set=held, verbose=False)
    assert len(check(fitted, frame).structure.head.roots) == fitted.best_iteration + 1
    assert len(check(fitted.get_booster(), frame).structure.head.roots) == fitted.best_iteration + 4
    assert TableModel(fitted, frame).refitted(frame, merit).structure.head.roots.size == fitted.best_iteration + 1
    fitted = lightgbm.LGBMRegressor(verbose=-1, **options).fit(*fit, eval_set=held)
    assert len(check(fitted, frame).structure.head.roots) == fitted.best_iteration_ < 40
    assert TableModel(fitted, frame).refitted(frame, merit).structure.head.roots.size == fitted.best_iteration_


@pytest.mark.parametrize(
    ("task", "options"),
    [
        (2, {}),
        (3, {}),
        (3, {"objective": "multiclassova"}),
        (2, {"sigmoid": 0.6}),
        (2, {"zero_as_missing": True}),
        (2, {"use_missing": False}),
        (2, {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}),
        (2, {"boosting_type": "dart"}),
        (1, {"reg_sqrt": True}),
        (1, {"objective": "tweedie"}),
    ],
    ids=str,
)
def test_lightgbm(task, options):
    frame, merit = table(True, True)
    make = lightgbm.LGBMRegressor if task == 1 else lightgbm.LGBMClassifier
    small = {"min_data_per_group": 3, "cat_smooth": 1, "min_child_samples": 5, "n_jobs": 1, "verbose": -1}
    fitted = make(n_estimators=4, num_leaves=12, learning_rate=0.5, **small, **options).fit(frame, targets(merit, task))
    assert len(check(fitted, frame, True).structure.head.tables)
    if not options:
        check(fitted.booster_, frame, True)


def test_lightgbm_with_many_rounds():
    frame, merit = table()
    fitted = lightgbm.LGBMRegressor(n_estimators=230, num_leaves=3, n_jobs=1, verbose=-1).fit(frame, merit)
    np.testing.assert_allclose(scores_of(TableModel(fitted, frame).structure, frame)[:, 0], fitted.predict(frame))


def test_lightgbm_with_a_single_leaf():
    frame, merit = table()
    model = TableModel(lightgbm.LGBMRegressor(min_child_samples=999, verbose=-1).fit(frame, merit), frame)
    np.testing.assert_allclose(scores_of(model.structure, frame), merit.mean(), rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "word"),
    [
        (lightgbm.LGBMRegressor(n_estimators=3, linear_tree=True, n_jobs=1, verbose=-1), "linear models"),
        (xgboost.XGBClassifier(n_estimators=2, multi_strategy="multi_output_tree", n_jobs=1), "vector"),
        (ensemble.GradientBoostingRegressor(init=linear_model.Ridge(), **FEW), "Ridge"),
        (ensemble.AdaBoostRegressor(**FEW), "neither"),
        (svm.SVC(kernel="linear"), "neither"),
    ],
    ids=lambda x: str(x)[:24],
)
def test_other_heads_have_no_structure(model, word):
    frame, merit = table()
    frame = frame / frame.std()
    model = TableModel(model.fit(frame, targets(merit, 3)), frame)
    assert model.structure is None and word in model.why


def test_the_float32_cast_is_folded_exactly():
    rng = np.random.default_rng(0)
    limits = rng.normal(size=2000) * 10.0 ** rng.integers(-44, 37, 2000)
    limits = np.concatenate([limits, limits.astype(np.float32), [0.0, 1.0, -1.0, 0.5]])
    last = last_rounding_to(limits)
    assert (last.astype(np.float32) <= limits).all() and (np.nextafter(last, np.inf).astype(np.float32) > limits).all()
