"""How swaps are searched for. It imports no torch, so the command line can check its options at once."""

import operator
from dataclasses import dataclass
from typing import Any

from elsewise.core.errors import InputError, listing

SEARCHES = ("greedy", "fewest")
SECONDS, CHOSEN = 60.0, 20


@dataclass(frozen=True)
class Settings:
    search: str = "greedy"
    match: Any = None
    max_edits: int | None = None
    seconds: float = SECONDS
    exhaustive: bool = False

    def __post_init__(self) -> None:
        if self.search not in SEARCHES:
            raise InputError(f"There is no search {self.search!r}. Choose from {listing(SEARCHES)}.")
        if not (self.match is None or isinstance(self.match, str) or callable(self.match)):
            raise InputError(
                f"match= is {self.match!r}. Name a model, such as 'facebook/dinov2-small', or give a function."
            )
        if self.search == "fewest" and self.match is not None:
            raise InputError("The fewest edits take no account of parts. Choose either that search or match.")
        if not (isinstance(self.seconds, int | float) and self.seconds > 0):
            raise InputError(f"The time limit is {self.seconds!r}. Give a number of seconds above zero.")
        check_count(self.max_edits, "max_edits")


def check_count(count: Any, name: str) -> None:
    if count is not None and not (hasattr(count, "__index__") and operator.index(count) >= 1):
        raise InputError(f"{name} is {count!r}. Give a whole number from 1 up, or leave it out.")
