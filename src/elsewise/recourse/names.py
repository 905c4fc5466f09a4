"""Finding the column or the category that the user means."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from elsewise.core.errors import InputError, listing, suggestion

# In TOML, a key that is written below a [heading] belongs to that table.
PLAIN_KEYS = ("frozen", "increase_only", "decrease_only", "unordered", "one_hot", "max_changes", "rules")
MISPLACED = "In a TOML file, {} must stand above the first [heading]."


class Names:
    """Columns or categories. Text finds a number too, since a TOML key and a name in a rule are always text."""

    def __init__(self, names: Sequence[Any], owner: str = "The data", kind: str = "column") -> None:
        self._names, self._owner, self._kind = names, owner, kind
        self._places = {name: place for place, name in enumerate(names)}
        self._spelled: dict[str, int] | None = None

    def get(self, wanted: Hashable) -> int | None:
        if wanted in self._places:
            return self._places[wanted]
        if self._spelled is None:
            self._spelled = {_spelling(name): place for place, name in enumerate(self._names)}
        return self._spelled.get(_spelling(wanted))

    def place(self, wanted: Hashable, where: str) -> int:
        if (place := self.get(wanted)) is not None:
            return place
        hint = MISPLACED.format(wanted) if wanted in PLAIN_KEYS else nearest(wanted, self._names)
        raise InputError(f"{self._owner} has no {self._kind} {wanted!r}, which {where} names. {hint}")

    def find(self, wanted: Hashable, where: str) -> Any:
        return self._names[self.place(wanted, where)]


def categories_of(column: Hashable, levels: Sequence[Any]) -> Names:
    return Names(levels, repr(column), "category")


def nearest(wanted: object, names: Iterable[object]) -> str:
    """Return a sentence that suggests the nearest name, or else lists them."""
    names = list(names)
    return suggestion(wanted, names).strip() or f"Choose from {listing(map(repr, names), 20)}."


def _spelling(name: object) -> str:
    if isinstance(name, bool | np.bool_):
        return str(name).lower()
    if isinstance(name, float) and name.is_integer():
        return str(int(name))
    text = normalize("NFC", str(name))
    return text.lower() if text in ("True", "False") else text
