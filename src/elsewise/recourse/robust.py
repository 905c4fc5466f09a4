"""Plans that still work after the model has been fitted again."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from elsewise.core.errors import InputError, explained
from elsewise.core.status import Status
from elsewise.recourse.cases import Cases
from elsewise.recourse.levers import Kind
from elsewise.recourse.search.hunting import Effort
from elsewise.recourse.search.solvers import Search
from elsewise.recourse.search.stricter import Stricter
from elsewise.recourse.solution import Solution, Solver
from elsewise.recourse.space import Space
from elsewise.tables.goals import Goal
from elsewise.tables.model import TableModel

REFITS, FEWEST_REFITS = 24, 5
# Above the 90% that we are after, since a search seeks out the places where a few refits happen to agree.
CONFIDENCE = 0.93
# Every candidate is scored by every refit, and the search has the plain plan to begin from.
EFFORT = Effort(anchors=1, curve_points=100, sums=45, mutants=60, strangers=24, rounds=7)


@dataclass(frozen=True, eq=False)
class Lasting:
    """The goal, and a lower bound on one more refit's margin: the refits' mean less so many `deviations`."""

    goal: Goal
    refits: list[Goal]
    deviations: float

    def margin(self, frame: pd.DataFrame) -> np.ndarray:
        return np.minimum(self.goal.margin(frame), self._bound(frame))

    def met(self, frame: pd.DataFrame) -> np.ndarray:
        met = np.array(self.goal.met(frame))
        if met.any():
            met[met] = self._bound(frame[met]) >= 0
        return met

    def _bound(self, frame: pd.DataFrame) -> np.ndarray:
        margins = np.clip([refit.margin(frame) for refit in self.refits], -1e100, 1e100)
        return margins.mean(axis=0) - self.deviations * margins.std(axis=0, ddof=1)


class Robust(Stricter):
    """`labels` holds those of `data` or refitted models, or is a function from a sample of rows to a model."""

    def __init__(
        self, goal: Goal, data: pd.DataFrame, labels: Any, inner: Solver, data_cases: Cases, seed: int = 0
    ) -> None:
        from scipy.special import stdtrit  # Slow to import.

        refits = [goal.on(model) for model in _refits(goal.model, data, labels, data_cases.space, seed)]
        # The prediction interval of a normal sample, which widens as the refits get fewer.
        deviations = float(stdtrit(len(refits) - 1, CONFIDENCE) * np.sqrt(1 + 1 / len(refits)))
        self.aim = Lasting(goal, refits, deviations)
        self.about = {"refits": len(refits), "deviations": round(deviations, 3)}
        super().__init__(inner, Search(self.aim, data_cases, seed, EFFORT))

    def solve(self, cases: Cases, seconds: float) -> Solution:
        solution = super().solve(cases, seconds)
        solution.status[solution.status == Status.OPTIMAL] = Status.FOUND
        return solution


def _refits(model: TableModel, data: pd.DataFrame, labels: Any, space: Space, seed: int) -> list[TableModel]:
    named = [lever.name for lever in space.levers if lever.kind in (Kind.ORDERED, Kind.UNORDERED)]
    groups = [data[column] for column in named]
    if isinstance(labels, list | tuple) and labels and all(map(_is_model, labels)):
        if len(labels) < FEWEST_REFITS:
            raise InputError(
                f"`robust` holds {len(labels)} models, too few to tell how much refits differ. "
                f"Give at least {FEWEST_REFITS}, and about {REFITS} if you can."
            )
        return [TableModel(refit, data, model.classes) for refit in labels]
    if callable(labels):
        with explained("The function given as `robust` failed", "It must take rows of the data and return a model."):
            fitted = [labels(data.iloc[sample]) for sample in _samples(len(data), groups, seed)]
        return [TableModel(refit, data, model.classes) for refit in fitted]
    if not model.refittable:
        raise InputError(
            f"We cannot fit {model.description} again. Give `robust` a list of refitted models, "
            "or a function from rows of the data to a fitted model."
        )
    labels = _checked(labels, data)
    groups += [labels] if model.classes else []
    return [model.refitted(data.iloc[sample], labels.iloc[sample]) for sample in _samples(len(data), groups, seed)]


def _is_model(item: Any) -> bool:
    return callable(item) or hasattr(item, "predict")


def _checked(labels: Any, data: pd.DataFrame) -> pd.Series:
    if np.shape(labels) not in ((len(data),), (len(data), 1)):
        raise InputError(
            f"`robust` must hold one label for each of the data's {len(data):,} rows, so that the model can be fitted "
            "again. Give those, or a list of refitted models, or a function from rows of the data to a fitted model."
        )
    labels = labels.iloc[:, 0] if isinstance(labels, pd.DataFrame) else labels
    if not isinstance(labels, pd.Series):
        labels = pd.Series(np.ravel(labels), data.index)
    if not labels.index.equals(data.index) and labels.index.sort_values().equals(data.index.sort_values()):
        raise InputError(
            "The labels in `robust` have the data's index in another order. Give `labels.loc[data.index]` to match "
            "them by index, or `labels.to_numpy()` to match them by position."
        )
    if missing := int(labels.isna().sum()):
        raise InputError(f"{missing:,} of the labels in `robust` are missing. Leave their rows out of the data.")
    return labels


def _samples(count: int, groups: list[pd.Series], seed: int) -> Iterator[np.ndarray]:
    """Yield bootstrap samples. One that lacks a class or a category gets a row of it, for its refit to know it."""
    random = np.random.default_rng([seed, count])
    codes = [pd.factorize(group, use_na_sentinel=False)[0] for group in groups]
    for _ in range(REFITS):
        sample = random.integers(count, size=count)
        for code in codes:
            lacking = np.setdiff1d(code, code[sample])
            sample = np.append(sample, [random.choice(np.flatnonzero(code == level)) for level in lacking]).astype(int)
        yield sample
