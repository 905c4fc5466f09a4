"""What a person may do, as the user states it."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from fractions import Fraction
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from elsewise.core.errors import InputError
from elsewise.files.settings import read_settings
from elsewise.recourse.names import MISPLACED, PLAIN_KEYS, nearest


@dataclass(frozen=True)
class Actions:
    """The changes that a plan may ask for. An empty `Actions()` frees every column, age and sex included.

    frozen, increase_only, decrease_only: columns.
    bounds: column -> (low, high). None keeps the data's own end.
    steps: column -> the number whose multiples it moves to.
    ordered: column -> its categories, from the lowest up.
    unordered: columns whose numbers stand for categories.
    max_changes: how many columns a plan may change, besides those that follow.
    weights: column -> a factor on its cost.
    rules: such as "debt <= 0.4 * income" or "if housing == 'own' then savings >= 100".
    linked: follower -> {column: how much the follower changes with each unit of it}.
    derived: column -> a formula such as "debt / income", or a function of a DataFrame.
    special: column -> codes such as -999 that are not amounts; or the codes alone, for all columns.
    one_hot: groups of 0/1 columns that stand for one category each. By default they are found in the data.
    costs: column -> a cost of its own, as in `Recourse(cost={...})`.
    """

    frozen: Any = ()
    increase_only: Any = ()
    decrease_only: Any = ()
    bounds: Any = field(default_factory=dict)
    steps: Any = field(default_factory=dict)
    ordered: Any = field(default_factory=dict)
    unordered: Any = ()
    max_changes: int | None = None
    weights: Any = field(default_factory=dict)
    rules: Any = ()
    linked: Any = field(default_factory=dict)
    derived: Any = field(default_factory=dict)
    special: Any = field(default_factory=dict)
    one_hot: Any = None
    costs: Any = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, tidy in _TIDY.items():
            object.__setattr__(self, name, tidy(getattr(self, name), name))
        for first, second, cure in _CLASHES:
            if both := [column for column in getattr(self, first) if column in getattr(self, second)]:
                raise InputError(
                    f"{both[0]!r} is in both `{first}` and `{second}`, which contradict each other. {cure}"
                )

    @classmethod
    def from_toml(cls, path: str | Path) -> "Actions":
        """Read a file whose keys are the names of the parameters."""
        settings, known = read_settings(Path(path)), [each.name for each in fields(cls)]
        if strange := [key for key in settings if key not in known]:
            raise InputError(f"{path} has the unknown key {strange[0]!r}. {nearest(strange[0], known)}")
        try:
            return cls(**settings)
        except InputError as error:
            below = [key for table in settings.values() if isinstance(table, dict) for key in table]
            hints = [MISPLACED.format(key) for key in PLAIN_KEYS if key in below]
            raise InputError(" ".join([f"In {path}: {error}", *hints])) from None


def is_amount(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _listed(given: Any, where: str) -> tuple[Hashable, ...]:
    if given is None:
        return ()
    items = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if isinstance(given, Mapping) or not all(isinstance(item, Hashable) for item in items):
        raise InputError(f'`{where}` is {given!r}. Give a plain list, such as ["a", "b"].')
    return items


def _by_column(tidy: Callable[[Any, str], Any], example: str) -> Callable[[Any, str], dict[Hashable, Any]]:
    def tidied(given: Any, where: str) -> dict[Hashable, Any]:
        if given is not None and not hasattr(given, "items"):
            raise InputError(f"`{where}` is {given!r}. Give an entry for each column, as in {example}.")
        entries = () if given is None else given.items()
        return {column: tidy(value, f"{where}[{column!r}]") for column, value in entries}

    return tidied


def _ends(given: Any, where: str) -> tuple[Any, Any]:
    if isinstance(given, Mapping) and set(given) <= {"low", "high"}:
        return _ends((given.get("low"), given.get("high")), where)
    ends = () if isinstance(given, Mapping | set) else _listed(given, where)
    if len(ends) != 2 or any(end != end for end in ends):
        raise InputError(
            f"`{where}` is {given!r}. Give two ends, such as [6, 48], or one, such as (None, 48) in Python and "
            "{ high = 48 } in TOML, where a name with a dot needs quotes."
        )
    low, high = ends
    if isinstance(low, Real) and isinstance(high, Real) and float(low) > float(high):
        raise InputError(f"`{where}` runs from {low} down to {high}, so no value lies within. Put the lower end first.")
    return low, high


def _step(given: Any, where: str) -> Any:
    if not is_amount(given) or given <= 0:
        raise InputError(f"`{where}` is {given!r}. Give a number above 0.")
    return given


def _weight(given: Any, where: str) -> float:
    if not is_amount(given) or given < 0:
        raise InputError(f"`{where}` is {given!r}. Give a finite number from 0 up; to forbid a change, use `frozen`.")
    return float(given)


def _order(given: Any, where: str) -> tuple[Hashable, ...]:
    levels = _listed(given, where)
    if isinstance(given, set | frozenset | str) or len(set(levels)) < len(levels):
        raise InputError(f"`{where}` is {given!r}. List each category once, from the lowest up.")
    return levels


def _count(given: Any, where: str) -> int | None:
    if given is not None and not (is_amount(given) and given == int(given) >= 1):
        raise InputError(f"`{where}` is {given!r}. Give a whole number from 1 up.")
    return None if given is None else int(given)


def _rules(given: Any, where: str) -> tuple[Hashable, ...]:
    rules = _listed(given, where)
    if strange := [rule for rule in rules if not isinstance(rule, str)]:
        raise InputError(f'`{where}` holds {strange[0]!r}. Write each rule as text, such as "debt <= 0.4 * income".')
    return rules


def _rate(given: Any, where: str) -> Fraction:
    try:
        rate = Fraction(int(given) if isinstance(given, Integral) else str(given))
    except (ValueError, ZeroDivisionError):
        rate = Fraction(0)
    if not rate:
        raise InputError(f'`{where}` is {given!r}. Give a number other than 0, or a fraction such as "1/12".')
    # 1 / 12 arrives as 0.08333333333333333.
    simple = rate.limit_denominator(10**6)
    return simple if math.isclose(simple, rate, rel_tol=1e-12) else rate


def _drivers(given: Any, where: str) -> dict[Hashable, Any]:
    if not (rates := _by_column(_rate, '{"employment": 1}')(given, where)):
        raise InputError(f'`{where}` is empty. Name what it follows, as in {{"employment": 1}}.')
    return rates


def _formula(given: Any, where: str) -> Any:
    if not (isinstance(given, str) or callable(given)):
        raise InputError(f'`{where}` is {given!r}. Give a formula such as "debt / income", or a function of a frame.')
    return given


def _special(given: Any, where: str) -> Any:
    return _by_column(_listed, "")(given, where) if hasattr(given, "items") else _listed(given, where)


def _groups(given: Any, where: str) -> tuple[tuple[Hashable, ...], ...] | None:
    if given is None:
        return None
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]
    lone = any(isinstance(item, str) or not isinstance(item, Iterable) for item in items)
    groups = tuple(_listed(group, where) for group in ([items] if lone else items))
    if any(len(set(group)) < 2 for group in groups):
        raise InputError(f'`{where}` is {given!r}. Give groups of two or more columns, as in [["rents", "owns"]].')
    return groups


_TIDY: dict[str, Callable[[Any, str], Any]] = {
    "frozen": _listed,
    "increase_only": _listed,
    "decrease_only": _listed,
    "bounds": _by_column(_ends, '{"duration": (6, 48)}'),
    "steps": _by_column(_step, '{"savings": 50}'),
    "ordered": _by_column(_order, '{"job": ["unskilled", "skilled"]}'),
    "unordered": _listed,
    "max_changes": _count,
    "weights": _by_column(_weight, '{"job": 3}'),
    "rules": _rules,
    "linked": _by_column(_drivers, '{"age": {"employment": 1}}'),
    "derived": _by_column(_formula, '{"dti": "debt / income"}'),
    "special": _special,
    "one_hot": _groups,
    "costs": _by_column(lambda cost, _where: cost, '{"savings": 0.01}'),
}
_KEEP_ONE = "Remove it from one of them."
_CLASHES = [
    *(("frozen", other, _KEEP_ONE) for other in ("increase_only", "decrease_only", "bounds")),
    ("increase_only", "decrease_only", "Remove it from one of them, or list it in `frozen` alone."),
    *(("unordered", other, _KEEP_ONE) for other in ("ordered", "increase_only", "decrease_only", "bounds", "steps")),
    ("frozen", "linked", "Remove it from `frozen`: a linked column never changes on its own."),
    ("frozen", "derived", "Remove it from `frozen`: a derived column changes only with those that it is made from."),
    ("linked", "derived", _KEEP_ONE),
    *(("steps", other, "Remove it from `steps`, since it only follows others.") for other in ("linked", "derived")),
    ("costs", "derived", "Remove it from `costs`: a derived column costs nothing."),
]
