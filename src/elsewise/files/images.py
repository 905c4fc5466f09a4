"""Opening whatever the user calls their images: a tensor, a Dataset, a folder, a manifest or an array file."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elsewise.core.errors import InputError, dimensions, explained
from elsewise.core.limits import MOST_VALUES_PER_INPUT
from elsewise.files import pictures
from elsewise.files.arrays import open_npy, open_npz
from elsewise.files.listing import Listing, list_folder, list_manifest, short_names
from elsewise.nets.classifier import Classifier
from elsewise.nets.examination import accepts
from elsewise.nets.fingerprint import wavy_pattern
from elsewise.nets.inputs import Images, as_images, as_tensor


@dataclass(frozen=True)
class PictureFormat:
    """The size and channels that picture files are brought to. None leaves it to the files and the network."""

    size: tuple[int, int] | None = None
    channels: int | None = None

    @classmethod
    def of(cls, size: int | tuple[int, int] | None, channels: int | None) -> "PictureFormat":
        sides = (size, size) if isinstance(size, int) else size and (size[0], size[-1])
        if sides and not (min(sides) > 0 and sides[0] * sides[1] <= MOST_VALUES_PER_INPUT):
            raise InputError(
                f"Pictures cannot be resized to {dimensions(sides)}. Give the size that the network takes."
            )
        if channels not in (None, 1, 3):
            raise InputError(f"Pictures cannot be read with {channels} channels. Give 1 for grey or 3 for colour.")
        return cls(sides, channels)


class FileImages(Images):
    """One image in each file."""

    def __init__(self, listing: Listing, load: Callable[[Path], Any], format: PictureFormat | None) -> None:
        self.paths, self.load, self.format = listing[0], load, format
        first = self._loaded(0)
        super().__init__(len(self.paths), first.shape, first.dtype)
        self.labels = dict(listing[1])

    @cached_property
    def _names(self) -> list[str]:
        return short_names(self.paths)

    def name(self, row: int) -> str:
        return self._names[row]

    def fetch(self, rows: np.ndarray) -> Tensor:
        batch = torch.empty(len(rows), *self.layout.given, dtype=self.dtype)
        for place, row in enumerate(rows.tolist()):
            image = self._loaded(row)
            if image.shape != self.layout.given or image.dtype != self.dtype:
                cure = (
                    "Give --size (size= in Python) to resize them."
                    if self.format
                    else "Bring all to one size and type."
                )
                raise InputError(
                    f"The images differ: {self.paths[row]} is {dimensions(image.shape)}, and {self.paths[0]} is "
                    f"{dimensions(self.layout.given)}. {cure}"
                )
            batch[place] = image
        return batch

    def _loaded(self, row: int) -> Tensor:
        return loaded_image(self.load, Path(self.paths[row]))


def loaded_image(load: Callable[[Path], Any], path: Path) -> Tensor:
    with explained(f"{path} cannot be loaded", "Repair or remove it."):
        loaded = load(path)
        return as_tensor(loaded[0] if isinstance(loaded, tuple) else loaded)  # A scan comes with its affine.


def open_images(
    source: Any, classifier: Classifier, asked: PictureFormat, usual: PictureFormat | None = None
) -> Images:
    """Return the images that `source` holds or names. `usual` fills in what the user has not `asked` for."""
    usual = usual or asked
    images = _open(source, classifier, PictureFormat(asked.size or usual.size, asked.channels or usual.channels))
    resized = isinstance(images, FileImages) and images.format
    channels, *size = images.layout.shape
    if not resized and (asked.size not in (None, tuple(size)) or asked.channels not in (None, channels)):
        raise InputError(
            f"Only picture files read without load= can be resized or recoloured, and these images are "
            f"{dimensions(images.layout.given)}. Leave out the size and channels, or change the images."
        )
    return images


def _open(source: Any, classifier: Classifier, format: PictureFormat) -> Images:
    listing: Listing | None = None
    if isinstance(source, list | tuple) and source and isinstance(source[0], str | os.PathLike):
        listing = [os.fspath(path) for path in source], {}
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        archive, _, key = str(path).rpartition(":")
        if archive.lower().endswith(".npz") and Path(archive).is_file():
            return open_npz(Path(archive), key)
        ending = path.suffix.lower()
        if not path.exists():
            raise InputError(f"{path} does not exist. Name a folder, a manifest, a picture, or a .npy or .npz file.")
        if path.is_dir():
            listing = list_folder(path, classifier.load is not None)
        elif ending in (".csv", ".tsv", ".txt"):
            listing = list_manifest(path)
        elif ending in (".npy", ".npz"):
            return open_npy(path) if ending == ".npy" else open_npz(path, None)
        else:
            listing = [str(path)], {}
    return as_images(source) if listing is None else _open_files(listing, classifier, format)


def _open_files(listing: Listing, classifier: Classifier, format: PictureFormat) -> Images:
    first = Path(listing[0][0])
    if classifier.load is not None:
        return FileImages(listing, classifier.load, None)
    if first.suffix.lower() == ".npy":
        return FileImages(listing, np.load, None)
    if not first.name.lower().endswith(pictures.ENDINGS):
        raise InputError(f"{first} is not a picture or an array. Read it with Classifier(net, load=...).")
    channels = format.channels or _channels_taken(classifier, listing[0], format.size)
    return FileImages(
        listing, lambda path: pictures.read_picture(path, channels, format.size), replace(format, channels=channels)
    )


def _channels_taken(classifier: Classifier, paths: list[str], size: tuple[int, int] | None) -> int:
    """Return the pictures' own number of channels, unless only the other one suits the network."""
    own = 3 if any(pictures.is_colour(Path(path)) for path in paths[:: len(paths) // 50 + 1]) else 1
    for channels in (own, 4 - own):
        image = torch.from_numpy(pictures.read_picture(Path(paths[0]), channels, size))
        if accepts(classifier, torch.stack([image, image])):
            return channels
    return own


def loaded_pattern(classifier: Classifier) -> Tensor | None:
    """Return what the user's loader makes of a test picture, or None if there is none that reads pictures."""
    if classifier.load is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "pattern.png"
        path.write_bytes(pictures.png_bytes(np.rint(255 * wavy_pattern((48, 40, 3))).astype(np.uint8)))
        try:
            return loaded_image(classifier.load, path).float()
        except InputError:
            return None
