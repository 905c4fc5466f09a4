"""How a question ended for one input."""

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
