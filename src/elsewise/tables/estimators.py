"""Models that answer as scikit-learn's do."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from elsewise.core.errors import InputError, brief, listing
from elsewise.tables.boosters import BareBooster, feature_names, is_boosted, raw_scores
from elsewise.tables.feeding import Feed, check_frame, hushed, spread, tried
from elsewise.tables.kinds import kind, named
from elsewise.tables.lineage import Lineage, inputs_read
from elsewise.tables.margins import both_sides, lead, odds_from_logits, odds_from_probabilities, signed
from elsewise.tables.needs import needed_columns
from elsewise.tables.parts import THRESHOLDERS, Parts, cutoff, parts_of
from elsewise.tables.predictor import Predictor, one_hot, places_of

_SAMPLE = 64


class Estimator(Predictor):
    def __init__(self, model: Any, data: pd.DataFrame) -> None:
        self.model, self.parts = model, parts_of(model)
        self.description = self.parts.description
        self.labels = _labels(model)
        self.gives_one_number = self.labels is None
        self.gives = "prediction" if self.labels is None else _best_answer(model, self.parts.head)
        failure: Exception | None = None
        for names, as_array in _ways_to_feed(self.parts, data):
            try:
                self._feed_with(data, names, as_array)
                return
            except InputError:
                raise
            except Exception as error:
                failure = failure or error
        raise InputError(
            f"The model cannot predict for `data` ({brief(failure or ValueError())}). "
            "Give `data` as the model was fitted on it, without a label or an id that it has not seen."
        ) from failure

    def _feed_with(self, data: pd.DataFrame, names: list[Hashable] | None, as_array: bool) -> None:
        """Settle on the inputs `names`, or on whatever columns the model turns out to need."""
        inputs = list(data.columns) if names is None else names
        read = inputs_read(self.parts)
        used = inputs if read is None else [inputs[place] for place in read]
        # A ColumnTransformer that knows its columns by name does without those that it drops.
        by_name = read is not None and hasattr(self.parts.steps[0], "feature_names_in_")
        self.columns = tuple(used if by_name else inputs)
        check_frame(data, "data", self.columns)
        lineage = Lineage(data)
        lineage.follow(self.parts, list(inputs))
        self._categorical, self.smooth = lineage.categorical, lineage.smooth
        self.feed = Feed(self.columns, as_array, lineage.boosted, frozenset(lineage.closed))
        self.sample, self.sample_outputs = tried(self.outputs, spread(data, _SAMPLE)[list(self.columns)])
        if names is None:
            self.sample, self.sample_outputs = tried(self.outputs, spread(data, 16 * _SAMPLE))
            self.used_by_trial = True
            self.columns = needed_columns(
                lambda rows: self._outputs(rows.copy()), data, self.sample, self.sample_outputs
            )
            self.feed, used = Feed(self.columns), list(self.columns)
        self.used = tuple(filter(set(used).__contains__, data.columns))

    @property
    def categorical(self) -> dict[Hashable, tuple[Any, ...] | None]:
        return self._categorical

    def outputs(self, frame: pd.DataFrame) -> np.ndarray:
        return self._outputs(self.feed(frame))

    def _outputs(self, inputs: Any) -> np.ndarray:
        if self.labels is None:
            outputs = np.asarray(self.model.predict(inputs), float).reshape(len(inputs), -1)
        elif self.gives == "probability":
            outputs = np.asarray(self.model.predict_proba(inputs), float)
        elif self.gives == "score":
            outputs = both_sides(self.model.decision_function(inputs))
        else:
            outputs = one_hot(places_of(self.model.predict(inputs), self.labels), len(self.labels))
        if outputs.shape != (len(inputs), len(self.labels or [0])):
            raise InputError(
                f"For {len(inputs)} rows the model gives outputs shaped {outputs.shape}, not one prediction or "
                "one probability for each class. Wrap it in a function that returns the output that you mean."
            )
        return outputs

    def decisions(self, frame: pd.DataFrame) -> np.ndarray:
        return places_of(self.model.predict(self.feed(frame)), self.labels or ())

    @property
    def picks_the_likeliest(self) -> bool:
        head = self.parts.head
        known = (kind(head) and "SVC" not in kind(head)) or is_boosted(head)
        return bool(known) and self.gives == "probability" and not self.parts.wrappers

    def margins(self, frame: pd.DataFrame, target: int, threshold: float | None) -> np.ndarray:
        if threshold is not None:
            if self._scores_are_logits:
                return odds_from_logits(self.scores(frame), target, threshold)
        elif self.parts.wrappers and kind(self.parts.wrappers[-1]) in THRESHOLDERS:
            return self._past_cutoff(frame, target)
        elif self._scores_decide:
            return lead(self.scores(frame), target)
        elif not self._outputs_decide:
            return np.where(self.decisions(frame) == target, 1.0, -1.0)
        return super().margins(frame, target, threshold)

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the head's own score for each class, which does not saturate as a probability does."""
        return both_sides(raw_scores(self.parts.head, self.parts.transformed(self.feed(frame))))

    def _past_cutoff(self, frame: pd.DataFrame, target: int) -> np.ndarray:
        by_probability, positive, level = cutoff(self.parts.wrappers[-1])
        if not by_probability:
            past = self.model.decision_function(self.feed(frame)) * (1 if positive else -1) - level
        elif self._scores_are_logits and 0 < level < 1:
            past = odds_from_logits(self.scores(frame), positive, level)
        else:
            past = odds_from_probabilities(self.outputs(frame), positive, max(level, self.least), self.least)
        return past if target == positive else signed(-past, past < 0)

    @cached_property
    def sample_scores(self) -> np.ndarray | None:
        head = self.parts.head
        if not kind(head) and not isinstance(head, BareBooster):
            return None
        if not (is_boosted(head) or hasattr(head, "decision_function")) or _scores_pairs(head):
            return None
        with hushed():
            return self.scores(self.sample)

    @cached_property
    def _scores_are_logits(self) -> bool:
        if self.gives != "probability" or (scores := self.sample_scores) is None:
            return False
        return scores.shape == self.sample_outputs.shape and np.allclose(
            softmax(scores, 1), self.sample_outputs, 0, 1e-6
        )

    @cached_property
    def _scores_decide(self) -> bool:
        # Bagging averages scores and probabilities apart, and decides by the latter.
        if (
            self.parts.wrappers
            or kind(self.parts.head) == "BaggingClassifier"
            or (scores := self.sample_scores) is None
        ):
            return False
        # An SVM's probabilities can contradict its decisions, which follow its scores.
        return "SVC" in kind(self.parts.head) or np.array_equal(scores.argmax(1), self.sample_outputs.argmax(1))

    @cached_property
    def _outputs_decide(self) -> bool:
        if kind(self.parts.head):
            return True
        with hushed():  # The user's own class may cut its probabilities anywhere.
            return np.array_equal(self.sample_outputs.argmax(1), self.decisions(self.sample))


