"""How long a fit runs, and how much of that has passed."""

import math
import time
from dataclasses import dataclass, field

from elsewise.core.errors import InputError

DEFAULT_MINUTES = 5.0


@dataclass
class Budget:
    """A number of minutes or of steps. The clock starts with the fit, and goes on where a checkpoint left it."""

    minutes: float | None
    steps: int | None
    started: float = field(default_factory=lambda: time.monotonic())

    def __post_init__(self) -> None:
        if self.minutes is not None and self.steps is not None:
            raise InputError(
                "Both minutes and steps were given. Give one: minutes to fill, or steps to repeat exactly."
            )
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise InputError(f"A fit cannot take {self.minutes} minutes. Give a number above zero.")
        if self.steps is not None and not (self.steps >= 1 and self.steps == int(self.steps)):
            raise InputError(f"A fit cannot take {self.steps} steps. Give a whole number above zero.")

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def resume_at(self, seconds: float) -> None:
        self.started = time.monotonic() - seconds

    def has_spent(self, share: float) -> bool:
        """Say whether that share of the minutes is gone. A budget of steps has all the time it needs."""
        return self.minutes is not None and self.seconds > 60 * share * self.minutes

    def done(self, step: int, preparing: float, finishing: float) -> float:
        """Return the share of training that has passed, given the seconds that go before and after it."""
        if self.minutes is None:
            assert self.steps is not None
            return step / self.steps
        return (self.seconds - preparing) / max(60 * self.minutes - preparing - finishing, 1e-3) if step else 0.0
