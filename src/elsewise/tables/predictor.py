"""What every kind of table model can be asked."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from elsewise.tables.margins import lead, logarithms, odds_from_probabilities


class Predictor(ABC):
    description: str
    columns: tuple[Hashable, ...]  # Those that a frame must have.
    used: tuple[Hashable, ...]
    labels: tuple[Any, ...] | None  # The model's own; None for regression.
    sample: pd.DataFrame  # Rows of the data that the model accepts.
    sample_outputs: np.ndarray
    gives: str  # What `outputs` holds: "probability", "score", "decision" or "prediction".
    gives_one_number: bool  # Whether a goal may be a range.
    smooth = False
    used_by_trial = False  # If so, a column that seems unused may yet matter for some rare row.

    @abstractmethod
    def outputs(self, frame: pd.DataFrame) -> np.ndarray: ...

    @property
    def categorical(self) -> dict[Hashable, tuple[Any, ...] | None]:
        return {}

    def numbers(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the one number that the model gives for each row."""
        return self.outputs(frame)[:, 0]

    def decisions(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the place of each row's class, or −1 if it gets none."""
        return winners(self.outputs(frame))

    @property
    def picks_the_likeliest(self) -> bool:
        """Whether it is known to decide for the class with the highest probability."""
        return False

    def margins(self, frame: pd.DataFrame, target: int, threshold: float | None) -> np.ndarray:
        outputs = self.outputs(frame)
        if threshold is not None:
            return odds_from_probabilities(outputs, target, threshold, self.least)
        return lead(logarithms(outputs, self.least) if self.gives == "probability" else outputs, target)

    @cached_property
    def least(self) -> float:
        """What stands in for a probability of 0: modest for a forest's votes, tiny for a sigmoid's tail."""
        smallest = self.sample_outputs[self.sample_outputs > 0].min(initial=1.0)
        return float(np.clip(smallest**2, 1e-300, 1e-6))


def winners(outputs: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(outputs).any(1), -1, outputs.argmax(1))


def places_of(answers: Any, labels: tuple[Any, ...]) -> np.ndarray:
    """Return the place of each answer among `labels`, or −1."""
    codes, distinct = pd.factorize(np.asarray(answers).ravel())
    places = {label: place for place, label in enumerate(labels)}
    return np.array([*(places.get(answer, -1) for answer in distinct.tolist()), -1])[codes]


def one_hot(places: np.ndarray, count: int) -> np.ndarray:
    return (places[:, None] == np.arange(count)).astype(float)
