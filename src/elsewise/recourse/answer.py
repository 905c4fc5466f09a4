"""The plans for some rows."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from elsewise.recourse.reasons import Reasons


@dataclass(frozen=True, eq=False, repr=False)
class Plans:
    """One plan for each of `rows`, on their index.

    counterfactuals: the rows with their plans carried out. A row with no plan is unchanged.
    cost: 0 for a row that has the outcome already, and NaN for one with no plan.
    before, after: the target's probability, or the prediction.
    blockers: for a row with no plan, sets of constraints; lifting any one set gives it a plan.
    notes: why the model could not score a row.
    alternatives, alternative_rows: the further plans, from rank 2 on. `row` is a position in `rows`.
    about: the model, the target, the solver and why it was chosen, the cost, and the actions with their steps.
    """

    rows: pd.DataFrame
    counterfactuals: pd.DataFrame
    status: pd.Series
    cost: pd.Series
    sentences: pd.Series
    before: pd.Series
    blockers: pd.Series
    notes: pd.Series
    alternatives: pd.DataFrame
    alternative_rows: pd.DataFrame
    about: dict[str, Any]
    _find_after: Callable[[], np.ndarray]
    _find_reasons: Callable[[], "Reasons"]

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def after(self) -> pd.Series:
        return pd.Series(self._find_after(), self.rows.index, name="after")

    @cached_property
    def reasons(self) -> "Reasons":
        """The Shapley values of each row's columns, which are computed when first asked for."""
        return self._find_reasons()

    @property
    def table(self) -> pd.DataFrame:
        columns = {"status": self.status, "cost": self.cost, "plan": self.sentences, "blockers": self.blockers}
        return pd.DataFrame({name: values.to_numpy() for name, values in columns.items()}, self.rows.index)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in Counter(self.status).most_common())
        return f"Plans for {self.about['target']}: {counts or 'no rows'}"

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            return self.table.to_html(max_rows=30, notebook=True)
