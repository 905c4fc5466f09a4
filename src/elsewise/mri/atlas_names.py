"""The names of an atlas's regions, from the files that atlases come with. A doubt is an error, never a guess."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from elsewise.core.errors import InputError, explained, listing
from elsewise.files.tables import read_table, read_text

Names = dict[int, str]
Pairs = list[tuple[Any, Any]]  # A label and its name, as they were written.

NAME_COLUMNS = ("name", "names", "label_name", "labelname", "region_name", "roi_name", "roiname", "region",
    "structure", "roi", "label", "labels", "abbreviation")  # fmt: skip
_LABEL_COLUMN = re.compile(r"((label|region|roi|parcel|voxel)[ _]?)?(index|id|number|no\.?|value|code|label|)")
_BACKGROUND = re.compile(
    r"background|bg|un(known|labell?ed|defined|classified|assigned)|none|empty|outside|clear label|\?+|\*(\.\*)*"
)
_WHOLE = re.compile(r"\d+([.,]0+)?")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_NUMBERED_LINE = re.compile(r'"?(\d+)(?:\.0*)?"?(?:\s*([,;|\t])|[:=]|\s+[:=]\s|\s)\s*(\S.*)')
_CURE = "Give each name with its label, as in `17 Hippocampus_L`, or a dict in Python."


def read_names(given: Any, labels: Sequence[int]) -> list[str]:
    """Return a name for each of an atlas's `labels`, which ascend and leave out the background."""
    if given is None:
        return [f"Region {label}" for label in labels]
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        what, readings = str(path), _readings_of_file(path, labels)
    elif hasattr(given, "items") and getattr(given, "ndim", 1) == 1:  # A dict, or a Series indexed by label.
        what, readings = "names=", [list(given.items())]
    elif isinstance(given, Iterable) and getattr(given, "ndim", 1) == 1 and not isinstance(given, set):
        what, readings = "names=", [_by_place([str(name) for name in given], labels, "names=")]
    else:
        raise InputError(f"names= is a {type(given).__name__}. Give a file, a list, or a dict from label to name.")
    named = _the_one_that_fits([_checked(pairs, what) for pairs in readings], labels, what)
    uses = Counter(named[label] for label in labels)
    return [named[label] if uses[named[label]] == 1 else f"{named[label]} ({label})" for label in labels]


def _the_one_that_fits(readings: list[Names], labels: Sequence[int], what: str) -> Names:
    """A file may number its names twice, as AAL's does, and then the atlas says which numbers it uses."""
    fitting = [names for names in readings if names.keys() >= set(labels)]
    if not fitting:
        names = readings[0]
        hint = " Its numbers start at 0, and may be one too low." if 0 in names and labels[-1] - 1 in names else ""
        raise InputError(
            f"{what} has no name for the atlas's labels {listing(label for label in labels if label not in names)}."
            f"{hint} Give the names that came with this atlas, or add the missing ones."
        )
    if len({tuple(names[label] for label in labels) for names in fitting}) > 1:
        raise InputError(f"{what} has several columns that could be the atlas's labels. Keep only the right one.")
    if (zero := fitting[0].get(0)) and not _is_background(zero):
        raise InputError(
            f"{what} calls label 0 {zero!r}, but 0 is the background, so the numbers may all be one too low. "
            "If so, add one to each. If not, call label 0 Background."
        )
    return fitting[0]


def _checked(pairs: Pairs, what: str) -> Names:
    names: Names = {}
    for written, name in pairs:
        if not _WHOLE.fullmatch(text := str(written).strip()):
            raise InputError(f"{what} has {text!r} where a label should be. {_CURE}")
        label, name = int(re.split("[.,]", text)[0]), str(name).strip()
        if name and names.setdefault(label, name) != name:
            raise InputError(f"{what} calls label {label} both {names[label]!r} and {name!r}. Keep one.")
    return names


def _is_background(name: str) -> bool:
    return bool(_BACKGROUND.fullmatch(name.strip().casefold().replace("_", " ")))


def _by_place(names: list[str], labels: Sequence[int], what: str) -> Pairs:
    if 2 * sum(bool(_WHOLE.fullmatch(name)) for name in names) > len(names):
        raise InputError(f"{what} holds numbers with no names. {_CURE}")
    first = 0 if names and _is_background(names[0]) else 1
    if len(names) - 1 + first != labels[-1]:
        raise InputError(
            f"{what} lists {len(names)} names without numbers, and the atlas has {len(labels)} labels from {labels[0]} "
            f"to {labels[-1]}, so it is not clear which name is which. {_CURE} A plain list needs one name for each "
            "number up to the last label, after `Background` if it starts at 0."
        )
    return list(enumerate(names, first))


