"""Rules in between the user's words and the solvers' clauses: sums over old and new values, and sets of categories."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from elsewise.recourse.columns import are_numbers
from elsewise.recourse.levers import Kind, Lever

MOST_CLAUSES = 2_000  # From one rule.


@dataclass(frozen=True)
class Sum:
    """A constant plus weighted values, each in the plan (`new`) or in the row (`old`). Keys are places of levers."""

    new: dict[int, float] = field(default_factory=dict)
    old: dict[int, float] = field(default_factory=dict)
    constant: float = 0.0

    @property
    def is_constant(self) -> bool:
        return not self.new and not self.old

    def __add__(self, other: "Sum") -> "Sum":
        new, old = (
            {place: ours.get(place, 0) + theirs.get(place, 0) for place in ours | theirs}
            for ours, theirs in ((self.new, other.new), (self.old, other.old))
        )
        return Sum(new, old, self.constant + other.constant)

    def __mul__(self, factor: float) -> "Sum":
        new, old = ({place: weight * factor for place, weight in terms.items()} for terms in (self.new, self.old))
        return Sum(new, old, self.constant * factor)

    def __sub__(self, other: "Sum") -> "Sum":
        return self + other * -1


def change_of(place: int) -> Sum:
    return Sum({place: 1.0}, {place: -1.0})


@dataclass(frozen=True)
class Positive:
    """Holds where `total`, plus the `slack` that a row's own codes may give it, is at least 0, or above 0 if strict."""

    total: Sum
    strict: bool = False
    slack: Callable[[np.ndarray], np.ndarray] | None = None
    most_slack: float = 0.0


@dataclass(frozen=True)
class Member:
    """Holds where a category's new code, or its `old` one, is among `codes`."""

    column: int
    codes: frozenset[int]
    old: bool = False


@dataclass(frozen=True)
class Rule:
    """Each of `clauses` needs one true term. It does not bind a row in which one of the cells it `reads` is held."""

    text: str
    clauses: list[list[Positive | Member]]
    reads: tuple[int, ...]


def counts_by_value(lever: Lever) -> bool:
    """Whether a column counts in sums as the number in its cell. Other categories count as their rank."""
    levels = list(lever.levels[: len(lever.levels) - len(lever.special)])
    return are_numbers(levels) and (lever.kind is not Kind.ORDERED or levels == sorted(levels))


def worths(lever: Lever) -> np.ndarray:
    """Return what each category counts for in a sum; then come an unknown and a missing one.

    Held cells never change, so any finite worth does for them. Where it can, it keeps the worths on a line.
    """
    codes, ordinary = np.array([*range(len(lever.levels) + 1), 0.0]), len(lever.levels) - len(lever.special)
    if not counts_by_value(lever) or not ordinary:
        return codes
    values = np.array(lever.levels[:ordinary], float)
    table = values[0] + codes * (values[1] - values[0] if ordinary > 1 else 1)
    table[:ordinary] = values
    return table


def line_of(lever: Lever) -> tuple[float, float] | None:
    """Return the slope and the offset that turn a code into its worth, if there are any."""
    if not lever.is_category:
        return 1.0, 0.0
    table = worths(lever)[:-1]
    slope = float(table[1] - table[0])
    return (slope, float(table[0])) if np.array_equal(table, table[0] + slope * np.arange(len(table))) else None


def worth_of(lever: Lever, codes: np.ndarray) -> np.ndarray:
    """Return what cells count for in a sum. A missing number counts as 0."""
    return worths(lever)[slots_of(lever, codes)] if lever.is_category else np.nan_to_num(codes)


def slots_of(lever: Lever, codes: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(codes), len(lever.levels) + 1, codes).astype(np.intp)