def check_fitted(model: Any) -> None:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    parts = parts_of(model)
    for part in (parts.head, *parts.wrappers, *parts.steps):
        # A step that learns nothing need not say that it is fitted.
        if kind(part) and (kind(part) != "FunctionTransformer"):
            try:
                with suppress(TypeError):
                    check_is_fitted(part)
            except NotFittedError:
                raise InputError(f"The model is not fitted: its {named(part)} needs a call of fit first.") from None


def _labels(model: Any) -> tuple[Any, ...] | None:
    labels = getattr(model, "classes_", None)
    if labels is None:
        return None
    if len(labels) and np.ndim(labels[0]):
        raise InputError("The model predicts several outputs. Wrap it in a function that returns the one you mean.")
    if len(labels) < 2:
        raise InputError(f"The model knows only the class {listing(labels)}. Fit it on rows of several classes.")
    return tuple(np.asarray(labels).tolist())


def _best_answer(model: Any, head: Any) -> str:
    if hasattr(model, "predict_proba"):
        return "probability"
    return "score" if hasattr(model, "decision_function") and not _scores_pairs(head) else "decision"


def _scores_pairs(head: Any) -> bool:
    return getattr(head, "decision_function_shape", "") == "ovo" and len(head.classes_) > 2


def _ways_to_feed(parts: Parts, data: pd.DataFrame) -> Iterator[tuple[list[Hashable] | None, bool]]:
    """Yield the inputs that the model may take, in order and if known, and whether it takes them as an array."""
    chain = (*parts.steps, parts.head)
    count = getattr(chain[0], "n_features_in_", None)
    if (names := _names(chain[0], data)) is not None:
        yield names, False
    elif count is None:  # The user's own step records nothing of its input.
        yield None, False
        later = next(filter(None, (_names(step, data) for step in chain[1:])), [])
        if shared := [name for name in later if name in data.columns]:
            yield shared, False
        yield list(data.columns), True
    elif count == data.shape[1]:
        yield list(data.columns), True
        yield list(data.columns), False
    else:
        raise InputError(
            f"The model was fitted on {count} columns without names, and `data` has {data.shape[1]} "
            f"({listing(data.columns)}). Give it just the model's columns, in their order, without a label or an id."
        )


def _names(step: Any, data: pd.DataFrame) -> list[Hashable] | None:
    names = feature_names(step) if is_boosted(step) else getattr(step, "feature_names_in_", None)
    if names is None:
        return None
    # Boosters turn names into text, and LightGBM writes a space as an underscore.
    spelled = {str(name).replace(" ", "_"): name for name in data.columns} if is_boosted(step) else {}
    return [name if name in data.columns else spelled.get(name, name) for name in map(str, names)]
