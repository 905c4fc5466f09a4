"""Picking values out of the Universal Binary JSON that XGBoost writes, ten times as fast as parsing its JSON."""

import re
from typing import Any

import numpy as np

_NUMBERS = dict(zip(b"iUIulmLMdD", map(np.dtype, ["i1", "u1", ">i2", ">u2", ">i4", ">u4", ">i8", ">u8", ">f4", ">f8"])))


def value_of(dump: bytes, key: str) -> Any:
    """Return the first list or object stored under `key`, or None."""
    found = re.search(_spelled(key) + rb"(?=[\[{])", dump)
    return _value(dump, found.end())[0] if found else None


def arrays_of(dump: bytes, key: str) -> tuple[np.ndarray, np.ndarray]:
    """Return all arrays of numbers stored under `key`, end to end, and their lengths."""
    matches = list(re.finditer(_spelled(key) + rb"\[\$(.)#L(.{8})", dump, re.S))
    dtype = _NUMBERS[matches[0][1][0]]
    lengths = [int.from_bytes(match[2]) for match in matches]
    joined = b"".join(dump[match.end() : match.end() + n * dtype.itemsize] for match, n in zip(matches, lengths))
    return np.frombuffer(joined, dtype).astype(dtype.newbyteorder("=")), np.array(lengths)


def _spelled(key: str) -> bytes:
    return re.escape(bytes([len(key)]) + key.encode())


def _value(dump: bytes, at: int) -> tuple[Any, int]:
    """Return the value that begins at `at`, and where it ends."""
    mark, at = dump[at], at + 1
    if mark in _NUMBERS:
        return np.frombuffer(dump, _NUMBERS[mark], 1, at).item(), at + _NUMBERS[mark].itemsize
    if mark == ord("{"):
        entries = {}
        while dump[at] != ord("}"):
            length, at = _value(dump, at)
            entries[dump[at : at + length].decode()], at = _value(dump, at + length)
        return entries, at + 1
    if dump[at : at + 1] == b"$":
        dtype = _NUMBERS[dump[at + 1]]
        count, at = _value(dump, at + 3)
        return np.frombuffer(dump, dtype, count, at).astype(dtype.newbyteorder("=")), at + count * dtype.itemsize
    count, at = _value(dump, at + 1)
    items = []
    for _ in range(count):
        item, at = _value(dump, at)
        items.append(item)
    return items, at
