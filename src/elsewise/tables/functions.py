"""A plain function of a DataFrame as a model. What it returns for the data settles how it is read."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from elsewise.core.errors import InputError, explained
from elsewise.tables.feeding import hushed, spread, tried
from elsewise.tables.margins import both_sides
from elsewise.tables.needs import needed_columns
from elsewise.tables.predictor import Predictor, one_hot, places_of

_SAMPLE = 512
_MOST_NUMBERED_LABELS = 20
_MOST_CODES = 30


class Function(Predictor):
    used_by_trial = True

    def __init__(self, function: Callable[..., Any], data: pd.DataFrame, classes: Sequence[Any] | None) -> None:
        self.function, self._offered = function, data.columns
        name = getattr(function, "__name__", type(function).__name__)
        self.description = "a function" if name == "<lambda>" else f"the function {name}"
        cure = "It is given a DataFrame with all of data's columns, so leave out a label or an id that it cannot take."
        with explained("The function fails on `data`", cure):
            self.sample, returned = tried(self._returned, spread(data, _SAMPLE))
        answers = _as_array(returned, len(self.sample))
        self.columns = self.used = needed_columns(self._answers, data, self.sample, answers)
        self.gives_one_number = answers.ndim == 1 and answers.dtype.kind in "iuf"
        if answers.ndim == 2:
            self._read_matrix(answers, getattr(returned, "columns", range(answers.shape[1])))
        else:
            self._read_vector(answers, classes)
        self.sample_outputs = self._outputs(answers)
        self._coded = [name for name in self.used if data[name].dtype.kind in "iu" and self._takes_as_codes(data[name])]

    @property
    def categorical(self) -> dict[Hashable, tuple[Any, ...] | None]:
        return dict.fromkeys(self._coded)

    def _takes_as_codes(self, column: pd.Series) -> bool:
        """Say whether it refuses the numbers between a column's few values, or takes them all for one unknown code."""
        seen = np.sort(column.dropna().unique())
        gaps = np.flatnonzero(np.diff(seen.astype(float)) > 1)
        if len(seen) > _MOST_CODES or not len(gaps):
            return False
        rows = spread(self.sample, 8)
        values = np.stack([seen[gaps], seen[gaps + 1], seen[gaps] + 1, seen[gaps + 1] - 1]).ravel()
        trials = rows.take(np.tile(np.arange(len(rows)), len(values)))
        trials[column.name] = pd.array(np.repeat(values, len(rows)), column.dtype)
        try:
            with hushed():
                outputs = self.outputs(trials).reshape(4, len(gaps), -1)
        except Exception:
            return True
        unknown = outputs[2, 0]
        alike = len(set(values[2 * len(gaps) :])) > 1 and (outputs[2:] == unknown).all()
        return bool(alike and (outputs[:2] != unknown).any(axis=2).all(axis=0).any())

    def _read_matrix(self, answers: np.ndarray, labels: Sequence[Any]) -> None:
        if answers.dtype.kind not in "biuf":
            raise InputError("The function returns several columns that are not numbers. Return one label a row.")
        scored = answers[~np.isnan(answers).any(1)]
        shares = (scored >= 0).all() and np.allclose(scored.sum(1), 1, atol=1e-2)
        self.gives, self.labels = "probability" if shares else "score", tuple(pd.Index(labels).tolist())

    def _read_vector(self, answers: np.ndarray, classes: Sequence[Any] | None) -> None:
        seen = pd.unique(answers[~pd.isna(answers)])
        if not len(seen):
            raise InputError("The function returns nothing but missing values for `data`. Check it on a few rows.")
        whole = self.gives_one_number and (seen == seen.round()).all()
        if answers.dtype.kind == "f" and seen.min() >= 0 and seen.max() <= 1 and len(classes or "ab") == 2:
            self.gives, self.labels = "probability", (0, 1)
        elif not self.gives_one_number or (whole and len(seen) <= max(_MOST_NUMBERED_LABELS, len(classes or ()))):
            self.gives, self.labels = "decision", _labels(seen.astype(int) if whole else seen, classes)
        elif classes is not None and len(classes) == 2:  # The user says that the number tells two classes apart.
            self.gives, self.labels = "score", (0, 1)
        else:
            self.gives, self.labels = "prediction", None

    def look_further(self, data: pd.DataFrame) -> None:
        """Learn the labels that the function returns too rarely for the sample to show them."""
        if self.gives == "decision" and self.labels is not None:
            with hushed():
                answers = tried(self._answers, data)[1]
            self.labels = tuple(dict.fromkeys([*self.labels, *pd.unique(answers[~pd.isna(answers)]).tolist()]))

    def outputs(self, frame: pd.DataFrame) -> np.ndarray:
        return self._outputs(self._answers(frame))

    def numbers(self, frame: pd.DataFrame) -> np.ndarray:
        return self._answers(frame).astype(float)

    def decisions(self, frame: pd.DataFrame) -> np.ndarray:
        if self.gives == "decision":
            return places_of(self._answers(frame), self.labels or ())
        return super().decisions(frame)

    def _returned(self, frame: pd.DataFrame) -> Any:
        # A copy, since the function may write into it.
        return self.function(frame[[name for name in self._offered if name in frame.columns]].copy())

    def _answers(self, frame: pd.DataFrame) -> np.ndarray:
        return _as_array(self._returned(frame), len(frame))

    def _outputs(self, answers: np.ndarray) -> np.ndarray:
        if self.labels is None:
            return answers.astype(float)[:, None]
        if self.gives == "decision":
            return one_hot(places_of(answers, self.labels), len(self.labels))
        return both_sides(answers, total=self.gives == "probability")


def _as_array(returned: Any, count: int) -> np.ndarray:
    answers = np.asarray(returned.detach().cpu() if hasattr(returned, "detach") else returned)
    if count == 1 and answers.ndim < 2:  # As after squeeze().
        answers = answers.reshape(1, -1)
    if answers.shape[:1] != (count,) or answers.ndim > 2:
        raise InputError(
            f"For {count} rows the function returns something shaped {answers.shape}. Make it take a DataFrame "
            "and return a label, a number or a row of probabilities for each of its rows."
        )
    if answers.ndim == 2 and answers.shape[1] == 1:
        answers = answers[:, 0]
    return pd.Series(answers).infer_objects().to_numpy() if answers.dtype == object and answers.ndim == 1 else answers


def _labels(seen: np.ndarray, classes: Sequence[Any] | None) -> tuple[Any, ...]:
    found = seen.tolist()
    if classes is not None and set(found) <= set(classes):
        return tuple(classes)
    if seen.dtype == bool:
        return False, True
    if set(found) <= set(numbered := range(len(classes or "ab"))):
        return tuple(numbered)
    return tuple(sorted(found, key=None if seen.dtype.kind == "i" else str))
