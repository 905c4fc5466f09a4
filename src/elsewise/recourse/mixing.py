"""Scoring mixtures of a row and a reference row, which is all that can be done with a model that we can only call."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from elsewise.core.errors import InputError
from elsewise.core.limits import MOST_COLUMNS_MIXED
from elsewise.tables.goals import ClassGoal, Goal, RangeGoal
from elsewise.tables.margins import lead, logarithms

_CELLS_PER_CALL = 2**21


class Shares(NamedTuple):
    """The values (rows, used columns), and the rest for each row."""

    values: np.ndarray
    score: np.ndarray
    baseline: np.ndarray
    r_squared: np.ndarray


class Method(Protocol):
    scale: str
    most_references: int

    def described(self, references: int) -> str:
        """Return a sentence on how the values come about, against so many reference rows."""
        ...

    def against(self, reference: pd.DataFrame, seed: int) -> Callable[[pd.DataFrame], Shares]: ...


class Mixing:
    """What the methods that only call the model share. All rows meet the same mixtures, whatever their batch."""

    def __init__(self, goal: Goal, most_references: int) -> None:
        self.goal, self.columns, self.scale = goal, len(goal.model.used), _scale(goal)
        if self.columns > MOST_COLUMNS_MIXED:
            raise InputError(
                f"The model uses {self.columns:,} columns, and these reasons can be found for {MOST_COLUMNS_MIXED:,}. "
                "Give it as a Pipeline whose own steps expand the raw columns."
            )
        # The cells to score grow with the square of the columns.
        self.most_references = int(np.clip(2**22 // self.columns**2, 4, most_references))

    def explainer(
        self,
        reference: pd.DataFrame,
        kept: np.ndarray,
        donors: np.ndarray,
        share_out: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    ) -> Callable[[pd.DataFrame], Shares]:
        """A mixture has the row's own cell where `kept` (mixtures, columns), and otherwise its donor's.

        `share_out` turns the scores (rows, mixtures) into values, and the R squared of their fit.
        """
        baseline = self._scores(reference).mean()
        most = max(1, _CELLS_PER_CALL // kept.size)

        def explain(rows: pd.DataFrame) -> Shares:
            parts = (rows.iloc[start : start + most] for start in range(0, len(rows), most))
            shared = [share_out(self._mixed_scores(part, reference, kept, donors)) for part in parts]
            values, r_squared = map(np.concatenate, zip(*shared))
            scores = self._scores(rows)
            signs = self._signs(scores)
            return Shares(signs[:, None] * values, signs * scores, signs * baseline, r_squared)

        return explain

    def _mixed_scores(
        self, rows: pd.DataFrame, reference: pd.DataFrame, kept: np.ndarray, donors: np.ndarray
    ) -> np.ndarray:
        own, places = np.arange(len(rows))[:, None], {name: place for place, name in enumerate(self.goal.model.used)}
        mixtures = {}
        for name in self.goal.model.predictor.columns:
            stays = kept[:, places[name]] if name in places else np.ones(len(kept), bool)
            picks = np.where(stays, own, len(rows) + donors).ravel()
            mixtures[name] = _joined(rows[name], reference[name]).take(picks).reset_index(drop=True)
        return self._scores(pd.DataFrame(mixtures, copy=False)).reshape(len(rows), len(kept))

    def _scores(self, frame: pd.DataFrame) -> np.ndarray:
        # A range's margin rises and falls again, so it would not say which way a column pushes.
        return self.goal.value(frame) if isinstance(self.goal, RangeGoal) else self.goal.margin(frame)

    def _signs(self, scores: np.ndarray) -> np.ndarray:
        if isinstance(self.goal, RangeGoal):
            return np.where(scores - self.goal.low <= self.goal.high - scores, 1.0, -1.0)
        return np.ones(len(scores))


def all_subsets(columns: int) -> np.ndarray:
    return (np.arange(2**columns)[:, None] >> np.arange(columns) & 1).astype(bool)


def with_every_donor(kept: np.ndarray, donors: int) -> tuple[np.ndarray, np.ndarray]:
    return np.repeat(kept, donors, axis=0), np.tile(np.arange(donors), len(kept))


def prediction_scale(goal: RangeGoal, name: str = "the prediction") -> str:
    if np.isfinite(goal.low) and np.isfinite(goal.high):
        return f"{name}, negated for rows nearer to the range's upper end"
    return name if np.isfinite(goal.low) else f"{name}, negated"


def _scale(goal: Goal) -> str:
    if isinstance(goal, RangeGoal):
        return prediction_scale(goal)
    assert isinstance(goal, ClassGoal)
    if goal.threshold is not None:
        return f"the log-odds of {goal.label}, less those of the threshold"
    predictor, unit = goal.model.predictor, "the model's own scores"
    if goal.value_name == "probability":
        # Some models decide by scores that are not log-odds, although they have probabilities.
        odds = lead(logarithms(predictor.sample_outputs, predictor.least), goal.place)
        if np.nanmedian(np.abs(goal.margin(predictor.sample) - odds)) < 1e-3:
            unit = "log-odds"
    rival = "the other class" if len(goal.model.classes or ()) == 2 else "its strongest rival"
    return f"the lead of {goal.label} over {rival}, in {unit}"


def _joined(own: pd.Series, others: pd.Series) -> pd.Series:
    """Return both in one column. Categories stay categories, in the reference's order, since a model may need them."""
    if own.dtype != others.dtype and isinstance(others.dtype, pd.CategoricalDtype):
        new = pd.Index(own.dropna().unique().tolist()).difference(others.cat.categories, sort=False)
        others = others.cat.add_categories(new)
        own = own.astype(object).astype(others.dtype)
    return pd.concat([own, others], ignore_index=True)
