"""The published search: make the edit that most raises the target's probability, again and again."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

Pair = tuple[int, int]  # A cell of the image, and a cell of its distractors, which are numbered one after another.


class Trials(Protocol):
    """An image's features as edits have left them, and what each further edit would do."""

    logits: np.ndarray

    @property
    def tie(self) -> float:
        """Log-odds this close differ by rounding alone."""

    def log_odds(self, bonus: np.ndarray) -> np.ndarray:
        """Return the target's log-odds after each edit, as a new array. Where `bonus` is −inf, any number will do."""

    def apply(self, cell: int, source: int) -> None: ...


def greedy(trials: Trials, bonus: np.ndarray) -> Iterator[Pair]:
    """Apply and yield edits until no pair is left. Of equal edits the first wins, by cell and then by source.

    `bonus`, shaped (cells, sources), is added to each edit's log-odds. It is −inf for pairs that may not be used.
    """
    bonus = bonus.copy()
    for _ in range(min(bonus.shape)):
        merit = trials.log_odds(bonus)
        merit += bonus
        if not (best := merit.max()) > -np.inf:
            return
        cell, source = divmod(int((merit >= best - trials.tie).argmax()), bonus.shape[1])
        trials.apply(cell, source)
        bonus[cell], bonus[:, source] = -np.inf, -np.inf
        yield cell, source
