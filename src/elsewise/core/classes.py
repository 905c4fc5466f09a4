"""Finding a class by its number or its name."""

import operator
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from elsewise.core.errors import InputError, listing, suggestion
from elsewise.core.spelling import spelling_key


class Classes:
    """A classifier's classes, in the order of its outputs."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._loose: dict[str, list[int]] = defaultdict(list)
        for number, name in enumerate(self.names):
            self._exact[name].append(number)
            # ImageNet's names list synonyms, as in "tabby, tabby cat".
            for spelling in {spelling_key(part) for part in (name, *name.split(","))}:
                self._loose[spelling].append(number)

    def __len__(self) -> int:
        return len(self.names)

    def matches(self, text: str) -> list[int]:
        """Return the classes that `text` could mean. A name wins over a number."""
        found = self._exact.get(text) or self._loose.get(spelling_key(text))
        if found:
            return found
        if text.strip().isdecimal():
            return [int(text)] if int(text) < len(self) else []
        # pandas saves a column of whole numbers with a gap as 1.0, and numpy saves any as 1.0e+00.
        whole = re.fullmatch(r"\d+(\.\d*)?([eE]\+?\d+)?", text) and float(text).is_integer()
        return self.matches(str(int(float(text)))) if whole else []

    def find(self, wanted: Any) -> int:
        """Return the number of the one class that a name or a number means."""
        if isinstance(wanted, str):
            found = self.matches(wanted)
        else:
            try:
                found = [n for n in [operator.index(wanted)] if 0 <= n < len(self)]
            except TypeError:
                raise InputError(f"{wanted!r} is not a class. Give a whole number or a name.") from None
        if len(found) > 1:
            raise InputError(f"{wanted!r} names several classes: {self.spelled(found)}. Give its number.")
        if not found:
            hint = suggestion(spelling_key(wanted), self._loose) if isinstance(wanted, str) and len(self) > 10 else ""
            raise InputError(f"There is no class {wanted!r}.{hint} The classes are {self.spelled(range(len(self)))}.")
        return found[0]

    def spelled(self, numbers: Sequence[int]) -> str:
        """Return classes as a message lists them."""
        return listing(n if self.names[n] == str(n) else f"{n} ({self.names[n]})" for n in numbers)
