"""A network's further inputs, taken from the columns of a manifest. No coding and no scale is ever guessed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self
from unicodedata import normalize

import torch

from elsewise.core.errors import InputError, listing
from elsewise.files.columns import Columns
from elsewise.files.tables import is_missing, is_number
from elsewise.nets.context import Context
from elsewise.nets.inputs import Images

MOST_FLOAT32 = torch.finfo(torch.float32).max


@dataclass(frozen=True)
class Column:
    """A column's name and, if it holds text, the number for each word: `age`, or `sex=F:0/M:1`."""

    name: str
    codes: dict[str, float]

    @classmethod
    def parsed(cls, text: str) -> Self:
        name, coded, rest = (part.strip() for part in normalize("NFC", text).casefold().partition("="))
        pairs = [pair.rpartition(":") for pair in rest.split("/")] if coded else []
        codes = {word.strip(): _number(number) for word, _, number in pairs}
        if not name or "" in codes or len(codes) < len(pairs) or any(map(math.isnan, codes.values())):
            raise InputError(f"The context column {text!r} cannot be read. Write it as age, or as sex=F:0/M:1.")
        return cls(name, codes)

    def __str__(self) -> str:
        codes = "/".join(f"{word}:{number!r}".removesuffix(".0") for word, number in self.codes.items())
        return f"{self.name}={codes}" if codes else self.name

    def numbers(self, images: Images) -> list[float]:
        if self.name not in images.columns:
            held = f"have only {listing(images.columns, 20)}" if images.columns else "come with no columns"
            raise InputError(
                f"The network's context needs the column {self.name!r}, and {images.where(0)} and the other images "
                f"{held}. List them in a manifest (a CSV with a path column) that has it."
            )
        cells = images.columns[self.name]
        coded = [self.codes.get(cell.casefold(), math.nan) for cell in cells]
        numbers = coded if self.codes else _numbers(cells, images.columns)
        for row, (cell, number) in enumerate(zip(cells, numbers)):
            if math.isnan(number):
                raise InputError(f"The {self.name} of {images.where(row)} is {cell!r}. {self._cure(cell, cells)}")
        return numbers

    def _cure(self, cell: str, cells: list[str]) -> str:
        if is_missing(cell):
            return "Fill it in, or leave that image out."
        if self.codes:
            return f"The coding is {self}. Correct the cell, or give that word its number too."
        if any(map(is_number, cells)):
            return "Write a number, with a point for decimals and no mark between thousands, or leave that image out."
        words = "/".join(f"{word}:<number>" for word in sorted(set(filter(None, cells)))[:4])
        return f"Give each word the number that it had in training, as in {self.name}={words}."


def read_context(given: Any, images: Images, remembered: Sequence[str] = ()) -> Context:
    """Return the context that `given` holds or names. Columns become one float tensor, shaped (N, columns).

    `remembered` are the columns of a fit, which serve if none are given.
    """
    named = given.split(",") if isinstance(given, str) else (remembered if given is None else given)
    if not (isinstance(named, list | tuple) and named and all(isinstance(text, str) for text in named)):
        return Context.of(given, len(images))
    columns = [Column.parsed(text) for text in named]
    if remembered:
        fitted = [Column.parsed(text) for text in remembered]
        alike = (ours.name == theirs.name and ours.codes in ({}, theirs.codes) for ours, theirs in zip(columns, fitted))
        if len(columns) != len(fitted) or not all(alike):
            raise InputError(
                f"The fit's context was {','.join(remembered)}, and this is {','.join(named)}. "
                "Leave it out, and the fit's columns are used."
            )
        columns = fitted
    values = torch.tensor([column.numbers(images) for column in columns], dtype=torch.float32).T.contiguous()
    return Context((values,), columns=tuple(map(str, columns)))


def own_context(context: Context, images: Images) -> Context | None:
    """Return the same columns of other images, if `context` came from columns and these have any of them."""
    if any(Column.parsed(text).name in images.columns for text in context.columns):
        return read_context(context.columns, images)
    return None


def _numbers(cells: list[str], columns: Columns) -> list[float]:
    """Read a column as a table's is read, with NaN for a cell that is no number or could be either of two."""
    import pyarrow as pa

    from elsewise.files.numerals import decimal_mark, read_numbers

    read = read_numbers(pa.array(cells), None, lambda: decimal_mark(list(map(pa.array, columns.values()))), ",", None)
    return [float(number) if abs(number) <= MOST_FLOAT32 else math.nan for number in read.values.tolist()]


def _number(text: str) -> float:
    """Return NaN for all that is not a finite number."""
    try:
        number = float(text)
    except ValueError:
        return math.nan
    return number if abs(number) <= MOST_FLOAT32 and "_" not in text else math.nan
