"""Writing images and maps into a results folder."""

import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from torch import Tensor

from elsewise.files.pictures import as_png
from elsewise.files.scans import scan_bytes
from elsewise.nets.inputs import Layout


class Placed(Protocol):
    """An answer of any kind."""

    @property
    def affines(self) -> Tensor | None: ...

    @property
    def files(self) -> list[str] | None: ...


def write_image(folder: Path, name: str, images: Tensor, answer: Placed, row: int, as_picture: bool = False) -> str:
    """Write one row of `images`, and return the file's name with the ending that suits it.

    It is NIfTI if there is an affine, and a PNG only where that holds exactly the values that were checked.
    """
    standard = Layout(tuple(images.shape[1:])).to_standard(images[row : row + 1])[0].numpy()
    if answer.affines is not None:
        volume = standard[0] if len(standard) == 1 else np.moveaxis(standard, 0, -1)
        like = answer.files[row] if answer.files else None
        return write_into(folder, f"{name}.nii.gz", scan_bytes(volume, answer.affines[row].numpy(), like))
    if as_picture and (png := as_png(standard)):
        return write_into(folder, f"{name}.png", png)
    return write_into(folder, f"{name}.npy", npy_bytes(images[row].numpy()))


def distinct(names: Sequence[str]) -> list[str]:
    """Return the names, with their place added to those that occur twice."""
    uses = Counter(name.casefold() for name in names)
    return [name if uses[name.casefold()] == 1 else f"{name}.row-{row}" for row, name in enumerate(names)]


def npy_bytes(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def write_into(folder: Path, name: str, content: bytes) -> str:
    """Write a file, with any subfolders in its name, and return that name."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return name
