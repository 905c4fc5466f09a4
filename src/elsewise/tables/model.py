"""The user's model of table rows, whatever library it comes from."""

import zlib
from collections.abc import Hashable, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from elsewise.core.errors import InputError, explained, listing, suggestion
from elsewise.tables.boosters import BareBooster, as_estimator
from elsewise.tables.estimators import Estimator, check_fitted
from elsewise.tables.feeding import check_frame, hushed, spread
from elsewise.tables.functions import Function
from elsewise.tables.goals import ClassGoal, Goal, RangeGoal
from elsewise.tables.kinds import descends
from elsewise.tables.labels import class_names, place_of
from elsewise.tables.links import Link
from elsewise.tables.predictor import Predictor
from elsewise.tables.reading import Reading, read
from elsewise.tables.refitting import refit
from elsewise.tables.structure import Structure

# The model travels to every worker, and with it the rows that we keep.
_MOST_ROWS_KEPT = 50_000


class TableModel:
    """`classes` names the model's classes, in the order of its outputs."""

    def __init__(self, model: Any, data: pd.DataFrame, classes: Sequence[Any] | None = None) -> None:
        check_frame(data, "data")
        if data.empty:
            raise InputError("`data` is empty. Give the rows that the model was fitted on, or rows like them.")
        if isinstance(classes, str):
            raise InputError(f"classes= is the text {classes!r}. Give a list with a name for each class.")
        classes = None if classes is None else pd.Series(list(classes), dtype=object).tolist()
        self._data = spread(data, _MOST_ROWS_KEPT)
        self.predictor = _predictor(model, self._data, classes)
        self._names = None if classes is None else class_names(classes, self.predictor.labels)
        self.used: tuple[Hashable, ...] = self.predictor.used
        self.categorical = self.predictor.categorical
        self.description = self.predictor.description

    @property
    def classes(self) -> tuple[Any, ...] | None:
        return self._names or self.predictor.labels

    @property
    def differentiable(self) -> bool:
        return self.predictor.smooth and len(self.spreads) > 0

    @property
    def has_autograd(self) -> bool:
        return hasattr(self.predictor, "slopes")

    @cached_property
    def spreads(self) -> pd.Series:
        """The scale of each numeric column that the model uses as a number."""
        rows = spread(self._data, 1000)
        names = [n for n in self.used if n not in self.categorical and pd.api.types.is_numeric_dtype(rows[n])]
        with hushed():
            deviations = np.nanstd(rows[names].to_numpy(float, na_value=np.nan), axis=0)
        return pd.Series(np.where(deviations > 0, deviations, 1.0), names)

    def outputs(self, frame: pd.DataFrame) -> np.ndarray:
        """Return each class's probability, or its score if the model has none; for regression, one column."""
        return self.predictor.outputs(frame) if len(frame) else np.empty((0, len(self.classes or [0])))

    def check_rows(self, rows: pd.DataFrame) -> None:
        check_frame(rows, "rows", self.predictor.columns)

    @property
    def structure(self) -> Structure | None:
        return self._reading.structure

    @property
    def link(self) -> Link | None:
        return self._reading.link

    @property
    def why(self) -> str:
        """A sentence on what structure the model has, or why we see none."""
        return self._reading.why

    @cached_property
    def _reading(self) -> Reading:
        if not isinstance(self.predictor, Estimator):
            return Reading(None, None, f"The model is {self.description}, which we can only call.")
        return read(self.predictor, self._data)

    @property
    def refittable(self) -> bool:
        return isinstance(self.predictor, Estimator) and hasattr(self.predictor.model, "get_params")

    def refitted(self, frame: pd.DataFrame, labels: Any) -> "TableModel":
        """Return a copy of the model, with the same settings, fitted on other rows."""
        own: Any = self.predictor
        if not self.refittable:
            raise InputError(f"We cannot fit {self.description} again. Give it as a scikit-learn estimator.")
        codes, distinct = pd.factorize(np.asarray(labels).ravel())
        if len(codes) != len(frame) or (codes < 0).any():
            raise InputError(f"There are {(codes >= 0).sum()} labels for {len(frame)} rows. Give one for each row.")
        if own.labels is not None:
            distinct = np.array(own.labels)[self._label_places(distinct.tolist())]
        with explained("The model cannot be fitted again", "Check that `data` and its labels are fit to train on."):
            inputs = own.feed(frame)
            if (names := getattr(own.model, "feature_names_in_", None)) is not None and len(names) > inputs.shape[1]:
                inputs = inputs.reindex(columns=names)  # Dropped columns still count for selections by position.
            with hushed():
                fitted = refit(own.model, inputs, distinct[codes], zlib.crc32(codes.tobytes()) >> 1)
        return TableModel(fitted, frame[[name for name in self._data.columns if name in frame.columns]], self._names)

    def _label_places(self, labels: list[Any]) -> list[int]:
        # All by the model's own labels or all by their names: 1 may be both the second label and the first name.
        places = [place_of(label, self.predictor.labels or ()) for label in labels]
        return [self.place_of(label) for label in labels] if None in places else [place or 0 for place in places]

    def place_of(self, target: Any) -> int:
        """Return the place of a class, given its name or the model's own label."""
        for labels in (self.classes, self.predictor.labels):
            if (place := place_of(target, labels or ())) is not None:
                return place
        if isinstance(self.predictor, Function) and self._names is None:
            self.predictor.look_further(self._data)
            if (place := place_of(target, self.classes or ())) is not None:
                return place
        classes = self.classes or ()
        cure = "Name one of them" + (", or give their names with classes=." if self._names is None else ".")
        raise InputError(
            f"The model has no class {target!r}.{suggestion(target, classes)} "
            f"Its classes are {listing(map(repr, classes))}. {cure}"
        )

    def goal(self, target: Any, threshold: float | None = None) -> Goal:
        """Return the goal of a class, or of a range (low, high) in which None is an open end."""
        if isinstance(target, tuple | list):
            return self._range(target, threshold)
        if self.classes is None:
            function = " If it tells two classes apart, name them with classes=." * isinstance(self.predictor, Function)
            raise InputError(
                f"The model predicts a number, so the target is a range such as (0, None), not {target!r}.{function}"
            )
        place = self.place_of(target)
        if threshold is not None:
            if self.predictor.gives != "probability":
                raise InputError(f"A threshold needs probabilities, and {self.description} gives none. Leave it out.")
            if not isinstance(threshold, Real) or not 0 < float(threshold) <= 1:
                raise InputError(f"The threshold is {threshold!r}. Give a probability above 0 and at most 1.")
        return ClassGoal(self, self.classes[place], None if threshold is None else float(threshold))

    def _range(self, ends: Sequence[Any], threshold: float | None) -> Goal:
        if not self.predictor.gives_one_number:
            raise InputError(
                f"The model predicts classes ({listing(map(repr, self.classes or ()))}), not a number in a range. "
                "Name one class, and use threshold= to ask for a probability of it."
            )
        if threshold is not None:
            raise InputError("A threshold is a probability of a class, and the target is a range. Leave it out.")
        with explained(f"The target {ends!r} is not a range", "Give (low, high), with None for an open end."):
            low, high = ends
            low, high = -np.inf if low is None else float(low), np.inf if high is None else float(high)
        if not low <= high or not (np.isfinite(low) or np.isfinite(high)):
            raise InputError(f"The range {ends!r} is empty or has no end. Give (low, high), the lower end first.")
        return RangeGoal(self, low, high)


def _predictor(model: Any, data: pd.DataFrame, classes: Sequence[Any] | None) -> Predictor:
    if isinstance(model, type):
        raise InputError(f"The model is the class {model.__name__}. Make one and fit it first.")
    if descends(model, "torch", "Module"):
        from elsewise.tables.modules import Module

        return Module(model, data)
    with explained("The Booster is not fitted", "Train it, or load a saved model into it."):
        model = as_estimator(model)
    if isinstance(model, BareBooster):
        return Estimator(model, data)
    if hasattr(model, "get_params"):
        check_fitted(model)
    if hasattr(model, "predict"):
        if hasattr(model, "classes_") or _is_regressor(model):
            return Estimator(model, data)
        return Function(model.predict, data, classes)
    if callable(model):
        return Function(model, data, classes)
    raise InputError(
        f"The model is a {type(model).__name__}, which cannot predict. Give a fitted scikit-learn estimator or "
        "Pipeline, an XGBoost or LightGBM model, a torch module, or a function of a DataFrame."
    )


def _is_regressor(model: Any) -> bool:
    if not descends(model, "sklearn", "BaseEstimator"):
        return False
    from sklearn.base import is_regressor

    return is_regressor(model)
