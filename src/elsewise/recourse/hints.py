"""Guesses from a column's name and values. They only ever go into a starter file, for the user to check."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from elsewise.recourse.columns import Column, are_numbers
from elsewise.recourse.levers import Kind

_FIXED = {
    "an age": "age birth birthdate birthday birthyear born dob",
    "sex": "sex gender male female pregnant pregnancy",
    "race or religion": "race ethnic ethnicity hispanic religion caste",
    "marital status": "marital marriage married maritalstatus spouse divorced widowed relationship",
    "nationality": "nationality native citizen citizenship foreign immigrant country",
    "a disability": "disability disabled",
    "an id": "id uuid guid ssn",
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NINES = re.compile(r"-?9{2,}[6-9]?")
_MOST_CODED_CATEGORIES = 12
_MOST_TWIN_VALUES = 50
_ROWS_FOR_EACH_TWIN_VALUE = 10


def fixed_trait(column: Column) -> str | None:
    """Return what a column looks like, if that is nothing that a person can be asked to change."""
    words = {word.lower() for word in _WORD.findall(str(column.name))}
    counts_rows = len(column.seen) > 100 and column.counts.max() == 1 and (np.diff(column.seen) == 1).all()
    trait = next((trait for trait, signs in _FIXED.items() if words.intersection(signs.split())), None)
    return trait or ("an id" if counts_rows else None)


def likely_codes(column: Column) -> list[int]:
    """Return values such as -999 or 9999 that lie far from the rest, and small negative ones among amounts."""
    if column.kind is not Kind.NUMBER or len(column.seen) < 4:
        return []
    whole = column.seen[column.seen == np.rint(column.seen)]
    nines = [int(value) for value in (*whole[:4], *whole[-4:]) if _NINES.fullmatch(str(int(value)))]
    rest = column.seen[~np.isin(column.seen, nines)]
    if len(rest) < 2:
        return []
    below = rest[rest < 0]
    if 0 < len(below) <= 3 and len(rest) > 30 and np.isin(below, np.arange(-9, 0)).all() and rest[-1] > 50:
        nines, rest = nines + below.astype(int).tolist(), rest[rest >= 0]
    far = np.ptp(rest) / 2
    return sorted({code for code in nines if code < 0 <= rest[0] or not rest[0] - far <= code <= rest[-1] + far})


def looks_coded(column: Column) -> bool:
    """Whether a few small whole numbers may stand for categories."""
    few = 2 < len(column.seen) <= _MOST_CODED_CATEGORIES
    return few and column.kind is Kind.NUMBER and column.whole and np.ptp(column.seen) <= 2 * _MOST_CODED_CATEGORIES


def twins(columns: Sequence[Column], data: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield the pairs of values of any two columns that say the same, as a degree and its years of schooling do."""
    most = min(_MOST_TWIN_VALUES, len(data) // _ROWS_FOR_EACH_TWIN_VALUE)
    for one, other in combinations([column for column in columns if 2 < len(column.seen) <= most], 2):
        if np.array_equal(np.sort(one.counts), np.sort(other.counts)):
            pairs = data[[one.name, other.name]].dropna().drop_duplicates()
            if len(pairs) == len(one.seen):
                yield pairs


def round_step(column: Column) -> int | None:
    """Return a round step for an amount that spans thousands."""
    if column.kind is not Kind.NUMBER or len(column.seen) <= _MOST_CODED_CATEGORIES:
        return None
    tail = len(column.seen) // 20
    span = column.seen[-1 - tail] - column.seen[tail]
    return 10 ** math.floor(math.log10(span / 100)) if span >= 1000 else None


def looks_ranked(column: Column) -> bool:
    """Whether text categories may have an order, as bands such as "100 to 500" have."""
    if column.kind is not Kind.UNORDERED or not 2 < len(column.seen) <= 30 or are_numbers(column.levels):
        return False
    with_digits = sum(bool(re.search(r"\d", str(level))) for level in column.values)
    return 2 * with_digits >= len(column.seen) or bool(re.search("educ|grade|level|rating", str(column.name), re.I))
