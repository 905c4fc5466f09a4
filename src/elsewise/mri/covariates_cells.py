"""Finding age, sex and site among a manifest's columns, and reading their cells as people write them."""

import re
from collections.abc import Sequence

import numpy as np

from elsewise.files import tables

_HEADINGS = {
    "age": re.compile(r"(pt|subject|participant|patient|scan|interview|baseline)?age(at\w+|in\w+|years|yrs|y|bl)?"),
    "sex": re.compile(r"(pt|subject|participant|patient|biological)?(sex|gender)(atbirth|mf)?|mf"),
    "site": re.compile(r"(scan|study|acquisition|imaging)?(site|center|centre|hospital|institution)(id|name|code)?"),
    "scanner": re.compile(r"scanner\w*|manufacturer\w*|vendor|(magnetic)?fieldstrength|fldstreng"),
}
_UNKNOWN = {"none", "n.a.", "unknown", "missing", "?", "-", "."}  # As people type it. No age or site is called so.
_SEXES = {"m": "male", "man": "male", "f": "female", "w": "female", "woman": "female"}
# BIDS caps ages at `89+`, and DICOM writes `071Y`.
_NUMBER = re.compile(r"(-?\d+(?:[.,]\d+)?(?:e[-+]\d\d?)?)\s*(?:\+|y|yrs?|years?)?")
OLDEST = 125


def kind_of(heading: str) -> str | None:
    """Return age, sex, site or scanner, or None for any other column."""
    letters = re.sub(r"\(.*\)|\[.*\]|[\W_]", "", heading.casefold())
    return next((kind for kind, pattern in _HEADINGS.items() if pattern.fullmatch(letters)), None)


def is_missing(cell: str) -> bool:
    """A negative number is how ADNI and others code a missing value."""
    number = _number(cell)
    return tables.is_missing(cell) or cell.strip().casefold() in _UNKNOWN or (number is not None and number < 0)


def ages(cells: Sequence[str]) -> list[float | None]:
    numbers = [None if is_missing(cell) else _number(cell) for cell in cells]
    known = [number for number in numbers if number is not None]
    # Among years, 999 is a code. Among days it is an age.
    in_years = bool(known) and np.median(known) < OLDEST
    return [None if number is None or (in_years and number > OLDEST) else number for number in numbers]


def categories(cells: Sequence[str], kind: str) -> list[str | None]:
    """Return one spelling for each category. Codes such as 1 and 2 stay codes, since studies differ in their use."""
    spellings: dict[str, str] = {}

    def spelled(cell: str) -> str:
        text = " ".join(cell.split())
        if kind == "sex":
            text = _SEXES.get(text.casefold(), text.casefold())
        number = _number(text)
        return spellings.setdefault(text.casefold() if number is None else str(number), text)

    return [None if is_missing(cell) else spelled(cell) for cell in cells]


def _number(cell: str) -> float | None:
    match = _NUMBER.fullmatch(tables.spelling_key(cell))
    return float(match[1].replace(",", ".")) if match else None
