"""Reading scikit-learn's linear models and sums of trees."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from elsewise.tables.heads import Head, bits, by_score, joined, last_rounding_to
from elsewise.tables.kinds import Opaque, home, kind, named
from elsewise.tables.links import Curve, Link, probability_link, same, sigmoid, sign_link, softmax_link
from elsewise.tables.parts import members
from elsewise.tables.structure import Linear, Trees


def sklearn_head(model: Any) -> Head:
    name = kind(model)
    if name == "RANSACRegressor":
        return sklearn_head(model.estimator_)
    if _is_linear(model):
        return _linear([model], model)
    if name == "OneVsRestClassifier" and all(map(_is_linear, model.estimators_)):
        return _linear(model.estimators_, model)
    if _is_tree(model):
        return _average([model], model)
    if name.startswith(("RandomForest", "ExtraTrees", "Bagging")) and _is_tree(model.estimators_[0]):
        return _average(model.estimators_, model)
    if name == "AdaBoostClassifier" and _is_tree(model.estimators_[0]):
        return _adaboost(model)
    if name.startswith("GradientBoosting"):
        return _boosting(model)
    if name.startswith("HistGradientBoosting"):
        return _histogram(model)
    if name == "CalibratedClassifierCV":
        raise Opaque(
            f"{name} averages {len(members(model))} models, each with its own calibrator; with ensemble=False "
            "it would have one."
        )
    raise Opaque(f"{named(model)} is neither linear nor a sum of trees.")


def _is_linear(model: Any) -> bool:
    if getattr(model, "kernel", None) == "linear" and home(model).startswith("sklearn.svm"):
        return len(getattr(model, "classes_", ())) <= 2  # More classes are decided by votes between pairs.
    linear = home(model).startswith("sklearn.linear_model") and kind(model) != "RANSACRegressor"
    return linear or kind(model) in ("LinearSVC", "LinearSVR", "LinearDiscriminantAnalysis")


def _is_tree(model: Any) -> bool:
    return home(model).startswith("sklearn.tree")


def _linear(parts: Sequence[Any], model: Any) -> Head:
    weights = np.vstack([part.coef_.toarray() if sparse.issparse(part.coef_) else part.coef_ for part in parts])
    bias = np.hstack([part.intercept_ for part in parts]) + np.zeros(len(weights))
    libsvm = kind(model) in ("SVC", "NuSVC")
    if not hasattr(model, "classes_"):
        link = Link(1, model._base_loss.link.inverse if hasattr(model, "_base_loss") else same)
    elif not hasattr(model, "predict_proba") or libsvm:
        link = sign_link(None, strict=not libsvm) if len(weights) == 1 else Link(len(weights))
    elif len(weights) == 1:
        link = sign_link(_ramp if getattr(parts[0], "loss", "") == "modified_huber" else expit)
    else:
        link = Link(len(weights)) if len(parts) > 1 or kind(model) == "SGDClassifier" else softmax_link(len(weights))
    return Head(Linear(weights.astype(float), bias), link, single=weights.dtype == np.float32)


def _ramp(scores: np.ndarray) -> np.ndarray:
    return (np.clip(scores, -1, 1) + 1) / 2


def _average(trees: Sequence[Any], model: Any) -> Head:
    count = len(getattr(model, "classes_", ()))

    def values(tree: Any) -> np.ndarray:
        held = tree.tree_.value[:, 0]
        if not count:
            return held / len(trees)
        shares = np.zeros((len(held), count))
        # A bagged tree may not have met every class.
        places = tree.classes_.astype(int) if held.shape[1] < count else slice(None)
        shares[:, places] = held / np.maximum(held.sum(1, keepdims=True), np.finfo(float).tiny) / len(trees)
        return shares[:, 1:] if count == 2 else shares

    value = np.concatenate([values(tree) for tree in trees])
    form = _trees(trees, value, np.zeros(value.shape[1]), getattr(model, "estimators_features_", None))
    return Head(form, probability_link(same) if count == 2 else Link(value.shape[1], same))


def _adaboost(model: Any) -> Head:
    count, shares = model.n_classes_, model.estimator_weights_ / model.estimator_weights_.sum()
    value = np.concatenate(
        [
            np.where(tree.tree_.value[:, 0].argmax(1)[:, None] == np.arange(count), share, -share / (count - 1))
            for tree, share in zip(model.estimators_, shares)
        ]
    )
    if count == 2:
        return Head(_trees(model.estimators_, np.diff(value), np.zeros(1)), sign_link(expit))
    return Head(_trees(model.estimators_, value, np.zeros(count)), softmax_link(count, 1 / (count - 1)))


def _boosting(model: Any) -> Head:
    if model.init_ != "zero" and not kind(model.init_).startswith("Dummy"):
        raise Opaque(f"{named(model)} starts from the predictions of {named(model.init_)}, not from a constant.")
    trees, count = model.estimators_.ravel(), model.estimators_.shape[1]
    values = [tree.tree_.value[:, 0, 0] for tree in trees]
    scores = (np.arange(len(trees)) % count).repeat(list(map(len, values)))
    bias = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))
    form = _trees(trees, by_score(model.learning_rate * np.concatenate(values), scores, count), bias)
    curve = sigmoid(2.0 if model.loss == "exponential" else 1.0)
    return Head(form, _boosted_link(model, count, sign_link(curve, strict=False), same))


def _histogram(model: Any) -> Head:
    trees, count = [tree for stage in model._predictors for tree in stage], model.n_trees_per_iteration_
    sizes = np.array([len(tree.nodes) for tree in trees])
    # Joined as bytes, since numpy joins records field by field.
    nodes = np.frombuffer(b"".join(tree.nodes.tobytes() for tree in trees), trees[0].nodes.dtype)
    leaf, owner = nodes["is_leaf"].astype(bool), np.arange(len(trees)).repeat(sizes)
    looked_up = None
    if len(split := np.flatnonzero(nodes["is_categorical"].astype(bool) & ~leaf)):
        known, rows = model._bin_mapper.make_known_categories_bitsets()
        left = bits([trees[owner[node]].raw_left_cat_bitsets[nodes["bitset_idx"][node]] for node in split])
        unknown = ~bits(known)[rows[nodes["feature_idx"][split]]]
        looked_up = split, left | (unknown & nodes["missing_go_to_left"][split, None].astype(bool))
    form = joined(
        sizes,
        nodes["feature_idx"],
        nodes["num_threshold"],
        (np.where(leaf, -1, nodes["left"].astype(int)), nodes["right"].astype(int)),
        nodes["missing_go_to_left"],
        by_score(nodes["value"], owner % count, count),
        model._baseline_prediction,
        looked_up,
    )
    return Head(form, _boosted_link(model, count, sign_link(expit), model._loss.link.inverse))


def _boosted_link(model: Any, count: int, binary: Link, prediction: Curve) -> Link:
    if not hasattr(model, "classes_"):
        return Link(1, prediction)
    return binary if count == 1 else softmax_link(count)


def _trees(trees: Any, value: np.ndarray, bias: np.ndarray, subsets: Sequence[np.ndarray] | None = None) -> Trees:
    """Join trees, which compare in float32. Each may see only a subset of the features."""
    inner = [tree.tree_ for tree in trees]
    features = [tree.feature for tree in inner]
    if subsets is not None:
        features = [subset[np.maximum(feature, 0)] for subset, feature in zip(subsets, features)]
    threshold, left, right, missing_left = (
        np.concatenate([getattr(tree, name) for tree in inner])
        for name in ("threshold", "children_left", "children_right", "missing_go_to_left")
    )
    sizes = np.array(list(map(len, features)))
    return joined(
        sizes, np.concatenate(features), last_rounding_to(threshold), (left, right), missing_left, value, bias
    )
