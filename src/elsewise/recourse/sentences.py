"""Plans in words."""

import math
from typing import Any

import numpy as np

from elsewise.recourse.cases import Cases
from elsewise.recourse.levers import Kind
from elsewise.recourse.space import Group, Space


def sentences(cases: Cases, codes: np.ndarray) -> list[str]:
    """Return each case's plan as a sentence with no capital and no full stop, or "" if nothing changes."""
    changed = cases.changed(np.arange(len(cases)), codes)
    deeds: list[list[str]] = [[] for _ in range(len(cases))]
    consequences: list[list[str]] = [[] for _ in range(len(cases))]
    for group in (group for group in cases.space.groups if group.name):
        flipped = changed[:, group.places]
        for case in np.flatnonzero(flipped.sum(1) == 2).tolist():
            words = _switch(cases.space, group, codes[case], np.flatnonzero(flipped[case]))
            if words:
                deeds[case].append(words)
                changed[case, group.places] = False
    for place in np.flatnonzero(changed.any(0)):
        lever, moved = cases.space.levers[place], np.flatnonzero(changed[:, place])
        follows = lever.kind is Kind.DERIVED or place in cases.space.followers
        olds = cases.rows[lever.name].take(moved) if lever.is_category else cases.own[moved, place]
        for case, old, new in zip(moved.tolist(), olds.tolist(), codes[moved, place].tolist()):
            if lever.is_category:
                verb, before, after = "change", _label(old), _label(lever.levels[int(new)])
            else:
                verb, before, after = "raise" if new > old else "lower" if new < old else "change", *_pair(old, new)
            words = f"{verb}{'s' if follows else ''} {lever.name} from {before} to {after}"
            (consequences if follows else deeds)[case].append(words)
    return [", which ".join(_joined(words) for words in parts if words) for parts in zip(deeds, consequences)]


def _switch(space: Space, group: Group, codes: np.ndarray, members: np.ndarray) -> str:
    """Return two flips within a one-hot group as one change of category, if one goes off and the other on."""
    labels = {}
    for member in members:
        lever, code = space.levers[group.places[member]], codes[group.places[member]]
        labels[bool(lever.levels[int(code)] if lever.is_category else code)] = _label(group.labels[member])
    return f"change {group.name} from {labels[False]} to {labels[True]}" if len(labels) == 2 else ""


def number_in_words(value: float, digits: int = 6) -> str:
    """Return a short number in full, and a long one to so many digits, but never with an exponent."""
    if not math.isfinite(value):
        return "missing" if math.isnan(value) else str(value)
    if value == int(value):
        return str(int(value))
    if (short := float(f"{value:.12g}")) == value or digits > 12 or short == float(f"{value:.10g}"):
        value = value if digits > 12 else short
    else:
        value = float(f"{value:.{max(digits, len(str(int(abs(value)))) + 2)}g}")
    return np.format_float_positional(value, trim="-")


def _pair(old: float, new: float) -> tuple[str, str]:
    before, after = number_in_words(old), number_in_words(new)
    return (before, after) if before != after else (number_in_words(old, 17), number_in_words(new, 17))


def _label(level: Any) -> str:
    if isinstance(level, float):
        return number_in_words(level)
    # Without quotes, "from 0 to <200 DM to none" could not be read.
    return f'"{level}"' if len(str(level).split()) != 1 else str(level)


def _joined(words: list[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"
