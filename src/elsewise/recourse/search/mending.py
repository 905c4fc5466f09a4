"""Repair of candidates that break a rule across columns."""

from collections.abc import Iterator

import numpy as np

from elsewise.recourse.cases import Cases
from elsewise.recourse.clauses import Among, AtLeast, Clause
from elsewise.recourse.space import Space

PASSES = 5
HALVINGS = 12
# A repair that does the whole job comes first, then one that leaves the pinned cells alone, then the cheapest.
PARTIAL, PINNED = 1e12, 1e9

# A column, its new codes (NaN for none), and whether they make the clause true.
Repair = tuple[int, np.ndarray, np.ndarray]


def mended(cases: Cases, owners: np.ndarray, codes: np.ndarray, pinned: np.ndarray) -> np.ndarray:
    """Return the candidates completed, and with each broken clause met by moving one more column, where that works."""
    codes, space = cases.completed(owners, codes), cases.space
    if not space.clauses:
        return codes
    pinned, holds, suspects = pinned.copy(), cases.holding(owners, codes), np.ones(len(codes), bool)
    for _ in range(PASSES):
        moved = np.zeros(len(codes), bool)
        for place, clause in enumerate(space.clauses):
            if len(broken := np.flatnonzero(suspects & ~holds[:, place])):
                columns, values = _best_repairs(clause, cases, owners[broken], codes[broken], pinned[broken])
                broken, columns, values = (part[columns >= 0] for part in (broken, columns, values))
                codes[broken, columns], pinned[broken, columns], moved[broken] = values, True, True
                codes[broken] = cases.completed(owners[broken], codes[broken])
                holds[broken] = cases.holding(owners[broken], codes[broken])
        suspects = moved
    return codes


def _best_repairs(
    clause: Clause, cases: Cases, owners: np.ndarray, codes: np.ndarray, pinned: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the column to move, or −1, and its new code."""
    columns, values, least = np.full(len(codes), -1), np.zeros(len(codes)), np.full(len(codes), np.inf)
    for option in clause.options:
        if isinstance(option, Among):
            repairs = _category_repairs(option, cases, owners)
        else:
            repairs = _sum_repairs(option, cases, owners, codes)
        for column, new, works in repairs:
            own, old = cases.own[owners, column], codes[:, column]
            new = np.where(np.isfinite(new), new, old)
            price = _price(cases.space, column, own, new) - _price(cases.space, column, own, old)
            price += PINNED * pinned[:, column] + PARTIAL * ~works
            better = (new != old) & np.isfinite(new) & (price < least)
            columns[better], values[better], least[better] = column, new[better], price[better]
    return columns, values


def _category_repairs(option: Among, cases: Cases, owners: np.ndarray) -> Iterator[Repair]:
    column, members = option.column, option.members(cases.own)[owners]
    own, low, high = (part[owners, column] for part in (cases.own, cases.low, cases.high))
    for code in range(members.shape[1] - 1):
        if (works := members[:, code] & ((own == code) | (low <= code) & (code <= high))).any():
            yield column, np.where(works, code, np.nan), works


def _sum_repairs(option: AtLeast, cases: Cases, owners: np.ndarray, codes: np.ndarray) -> Iterator[Repair]:
    space, floor = cases.space, option.floor(cases.own)[owners]
    indirect = _behind(space, option.columns)

    def slack(column: int, new: np.ndarray) -> np.ndarray:
        trial = codes.copy()
        trial[:, column] = new
        terms = (cases.completed(owners, trial) if column in indirect else trial)[:, option.columns]
        return (np.where(np.isfinite(terms), terms, 0) * option.weights).sum(axis=1) - floor

    for column in sorted({*option.columns, *indirect} - {link.column for link in space.links}):
        lever, old = space.levers[column], codes[:, column]
        own, low, high = (part[owners, column] for part in (cases.own, cases.low, cases.high))
        if not (free := low <= high).any():
            continue
        works = slack(column, own) >= 0
        yield column, np.where(works, own, np.nan), works
        if column in indirect:
            near, new = old, np.where(free, np.where(slack(column, high) >= 0, high, low), own)
            for _ in range(HALVINGS):
                middle = np.where(free, np.clip(lever.at(lever.multiples((near + new) / 2)), low, high), own)
                works = slack(column, middle) >= 0
                near, new = np.where(works, near, middle), np.where(works, middle, new)
        else:
            weight = option.weights[option.columns.index(column)]
            with np.errstate(invalid="ignore", divide="ignore"):
                needed = old - slack(column, old) / weight
                new = np.clip(lever.rounded_up(needed) if weight > 0 else lever.rounded_down(needed), low, high)
        after = slack(column, new := np.where(free, new, own))
        yield column, np.where(after > slack(column, old), new, np.nan), after >= 0


def _behind(space: Space, columns: tuple[int, ...]) -> set[int]:
    """Return the columns that the derived and linked ones among `columns` follow."""
    found: set[int] = set()
    made = [(link.column, link.drivers) for link in space.links]
    for column, sources in reversed(made + [(formula.column, formula.sources) for formula in space.formulas]):
        if column in columns or column in found:
            found.update(sources)
    return found


def _price(space: Space, column: int, own: np.ndarray, new: np.ndarray) -> np.ndarray:
    price, moved = np.zeros(len(own)), (new != own) & np.isfinite(new)
    if moved.any():
        price[moved] = space.tariffs[column](own[moved], new[moved])
    return price
