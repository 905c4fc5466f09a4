"""The time that is left, and how many candidates the model can score in it."""

import time
from dataclasses import dataclass

FIRST_CALL = 8  # Candidates for a model whose speed is not known yet.


@dataclass
class Pace:
    """The largest call so far. It includes the fixed cost of a call, so larger ones are no slower than foreseen."""

    count: int = 0
    seconds: float = 0.0

    def note(self, count: int, seconds: float) -> None:
        if count >= self.count:
            self.count, self.seconds = count, max(seconds, 1e-6)

    def fitting(self, seconds: float) -> int:
        return int(min(self.count * seconds / self.seconds, 2**31)) if self.count else FIRST_CALL


class Clock:
    def __init__(self, seconds: float) -> None:
        self.seconds, self.start = seconds, time.perf_counter()
        self.cut_short = False  # Whether any work was left undone for want of time.

    @property
    def left(self) -> float:
        return self.seconds - (time.perf_counter() - self.start)

    def under(self, share: float) -> bool:
        """Say whether less than a share of the time is left, for a caller that then stops."""
        under = self.left < share * self.seconds
        self.cut_short |= under
        return under
