"""Finding the class that a user means."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from elsewise.core.errors import InputError, listing


def place_of(target: Any, labels: Sequence[Any]) -> int | None:
    """Return the place of the one label that `target` is, or spells as a command line would."""
    target = target.item() if isinstance(target, np.generic) else target
    readings: list[Callable[[Any], Any]] = [lambda label: label, str, _plain, _number]
    for read in readings:
        found = [place for place, label in enumerate(labels) if read(label) == read(target)]
        if len(found) == 1:
            return found[0]
    return None


def class_names(classes: Sequence[Any], labels: tuple[Any, ...] | None) -> tuple[Any, ...]:
    """Return `classes` if they can name the model's `labels`, in order."""
    names = tuple(classes)
    if labels is None:
        raise InputError("The model predicts a number, so it has no classes. Leave out classes=.")
    if len(names) != len(labels) or len(set(names)) < len(names):
        raise InputError(
            f"classes= has {listing(map(repr, names))}, and the model's classes are {listing(map(repr, labels))}. "
            "Give one name for each, in that order."
        )
    # Names such as (1, 2) for the outputs (0, 1) are fine, but the model's own labels shuffled are a slip.
    if sorted(map(str, names)) == sorted(map(str, labels)) and list(map(str, names)) != list(map(str, labels)):
        raise InputError(f"The model's classes come in the order {listing(map(repr, labels))}. Leave out classes=.")
    return names


def _plain(label: Any) -> str:
    return str(label).strip().casefold()


def _number(label: Any) -> float:
    try:
        return float({"true": "1", "false": "0"}.get(_plain(label), _plain(label)))
    except ValueError:
        return np.nan
