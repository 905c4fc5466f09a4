"""How a question ended for one input."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum


class Status(StrEnum):
    """`optimal` and `found` are given only once the user's own model has confirmed the final result."""

    OPTIMAL = "optimal"
    FOUND = "found"
    ALREADY = "already"
    FRAGILE = "fragile"
    INFEASIBLE = "infeasible"
    NOT_FOUND = "not_found"
    TIMEOUT = "timeout"


def validity_of(statuses: Iterable[Status]) -> float | None:
    """Return the share of the inputs that needed a change for which one was found, or None if none did."""
    counts = Counter(statuses)
    asked = counts.total() - counts[Status.ALREADY]
    return (counts[Status.FOUND] + counts[Status.OPTIMAL]) / asked if asked else None
