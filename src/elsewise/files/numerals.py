"""Numbers as people write them: with a decimal point or comma, and marks between the thousands."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from elsewise.files.tables import MISSING

_NO_NUMBER = pa.array(sorted({word.lower() for word in MISSING}))
_OTHER_MARK = {".": ",", ",": "."}
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


@dataclass(frozen=True, eq=False)
class Numbers:
    """`values` is NaN where a cell is missing, is a word, or could be read in two ways."""

    values: np.ndarray
    words: np.ndarray
    ambiguous: np.ndarray


def read_numbers(
    text: pa.Array, exact: np.ndarray | None, usual: Callable[[], str], separator: str, like: pd.Series | None
) -> Numbers:
    """Read one column. `exact` marks cells that were stored as numbers, and `usual` gives the file's decimal mark."""
    nowhere = np.zeros(len(text), bool)
    if (plain := _plain_numbers(text, exact)) is not None:
        return Numbers(plain, nowhere, nowhere)
    stored = nowhere if exact is None else exact
    tidy = _tidied(text)
    missing = _mask(pc.is_in(pc.utf8_lower(tidy), _NO_NUMBER))
    fits = {mark: _fitting(tidy, mark) & ~stored for mark in _OTHER_MARK}
    either = _matching(tidy, _AMBIGUOUS) & ~stored
    mark = _commoner(fits)
    if not mark and either.any():
        mark = usual() or _likelier(tidy.filter(either), separator, like)
    ambiguous = nowhere if mark else either
    readable = fits[mark or "."] & ~ambiguous
    digits = pc.if_else(stored, text, pc.if_else(readable, _digits(tidy, mark or "."), None))
    values = _whole(digits)
    values = pc.cast(digits, pa.float64()).to_numpy(zero_copy_only=False) if values is None else values
    return Numbers(values, ~(readable | stored | missing | ambiguous), ambiguous)


def decimal_mark(columns: list[pa.Array]) -> str:
    """Return the decimal mark that the columns of numbers show, or nothing if they show none, or both."""
    shown = set()
    for text in map(_tidied, columns):
        fits = {mark: _fitting(text, mark) for mark in _OTHER_MARK}
        if 2 * (fits["."] | fits[","]).sum() > _matching(text, ".").sum():
            shown.add(_commoner(fits))
    return "".join(marks) if len(marks := shown - {""}) == 1 else ""


def _plain_numbers(text: pa.Array, exact: np.ndarray | None) -> np.ndarray | None:
    """Return the numbers of a column that is written as programs write it. This is many times as fast."""
    if (whole := _whole(text)) is not None:
        return whole
    try:
        values = pc.cast(pc.if_else(pc.equal(text, ""), None, text), pa.float64())
    except pa.ArrowInvalid:
        return None
    written = text if exact is None else text.filter(~exact)
    points = pc.sum(pc.match_substring(written, ".")).as_py()
    return None if points and _matching(written, _AMBIGUOUS).sum() == points else values.to_numpy(zero_copy_only=False)


def _whole(text: pa.Array) -> np.ndarray | None:
    try:
        return pc.cast(text, pa.int64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _likelier(either: pa.Array, separator: str, like: pd.Series | None) -> str:
    """Return the decimal mark of a column whose only marks are as in 1.234, if the file or the data tells."""
    written = {mark for mark in _OTHER_MARK if pc.any(pc.match_substring(either, mark)).as_py()}
    if written == {"."} and separator != ";":
        return "."
    if like is None or not len(known := like.dropna().to_numpy(float)):
        return ""
    possible = []
    for mark in _OTHER_MARK:
        values = pc.cast(_digits(either, mark), pa.float64()).to_numpy()
        in_range = ((values >= known.min()) & (values <= known.max())).any()
        if in_range and not ((values % 1).any() and not (known % 1).any()):
            possible.append(mark)
    return possible[0] if len(possible) == 1 else ""


def _commoner(fits: dict[str, np.ndarray]) -> str:
    points, commas = (fits["."] & ~fits[","]).sum(), (fits[","] & ~fits["."]).sum()
    return "," if commas > points else "." if points else ""


def _fitting(text: pa.Array, mark: str) -> np.ndarray:
    between = f"[{_OTHER_MARK[mark]} ']"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{between}\d\d)*(?:{between}\d\d\d)+)"
    return _matching(text, rf"(?i)^[-+]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|inf|infinity)$")


def _digits(text: pa.Array, mark: str) -> pa.Array:
    return pc.replace_substring(pc.replace_substring_regex(text, f"^[+]|[{_OTHER_MARK[mark]} ']", ""), mark, ".")


def _tidied(text: pa.Array) -> pa.Array:
    text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), r"\s*[$€£¥]\s*", "")
    return pc.utf8_trim_whitespace(pc.replace_substring(pc.replace_substring(text, "−", "-"), "\u2019", "'"))


def _matching(text: pa.Array, pattern: str) -> np.ndarray:
    return _mask(pc.match_substring_regex(text, pattern))


def _mask(truths: pa.Array) -> np.ndarray:
    return truths.to_numpy(zero_copy_only=False)
