"""A small made-up table of loans, and a fitted model of every kind for it.

`fitted(name)` is cached, so copy a model before changing it. Every model takes `loans()` as it is, except those in
`NUMERIC_ONLY`, which take `loans()[NUMBERS]`; `data_for(name)` gives the right one and `target_for(name)` a goal.
"""

from functools import cache

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

NUMBERS = ["age", "income", "savings", "debt_ratio", "late"]
CATEGORIES = ["housing", "sex"]


def loans(count=400, seed=0, gaps=False):
    """Whole numbers, a fraction and two text columns. With `gaps`, a tenth of savings and housing is missing."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(19, 70, count),
            "income": rng.integers(10, 90, count),
            "savings": 50 * rng.integers(0, 21, count),
            "debt_ratio": rng.uniform(0, 1, count).round(2),
            "late": rng.integers(0, 5, count),
            "housing": rng.choice(["rent", "own", "free"], count),
            "sex": rng.choice(["female", "male"], count),
        }
    )
    for name in ["savings", "housing"] if gaps else []:
        frame[name] = frame[name].mask(rng.random(count) < 0.1)
    return frame


def merit(frame):
    """The noisy number behind every label."""
    amounts = frame.age / 50 + frame.income / 25 + frame.savings.fillna(900) / 400 - 2 * frame.debt_ratio
    noise = np.random.default_rng(1).normal(0, 0.4, len(frame))
    return (amounts - frame.late / 2 + 1.0 * frame.housing.isin(["own"]) - 2.5 + noise).to_numpy(float)


def labels(frame, classes=("bad", "good")):
    """Two classes, or three, from the worst to the best."""
    return np.array(classes)[np.digitize(merit(frame), [0] if len(classes) == 2 else [-0.7, 0.7])]


def piped(head):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    words = OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(ColumnTransformer([("numbers", numbers, NUMBERS), ("words", words, CATEGORIES)]), head)


def with_categories(frame):
    return frame.astype(dict.fromkeys(CATEGORIES, "category"))


def _xgboost(frame):
    from xgboost import XGBClassifier

    model = XGBClassifier(n_estimators=12, max_depth=3, enable_categorical=True, n_jobs=1)
    return model.fit(with_categories(frame), labels(frame, (0, 1)))


def _lightgbm(frame):
    from lightgbm import LGBMClassifier

    model = LGBMClassifier(n_estimators=15, num_leaves=6, learning_rate=0.3, min_data_per_group=5, n_jobs=1, verbose=-1)
    return model.fit(with_categories(frame), labels(frame))


def _torch(frame):
    """One logit: a fitted MLP's weights, with the scaling folded into its first layer."""
    import torch

    scaler = StandardScaler().fit(frame[NUMBERS])
    mlp = _HEADS["mlp"]().fit(scaler.transform(frame[NUMBERS]), labels(frame))
    first = mlp.coefs_[0].T / scaler.scale_
    weights = [first, mlp.intercepts_[0] - first @ scaler.mean_, mlp.coefs_[1].T, mlp.intercepts_[1]]
    with torch.random.fork_rng([]):
        net = torch.nn.Sequential(torch.nn.Linear(len(NUMBERS), 6), torch.nn.Tanh(), torch.nn.Linear(6, 1))
    net.load_state_dict(dict(zip(net.state_dict(), map(torch.tensor, weights))))
    return net


def forest_probability(frame):
    return fitted("forest").predict_proba(frame)[:, 1]


def rule(frame):
    return np.where((frame.income >= 50) & (frame.late <= 1), "good", "bad")


_HEADS = {
    "logistic": linear_model.LogisticRegression,
    "linear_svm": lambda: svm.LinearSVC(random_state=0),
    "calibrated": lambda: CalibratedClassifierCV(svm.LinearSVC(random_state=0), method="isotonic", ensemble=False),
    "tree": lambda: DecisionTreeClassifier(max_depth=4, random_state=0),
    "forest": lambda: ensemble.RandomForestClassifier(10, max_depth=4, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=15, learning_rate=0.3, random_state=0),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(max_iter=12, max_depth=3, learning_rate=0.3),
    "mlp": lambda: MLPClassifier((6,), "tanh", solver="lbfgs", alpha=3.0, tol=1e-2, random_state=0),
    "kernel_svm": svm.SVC,
    "neighbours": lambda: KNeighborsClassifier(15),
}
_OTHERS = {
    "three_classes": lambda f: piped(linear_model.LogisticRegression()).fit(f, labels(f, ("bad", "fair", "good"))),
    "ridge": lambda f: piped(linear_model.Ridge()).fit(f, merit(f)),
    "regression_forest": lambda f: piped(ensemble.RandomForestRegressor(8, max_depth=4, random_state=0)).fit(
        f, merit(f)
    ),
    "xgboost": _xgboost,
    "lightgbm": _lightgbm,
    "torch": _torch,
    "function": lambda _: forest_probability,
    "rule": lambda _: rule,
}
NAMES = [*_HEADS, *_OTHERS]
LINEAR = ["logistic", "linear_svm", "calibrated", "three_classes", "ridge"]
TREES = ["tree", "forest", "boosting", "histogram", "regression_forest", "xgboost", "lightgbm"]
SMOOTH = ["mlp", "kernel_svm", "torch"]
OPAQUE = ["neighbours", "function", "rule"]
NUMERIC_ONLY = ["torch"]


@cache
def fitted(name):
    frame = loans()
    return piped(_HEADS[name]()).fit(frame, labels(frame)) if name in _HEADS else _OTHERS[name](frame)


def data_for(name):
    if name in NUMERIC_ONLY:
        return loans()[NUMBERS]
    return with_categories(loans()) if name in ("xgboost", "lightgbm") else loans()


def target_for(name):
    if name in ("ridge", "regression_forest"):
        return (0.5, None)
    return 1 if name in ("xgboost", "torch", "function") else "good"


def features_of(structure, frame):
    """What the head is given, put together one column at a time."""
    features = np.empty((len(frame), sum(map(len, structure.features.values()))))
    for name, places in structure.features.items():
        features[:, places] = structure.encode(name, frame[name])
    return features


def scores_of(structure, frame):
    return structure.head.scores(features_of(structure, frame))


def holds(conditions, scores, allowance=0.0):
    slack = scores @ conditions.weights.T - conditions.floors + allowance
    each = np.where(conditions.strict, slack > 0, slack >= 0).all(1)
    return each & (np.exp(-slack).sum(1) <= 1) if conditions.joint else each
