"""The published search: make the edit that most raises the target's probability, again and again.

No cell of either image is used twice. Of equal edits the first wins, by cell and then by source.
"""

from typing import NamedTuple, Protocol, Self

import numpy as np


class Walks(NamedTuple):
    """The edits made so far, with one row for each image of a batch."""

    counts: np.ndarray
    pairs: np.ndarray  # A cell of the image, and a cell of its distractors, which are numbered one after another.
    odds: np.ndarray  # The target's log-odds after each edit.
    close: np.ndarray  # The target has won, or is behind by no more than rounding explains.
    stuck: np.ndarray  # No edit is left.

    @classmethod
    def begun(cls, images: int, most: int) -> Self:
        pairs, odds = np.empty((images, most, 2), np.int64), np.empty((images, most))
        return cls(np.zeros(images, np.int64), pairs, odds, np.zeros(images, bool), np.zeros(images, bool))


class Trials(Protocol):
    """Some images' features as edits have left them.

    It is made with a `bonus` shaped (images, cells, sources), or None. That is added to each edit's log-odds, and is
    −inf for pairs that may not be used.
    """

    def advance(self, walks: Walks, images: np.ndarray, hurried: bool) -> None:
        """Add an edit to each of `images`; or, unless hurried, some more, but none after one that is close."""
