"""The outcome that a plan must reach: a class, a probability of it, or a range of predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from elsewise.core.errors import explained
from elsewise.tables.kinds import Opaque
from elsewise.tables.links import Link
from elsewise.tables.structure import Conditions

if TYPE_CHECKING:
    from elsewise.tables.model import TableModel

# Of a column's spread. The step is upwards, since a logarithm or a root may be undefined below the data.
_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class Goal(ABC):
    model: "TableModel"

    @property
    @abstractmethod
    def text(self) -> str: ...

    @property
    @abstractmethod
    def value_name(self) -> str:
        """What `value` is: a "probability", a "score", a "decision" (1 or 0) or a "prediction"."""

    def met(self, frame: pd.DataFrame) -> np.ndarray:
        """Say, by the user's own predictions, which rows have the outcome."""
        return _for_rows(self._met, frame, bool)

    def margin(self, frame: pd.DataFrame) -> np.ndarray:
        """Return how far each row is past the goal, from one call of the model: below 0 if it falls short."""
        margins = _for_rows(self._margin, frame, float)
        return np.where(np.isnan(margins), -np.inf, margins)

    def value(self, frame: pd.DataFrame) -> np.ndarray:
        return _for_rows(self._value, frame, float)

    def may_be_met(self, values: np.ndarray) -> np.ndarray:
        """Say which rows could have the outcome, given their `value`. The others need not be asked about."""
        return ~np.isnan(values)

    def slopes(self, frame: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
        """Return the margin, and its derivative by each numeric column, for a differentiable model."""
        spreads = self.model.spreads
        names = list(spreads.index)
        if len(frame) and self.model.has_autograd:
            margins = self.margin(frame)
            slopes = self._autograd(frame)[:, pd.Index(self.model.used).get_indexer(names)]
        else:
            margins, slopes = self._differences(frame, spreads)
        return margins, pd.DataFrame(np.nan_to_num(slopes, posinf=0, neginf=0), frame.index, names)

    def _differences(self, frame: pd.DataFrame, spreads: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        copies, steps = len(spreads) + 1, _STEP * spreads.to_numpy()
        nudged = frame[list(self.model.predictor.columns)].take(np.tile(np.arange(len(frame)), copies))
        for place, name in enumerate(spreads.index):
            values = np.tile(frame[name].to_numpy(float, na_value=np.nan), (copies, 1))
            values[place + 1] += steps[place]
            nudged[name] = values.ravel()
        margins = self.margin(nudged.reset_index(drop=True)).reshape(copies, len(frame))
        with np.errstate(invalid="ignore"):
            return margins[0], (margins[1:] - margins[0]).T / steps

    @property
    def conditions(self) -> Conditions | None:
        return self._conditions_or_why[0]

    @property
    def why(self) -> str:
        """Why there are no conditions, or else what the model's structure is."""
        return self._conditions_or_why[1]

    @cached_property
    def _conditions_or_why(self) -> tuple[Conditions | None, str]:
        try:
            return None if self.model.link is None else self._conditions(self.model.link), self.model.why
        except Opaque as reason:
            return None, str(reason)

    def on(self, model: "TableModel") -> Self:
        """Return the same goal for a refit of the model."""
        return replace(self, model=model)

    @abstractmethod
    def _met(self, frame: pd.DataFrame) -> np.ndarray: ...

    @abstractmethod
    def _margin(self, frame: pd.DataFrame) -> np.ndarray: ...

    @abstractmethod
    def _value(self, frame: pd.DataFrame) -> np.ndarray: ...

    @abstractmethod
    def _autograd(self, frame: pd.DataFrame) -> np.ndarray: ...

    @abstractmethod
    def _conditions(self, link: Link) -> Conditions: ...


@dataclass(frozen=True, eq=False)
class ClassGoal(Goal):
    """The model decides for `label`; or, with a `threshold`, gives it at least that probability."""

    label: Any
    threshold: float | None

    @cached_property
    def place(self) -> int:
        return self.model.place_of(self.label)

    @property
    def text(self) -> str:
        return str(self.label) + ("" if self.threshold is None else f" with a probability of at least {self.threshold}")

    @property
    def value_name(self) -> str:
        return self.model.predictor.gives

    def may_be_met(self, values: np.ndarray) -> np.ndarray:
        if self.threshold is None and self.model.predictor.picks_the_likeliest:
            return values >= (1 - 1e-6) / len(self.model.classes or ())
        return values >= (self.threshold or -np.inf)

    def _met(self, frame: pd.DataFrame) -> np.ndarray:
        if self.threshold is None:
            return self.model.predictor.decisions(frame) == self.place
        return self._value(frame) >= self.threshold

    def _margin(self, frame: pd.DataFrame) -> np.ndarray:
        return self.model.predictor.margins(frame, self.place, self.threshold)

    def _value(self, frame: pd.DataFrame) -> np.ndarray:
        outputs = self.model.outputs(frame)
        if self.value_name == "score" and outputs.shape[1] == 2:
            return outputs[:, self.place] - outputs[:, 1 - self.place]
        return outputs[:, self.place]

    def _autograd(self, frame: pd.DataFrame) -> np.ndarray:
        module: Any = self.model.predictor
        return module.margin_slopes(frame, self.place, self.threshold)

    def _conditions(self, link: Link) -> Conditions:
        return link.deciding(self.place) if self.threshold is None else link.likely(self.place, self.threshold)


@dataclass(frozen=True, eq=False)
class RangeGoal(Goal):
    """The prediction lies from `low` to `high`, both included. An open end is infinite."""

    low: float
    high: float

    @property
    def text(self) -> str:
        low, high = f"{self.low:.12g}", f"{self.high:.12g}"
        if self.high == np.inf:
            return f"a prediction from {low} up"
        return f"a prediction up to {high}" if self.low == -np.inf else f"a prediction from {low} to {high}"

    @property
    def value_name(self) -> str:
        return "prediction"

    def _met(self, frame: pd.DataFrame) -> np.ndarray:
        return self._margin(frame) >= 0

    def _margin(self, frame: pd.DataFrame) -> np.ndarray:
        numbers = self._value(frame)
        with np.errstate(invalid="ignore"):
            return np.minimum(numbers - self.low, self.high - numbers)

    def _value(self, frame: pd.DataFrame) -> np.ndarray:
        return self.model.predictor.numbers(frame)

    def _autograd(self, frame: pd.DataFrame) -> np.ndarray:
        module: Any = self.model.predictor
        numbers = self._value(frame)
        return np.where(numbers - self.low <= self.high - numbers, 1, -1)[:, None] * module.slopes(frame)

    def _conditions(self, link: Link) -> Conditions:
        return link.between(self.low, self.high)


def _for_rows(ask: Callable[[pd.DataFrame], np.ndarray], frame: pd.DataFrame, dtype: type) -> np.ndarray:
    # Most libraries refuse a batch of no rows.
    if not len(frame):
        return np.empty(0, dtype)
    cure = "Rule such rows out with bounds, `unordered` or rules, or make the model return NaN for them."
    with explained("The model fails on a row that the actions allow", cure):
        return ask(frame)