def _readings_of_file(path: Path, labels: Sequence[int]) -> list[Pairs]:
    with explained(f"The names in {path} cannot be read", "Give a text file in UTF-8, or the atlas's XML file."):
        if path.suffix.lower() == ".xml":
            return [_from_xml(path)]
        lines = [line.strip() for line in read_text(path).splitlines()]
    if readings := _from_table(path):
        return readings
    lines = [line for line in lines if line.strip(',;|" \t') and not line.startswith("#")]
    numbered = [_NUMBERED_LINE.fullmatch(line) for line in lines]
    if not any(numbered):
        # SPM's copy of AAL has an abbreviation, the name and then the label.
        rows = [line.split("\t") for line in lines]
        if rows and all(len(row) == 3 and _WHOLE.fullmatch(row[2]) for row in rows):
            return [[(row[2], row[1]) for row in rows]]
        return [_by_place([line.strip('"') for line in lines], labels, str(path))]
    start = next(place for place, match in enumerate(numbered) if match)  # What comes before is a title or a header.
    if strays := [line for line, match in zip(lines[start:], numbered[start:]) if not match]:
        raise InputError(f"The line {strays[0]!r} of {path} is not a label and a name, as the others are. {_CURE}")
    return _from_numbered_lines([match for match in numbered if match], path)


def _from_xml(path: Path) -> Pairs:
    root = ElementTree.parse(path).getroot()
    # FSL's probabilistic atlases number their volumes from 0, and their label images hold that number plus one.
    shift = int(root.findtext("header/type", "").strip().lower().startswith("probab"))
    return [
        (int(label.attrib["index"]) + shift, label.text or "")
        if "index" in label.attrib
        else (label.findtext("index"), label.findtext("name", ""))
        for label in root.iter("label")
    ]


def _from_table(path: Path) -> list[Pairs]:
    """Return a reading for each column that may hold the labels, or none if there is no header that we know."""
    for column in NAME_COLUMNS:
        rows: list[dict[str, str]] = []
        with suppress(InputError):
            rows = [cells for _, cells in read_table(path, column)]
        if all(_NUMBER.fullmatch(cells.get(column, "")) for cells in rows):
            continue
        names = [cells.get(column, "") for cells in rows]
        if len(set(names)) < len(names):
            names = [f"{name} {cells.get('hemisphere', '')}" if name else "" for name, cells in zip(names, rows)]
        numbering = [key for key in rows[0] if all(_WHOLE.fullmatch(cells.get(key, "")) for cells in rows)]
        # A column with no heading is a data frame's own index.
        if keys := [key for key in numbering if key and _LABEL_COLUMN.fullmatch(key)] or numbering:
            distinct = [key for key in keys if len({cells[key] for cells in rows}) == len(rows)] or keys[:1]
            return [[(cells[key], name) for cells, name in zip(rows, names)] for key in distinct]
    return []


def _from_numbered_lines(lines: list[re.Match[str]], path: Path) -> list[Pairs]:
    labels = [line[1] for line in lines]
    if all(quoted := [re.fullmatch(r'[\d.\s]+"(.*)"', line[3]) for line in lines]):  # ITK-SNAP puts colours first.
        return [[(label, match[1]) for label, match in zip(labels, quoted) if match]]
    if len({line[2] for line in lines}) == 1 and (separator := lines[0][2]) not in (None, "\t"):
        rows = list(csv.reader([line[3] for line in lines], delimiter=separator, skipinitialspace=True))
        if any(_NUMBER.fullmatch(row[0]) for row in rows):
            raise InputError(f"{path} has several columns of numbers. Add a header that calls two `index` and `name`.")
        if len({len(row) for row in rows}) > 1:  # Some names hold the separator, and nobody quoted them.
            rows = [[line[3].rstrip(separator)] for line in lines]
        return [[(label, row[0]) for label, row in zip(labels, rows)]]
    words = [line[3].split() for line in lines]
    # The numbers that end every line are a colour or a second code, unless they are like the 44 of `Area 44`.
    extra, codes = min(4, *map(_numbers_at_end, words)), [row[-1] for row in words]
    has_codes = extra == 1 and all(code.isdigit() and len(code) > 3 for code in codes)
    repeats_labels = codes == labels and len({tuple(row[:-1]) for row in words}) == len(words)
    extra = extra if extra >= 3 or has_codes or repeats_labels else 0
    names = [" ".join(row[: len(row) - extra]).strip('"') for row in words]
    return [
        list(zip(labels, names)),
        *([list(zip(codes, names))] if has_codes and len(set(codes)) == len(codes) else []),
    ]


def _numbers_at_end(words: list[str]) -> int:
    return next((count for count, word in enumerate(words[:0:-1]) if not _NUMBER.fullmatch(word)), len(words) - 1)
