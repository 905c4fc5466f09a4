"""Fitting a copy of the user's model on other rows."""

from typing import Any

import numpy as np

from elsewise.tables.booster_categories import booster_categories
from elsewise.tables.boosters import booster_of, is_boosted, library_of
from elsewise.tables.kinds import descends, kind
from elsewise.tables.parts import parts_of


def refit(model: Any, inputs: Any, labels: np.ndarray, seed: int) -> Any:
    """Return a copy of `model` with the same settings, fitted on `inputs`."""
    from sklearn.base import clone

    if kind(model) == "FrozenEstimator":  # A clone of it would be the very same fit.
        return type(model)(refit(model.estimator, inputs, labels, seed))
    if descends(model, "sklearn", "BaseSearchCV"):
        return refit(model.best_estimator_, inputs, labels, seed)
    fresh, head = clone(model), parts_of(model).head
    if kind(inner := getattr(model, "estimator", None)) == "FrozenEstimator" or getattr(model, "cv", 0) == "prefit":
        fresh.estimator = refit(inner, inputs, labels, seed)
    # Without a seed, scikit-learn would draw from numpy's global generator. Frozen steps are the user's own objects.
    settings = fresh.get_params()
    shared = tuple(f"{name}__" for name, part in settings.items() if kind(part) == "FrozenEstimator")
    unseeded = [name for name, value in settings.items() if name.endswith("random_state") and value is None]
    fresh.set_params(**{name: seed for name in unseeded if not name.startswith(shared)})
    options = {}
    if is_boosted(head) and (fresh_head := parts_of(fresh).head) is not head and is_boosted(fresh_head):
        _fix_rounds(head, fresh_head)
        if fresh_head is fresh and library_of(head) == "lightgbm" and not booster_of(head).pandas_categorical:
            options["categorical_feature"] = list(booster_categories(head, [])) or "auto"
    return fresh.fit(inputs, labels, **options)


def _fix_rounds(head: Any, fresh: Any) -> None:
    """Early stopping needs rows that we do not have, so keep to the number of rounds that it chose."""
    if library_of(head) == "xgboost" and hasattr(head, "best_iteration"):
        fresh.set_params(n_estimators=head.best_iteration + 1, early_stopping_rounds=None, callbacks=None)
    elif library_of(head) == "lightgbm" and head.best_iteration_:
        stopping = {name: 0 for name in fresh.get_params() if name.startswith("early_stopping")}
        fresh.set_params(n_estimators=head.best_iteration_, **stopping)
