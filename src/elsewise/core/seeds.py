"""The one rule for a seed."""

from numbers import Integral
from typing import Any

from elsewise.core.errors import InputError


def checked_seed(seed: Any) -> int:
    """Return `seed` as a plain number that both numpy and torch accept."""
    if not (isinstance(seed, Integral) and 0 <= int(seed) < 2**63):
        raise InputError(f"The seed is {seed!r}. Give a whole number from 0 up, of at most 18 digits.")
    return int(seed)
