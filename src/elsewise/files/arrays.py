"""Images in one .npy or .npz file, read a few rows at a time."""

import shutil
import tempfile
import warnings
import weakref
import zipfile
from pathlib import Path
from typing import IO

import numpy as np
from torch import Tensor

from elsewise.core.errors import InputError, explained, listing
from elsewise.core.limits import check_size
from elsewise.files.packing import check_members
from elsewise.nets.inputs import Images, as_tensor

_CURE = "Save an array of numbers again with numpy.save."


class ArrayFile(Images):
    """The rows of a .npy file. They are read, not mapped, so memory does not fill with the file."""

    quick_to_read = True

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        weakref.finalize(self, file.close)
        shape, fortran, self.stored = _header(file)
        if len(shape) == 2:
            shape = (1, *shape)
        super().__init__(shape[0] if shape else 0, shape[1:], as_tensor(np.zeros(1, self.stored)).dtype)
        # Mapping also finds a file that was cut short.
        self.start = file.tell()
        mapped = np.memmap(file, self.stored, "r", self.start, shape, "F" if fortran else "C")
        self.scattered = mapped if fortran else None

    def fetch(self, rows: np.ndarray) -> Tensor:
        if self.scattered is not None:
            return as_tensor(self.scattered[rows])
        batch = np.empty((len(rows), *self.layout.given), self.stored)
        for image, row in zip(batch, rows.tolist()):
            self.file.seek(self.start + row * image.nbytes)
            self.file.readinto(image.view(np.uint8))  # type: ignore[attr-defined]
        return as_tensor(batch)


def open_npy(path: Path) -> Images:
    with explained(f"{path} cannot be read", _CURE):
        return ArrayFile(path.open("rb"))


def open_npz(path: Path, key: str | None) -> Images:
    """Open the array `key`, or the only one that can be images, with the labels that go with it."""
    with explained(f"{path} cannot be read", _CURE), zipfile.ZipFile(path) as archive:
        shapes = {name[:-4]: _header(archive.open(name))[0] for name in archive.namelist() if name.endswith(".npy")}
        keys = [name for name, shape in shapes.items() if len(shape) >= 3]
        if key not in keys and (key or len(keys) != 1):
            raise InputError(
                f"The arrays in {path} that can be images are: {listing(keys) or 'none'}. "
                f"Name one, as in {path.name}:{keys[0] if keys else 'images'}."
            )
        key = key or keys[0]
        check_size(shapes[key][1:], f"Each image in {path}")
        count = shapes[key][0]
        partners = [key.replace("images", "labels"), key.replace("x", "y", 1), key.replace("X", "y", 1)]
        partners += ["labels", "label", "y"] if len(keys) == 1 else []
        labels = [f"{name}.npy" for name in partners if shapes.get(name) in ((count,), (count, 1))][:1]
        check_members(path, ".npz", map(archive.getinfo, [f"{key}.npy", *labels]))
        # Unpacked to disk, since a compressed array cannot be read out of order.
        unpacked = tempfile.TemporaryFile()  # noqa: SIM115
        shutil.copyfileobj(archive.open(f"{key}.npy"), unpacked)
        unpacked.seek(0)
        images = ArrayFile(unpacked)
        if labels and _header(archive.open(labels[0]))[2].hasobject:
            warnings.warn(f"The labels in {path} are pickled, and left out. Save labels.astype(str).", stacklevel=2)
        elif labels:
            stored = np.load(archive.open(labels[0])).ravel()
            images.labels = dict(enumerate((np.char.decode(stored) if stored.dtype.kind == "S" else stored).tolist()))
        return images


def read_npy(path: Path) -> np.ndarray:
    """Return the one image in a file."""
    with path.open("rb") as file:
        check_size(_header(file)[0], path)
    return np.load(path)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    formats = np.lib.format
    first = formats.read_magic(file) == (1, 0)
    return formats.read_array_header_1_0(file) if first else formats.read_array_header_2_0(file)
