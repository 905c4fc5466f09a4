"""Matching a second set of images, such as masks or counterfactuals, to the first."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from elsewise.core.errors import InputError, listing
from elsewise.nets.inputs import Images


def is_folder(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir()


def partner_rows(images: Images, partners: Images, sources: tuple[Any, ...], what: str) -> np.ndarray:
    """Return each image's row in `partners`: by name if one of their `sources` is a folder, and else in order."""
    if any(map(is_folder, sources)):
        return _by_name(images, partners, what)
    if len(partners) != len(images):
        raise InputError(f"There are {len(images):,} images and {len(partners):,} {what}. Give one for each image.")
    return np.arange(len(images))


def _by_name(images: Images, partners: Images, what: str) -> np.ndarray:
    """The subfolders, which often name the class, may differ."""
    paths = [[source.name(row) for row in range(len(source))] for source in (images, partners)]
    for own, others in (paths, [[PurePosixPath(path).name for path in side] for side in paths]):
        row_of = {name: row for row, name in enumerate(others)}
        if len(row_of) == len(others) and len(set(own)) == len(set(paths[0])) and set(own) <= set(row_of):
            return np.array([row_of[name] for name in own])
    lonely = sorted(set(own) - set(row_of))
    cause = f"{listing(lonely, 3)} has no partner" if lonely else "some names occur twice"
    raise InputError(
        f"In folders, images and {what} are matched by file name, and {cause}. Give the two files one name, or "
        "list both sets in the same order in two manifests."
    )
