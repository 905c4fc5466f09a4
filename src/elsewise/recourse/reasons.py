"""Why a row got its outcome: how much each raw column adds to its score, against a reference group."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from elsewise.core.errors import InputError, brief
from elsewise.core.seeds import checked_seed
from elsewise.recourse.lime import Lime
from elsewise.recourse.mixing import Method
from elsewise.recourse.names import nearest
from elsewise.recourse.screening import screened
from elsewise.recourse.shapley import shapley_for
from elsewise.tables.feeding import check_frame, hushed, spread
from elsewise.tables.goals import Goal

METHODS: dict[str, Callable[[Goal], Method]] = {"shapley": shapley_for, "lime": Lime}
# Of all that a row's columns add and take away. Less than this is the rounding of a model in float32.
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class Reasons:
    """`values` has a column for each that the model uses. One below 0 counts against the row.

    Shapley values sum to the row's `score` less the `baseline`, the mean score of `reference_rows`. LIME's need not,
    and come with the `r_squared` of their fit. A row that could not be scored has NaN, and `notes` says why.
    """

    values: pd.DataFrame
    score: pd.Series
    baseline: pd.Series
    r_squared: pd.Series | None
    notes: pd.Series
    method: str
    computed: str
    scale: str
    reference: str
    reference_rows: pd.DataFrame

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Reasons for {len(self):,} rows: {self.computed} Scale: {self.scale}. Against {self.reference}."

    def main(self, count: int = 4) -> pd.Series:
        """Return for each row the columns that count against it, at most `count`, the most adverse first."""
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"The count of reasons is {count!r}. Give a whole number from 1 up.")
        values, names = self.values.to_numpy(), list(self.values.columns)
        adverse = (values < -_NEGLIGIBLE * np.abs(values).sum(1, keepdims=True)).sum(1)
        order = np.argsort(values, axis=1, kind="stable")[:, :count]
        main = [tuple(names[place] for place in row[:some]) for row, some in zip(order.tolist(), adverse.tolist())]
        return pd.Series(main, self.values.index, dtype=object, name="reasons")


def reasons_for(
    goal: Goal,
    data: pd.DataFrame,
    rows: pd.DataFrame,
    method: str = "shapley",
    reference: pd.DataFrame | None = None,
    seed: int = 0,
) -> Reasons:
    """Without a `reference`, rows are set against those of `data` that meet the goal."""
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"There is no method {method!r} for reasons. {nearest(method, METHODS)}")
    seed = checked_seed(seed)
    way = METHODS[method](goal)
    group, words = _reference_group(goal, data, reference)
    if len(group) > way.most_references:
        chosen = np.random.default_rng(seed).choice(len(group), way.most_references, replace=False)
        group, words = group.take(np.sort(chosen)), f"a random {way.most_references:,} of {words}"
    table = np.full((len(rows), len(goal.model.used) + 3), np.nan)
    explain, (_, notes) = way.against(group, seed), screened(goal, rows, group)
    batches = [np.flatnonzero(notes == "")]
    while batches and len(places := batches.pop()):
        try:
            with hushed():
                table[places] = np.column_stack(explain(rows.take(places)))
        except MemoryError:
            raise
        except Exception as error:  # A model may refuse a mixture that no real row resembles.
            if len(places) > 1:
                batches += np.array_split(places, 2)
            else:
                notes[places] = f"The model fails on its mixtures with the reference ({brief(error)})."
    broken = ~np.isfinite(table[:, :-1]).all(1)
    table[broken], notes[broken & (notes == "")] = (
        np.nan,
        "The model gives no score to its mixtures with the reference.",
    )
    score, baseline, fit = (pd.Series(column, rows.index) for column in table[:, -3:].T)
    values = pd.DataFrame(table[:, :-3], rows.index, pd.Index(goal.model.used, tupleize_cols=False))
    return Reasons(
        values, score, baseline, fit if method == "lime" else None, pd.Series(notes, rows.index),
        method, way.described(len(group)), way.scale, words, group,
    )  # fmt: skip


def _reference_group(goal: Goal, data: pd.DataFrame, reference: pd.DataFrame | None) -> tuple[pd.DataFrame, str]:
    if reference is not None:
        check_frame(reference, "reference", goal.model.predictor.columns)
    given = data if reference is None else reference
    scored = screened(goal, given, spread(data, 100))[1] == ""
    if not scored.any():
        name = "data" if reference is None else "reference"
        raise InputError(f"`{name}` has no row that the model can score. Give rows like those that it was fitted on.")
    group = given[scored]
    if reference is not None:
        words = "the reference" + " that the model can score" * (not scored.all())
    elif (met := goal.met(group)).any():
        group, words = group[met], f"the data that get the target ({goal.text})"
    else:
        words = f"the data, none of which gets the target ({goal.text})"
    return group, f"the {len(group):,} row{'s' * (len(group) > 1)} of {words}"
