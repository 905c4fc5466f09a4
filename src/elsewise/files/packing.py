"""Refusing a compressed file that unpacks to far more than any real one, before it fills the memory or the disk."""

import gzip
import zipfile
from collections.abc import Iterable
from pathlib import Path

from elsewise.core.errors import InputError
from elsewise.core.limits import MOST_UNPACKED

_PLAIN = {".csv.gz": "CSV", ".xlsx": "CSV", ".npz": ".npy"}


def check_members(path: Path, kind: str, members: Iterable[zipfile.ZipInfo]) -> None:
    """The sizes that an archive states can be trusted, since zipfile reads no further."""
    sizes = [(member.file_size, member.compress_size) for member in members]
    _check(path, kind, sum(size for size, _ in sizes), min(sum(size for _, size in sizes), path.stat().st_size))


def check_workbook(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        check_members(path, ".xlsx", archive.infolist())


def check_gzipped_table(path: Path) -> None:
    """gzip states no size past 4 GB, so the file is unpacked and counted. That is quick beside reading its cells."""
    with path.open("rb") as stored, gzip.open(stored) as plain:
        while plain.read(2**20):
            _check(path, ".csv.gz", plain.tell(), stored.tell())


def _check(path: Path, kind: str, unpacked: int, stored: int) -> None:
    size, times = MOST_UNPACKED[kind]
    if unpacked > max(size, times * stored):
        raise InputError(
            f"{path} unpacks to over {size // 2**20:,} MB and over {times} times its size, which is past the limit. "
            f"If it is sound, save it uncompressed, as {_PLAIN[kind]}."
        )
