"""XGBoost's and LightGBM's bare Boosters, made to answer as scikit-learn's estimators do."""

import json
from typing import Any

import numpy as np
from scipy.special import softmax

from elsewise.tables.kinds import descends, home


class BareBooster:
    """It has `classes_` and `predict_proba` only where the objective is to classify.

    XGBoost's predicts with all its rounds, unless a `best_iteration` is given here.
    """

    def __init__(self, booster: Any, best_iteration: int | None = None) -> None:
        self.booster, self.best_iteration = booster, best_iteration
        self.library = "xgboost" if descends(booster, "xgboost", "Booster") else "lightgbm"
        if self.library == "xgboost":
            learner = json.loads(booster.save_config())["learner"]
            self.objective, count = learner["objective"]["name"], learner["learner_model_param"]["num_class"]
            self.description, self.n_features_in_ = "an XGBoost Booster", booster.num_features()
        else:
            header = lightgbm_header(booster)
            self.objective, count = header.get("objective", "custom").split()[0], header["num_class"]
            self.description, self.n_features_in_ = "a LightGBM Booster", booster.num_feature()
        if self.objective.startswith(("binary", "multi")) and self.objective != "binary:logitraw":
            self.classes_ = np.arange(max(2, int(count)))

    def predict(self, inputs: Any) -> np.ndarray:
        return self.predict_proba(inputs).argmax(1) if hasattr(self, "classes_") else self._answer(inputs, False)

    def predict_proba(self, inputs: Any) -> np.ndarray:
        if self.objective == "multi:softmax":
            return softmax(self.decision_function(inputs), axis=1)
        answer = self._answer(inputs, False)
        return np.column_stack([1 - answer, answer]) if answer.ndim == 1 else answer

    def decision_function(self, inputs: Any) -> np.ndarray:
        return self._answer(inputs, True)

    def _answer(self, inputs: Any, raw: bool) -> np.ndarray:
        if self.library == "lightgbm":
            return self.booster.predict(inputs, raw_score=raw)
        from xgboost import DMatrix

        matrix = DMatrix(inputs, enable_categorical=True)
        rounds = 0 if self.best_iteration is None else self.best_iteration + 1
        return self.booster.predict(matrix, output_margin=raw, validate_features=False, iteration_range=(0, rounds))


def as_estimator(model: Any) -> Any:
    bare = descends(model, "xgboost", "Booster") or descends(model, "lightgbm", "Booster")
    return BareBooster(model) if bare else model


def library_of(head: Any) -> str:
    """Return "xgboost", "lightgbm", "sklearn", or "" for the user's own estimator."""
    return head.library if isinstance(head, BareBooster) else home(head).partition(".")[0]


def is_boosted(head: Any) -> bool:
    return library_of(head) in ("xgboost", "lightgbm")


def booster_of(head: Any) -> Any:
    if isinstance(head, BareBooster):
        return head.booster
    return head.get_booster() if library_of(head) == "xgboost" else head.booster_


def raw_scores(head: Any, inputs: Any) -> np.ndarray:
    """Return an estimator's scores before they become probabilities."""
    if hasattr(head, "decision_function"):
        return head.decision_function(inputs)
    return head.predict(inputs, **{"output_margin" if library_of(head) == "xgboost" else "raw_score": True})


def feature_names(head: Any) -> list[str] | None:
    booster = booster_of(head)
    if library_of(head) == "xgboost":
        return booster.feature_names
    names = booster.feature_name()
    return None if names == [f"Column_{place}" for place in range(len(names))] else names


def lightgbm_header(booster: Any) -> dict[str, str]:
    return header_of(booster.model_to_string(num_iteration=1))


def header_of(text: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in text[: text.index("\n\n")].splitlines())
