"""Opening whatever the user calls their images: a tensor, a Dataset, a folder, a manifest or an array file."""

import os
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elsewise.core.errors import InputError, dimensions
from elsewise.core.limits import MOST_VALUES_PER_INPUT, check_size
from elsewise.files import pictures, scans
from elsewise.files.arrays import open_npy, open_npz, read_npy
from elsewise.files.columns import Columns, folder_columns, labels_in, open_manifest, subjects_of
from elsewise.files.grids import Grid
from elsewise.files.listing import MANIFESTS, Listing, list_folder, short_names
from elsewise.files.loaders import Loaded, loaded_image, reader_for
from elsewise.nets.classifier import Classifier
from elsewise.nets.examination import accepts, volume_channels
from elsewise.nets.fingerprint import wavy_pattern
from elsewise.nets.inputs import Images, as_images

REORIENT = "Reorient every scan in load=, to the order that the classifier was trained on."
ONE_GRID = (
    "Bring all scans to the grid that the classifier was trained on: with Classifier(net, load=...), or with "
    "`elsewise mri prepare` if it was trained on that."
)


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
    """One image in each file. Scans may differ in their affines, but not in the way that their axes run."""

    paths: list[str]

    def __init__(self, listing: Listing, read: Callable[[Path], Loaded], format: PictureFormat | None) -> None:
        self._read, self.format = read, format
        first, affine = read(Path(listing[0][0]))
        super().__init__(len(listing[0]), first.shape, first.dtype)
        self.paths, self.labels = listing[0], dict(listing[1])
        self._affines = {} if affine is None else {0: affine}

    @cached_property
    def _names(self) -> list[str]:
        return short_names(self.paths)

    def name(self, row: int) -> str:
        return self._names[row]

    def affine(self, row: int) -> np.ndarray | None:
        if self._affines and row not in self._affines:
            self._loaded(row)
        return self._affines.get(row)

    def fetch(self, rows: np.ndarray) -> Tensor:
        batch = torch.empty(len(rows), *self.layout.given, dtype=self.dtype)
        for place, row in enumerate(rows.tolist()):
            batch[place] = self._loaded(row)
        return batch

    def _loaded(self, row: int) -> Tensor:
        path, first = self.paths[row], self.paths[0]
        image, affine = self._read(Path(path))
        if image.shape != self.layout.given or image.dtype != self.dtype:
            cure = "Give --size (size= in Python) to resize them." if self.format else "Bring all to one size and type."
            raise InputError(
                f"The images differ: {path} is {dimensions(image.shape)}, and {first} is "
                f"{dimensions(self.layout.given)}. {cure}"
            )
        if (affine is None) == bool(self._affines):
            raise InputError(f"load= gave an affine for only one of {path} and {first}. Return one for every scan.")
        if affine is not None:
            size = self.layout.shape[1:]
            if turned := Grid(size, affine).turned_from(Grid(size, self._affines[0])):
                raise InputError(f"{path} is not stored as {first} is: {turned}. {REORIENT}")
            self._affines[row] = affine
        return image


class ScanImages(FileImages):
    """NIfTI files on one grid, with their voxels as they are stored."""

    def __init__(self, listing: Listing) -> None:
        paths = listing[0]
        grids, mirrored = zip(*map(scans.read_grid, paths))
        check_size(grids[0].shape, paths[0])
        for path, grid in zip(paths, grids):
            if difference := grid.difference_from(grids[0]):
                raise InputError(f"{path} is not on the grid of {paths[0]}: {difference}. {ONE_GRID}")
        if doubtful := list(compress(paths, mirrored)):
            warnings.warn(scans.mirrored_forms_warning(doubtful), stacklevel=2)
        super().__init__(listing, _read_scan, None)
        self._affines = {row: grid.affine for row, grid in enumerate(grids)}


def _read_scan(path: Path) -> Loaded:
    scan = scans.read_scan(path, warn=False)
    return torch.from_numpy(scan.values)[None], scan.affine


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
    columns: Columns = {}
    if isinstance(source, list | tuple) and source and isinstance(source[0], str | os.PathLike):
        listing = [os.fspath(path) for path in source], {}
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        archive, _, key = str(path).rpartition(":")
        if archive.lower().endswith(".npz") and Path(archive).is_file():
            return open_npz(Path(archive), key)
        ending = path.suffix.lower()
        if not path.exists():
            raise InputError(
                f"{path} does not exist. Name a folder, a manifest, a picture, a scan, or a .npy or .npz file."
            )
        if path.is_dir():
            listing = list_folder(path, classifier.load is not None, volume_channels(classifier) is not None)
            columns = folder_columns(path, listing[0])
            listing = listing[0], labels_in(columns) or listing[1]
        elif ending in MANIFESTS:
            paths, columns = open_manifest(path)
            listing = paths, labels_in(columns)
        elif ending in (".xlsx", ".xls", ".ods", ".parquet"):
            raise InputError(f"{path} is a table, but a manifest must be text. Save it as CSV in UTF-8.")
        elif ending in (".npy", ".npz"):
            return open_npy(path) if ending == ".npy" else open_npz(path, None)
        else:
            listing = [str(path)], {}
    if listing is None:
        return as_images(source)
    images = _open_files(listing, classifier, format)
    images.columns, images.subjects = columns, subjects_of(listing[0], columns)
    return images


def _open_files(listing: Listing, classifier: Classifier, format: PictureFormat) -> Images:
    first = Path(listing[0][0])
    if classifier.load is not None:
        return FileImages(listing, reader_for(classifier, classifier.load, first), None)
    if scans.is_scan(first):
        return ScanImages(listing)
    if first.suffix.lower() == ".npy":
        return FileImages(listing, reader_for(classifier, read_npy, first), None)
    if not first.name.lower().endswith(pictures.ENDINGS):
        raise InputError(f"{first} is not a picture, a NIfTI scan or an array. Read it with Classifier(net, load=...).")
    channels = format.channels or _channels_taken(classifier, listing[0], format.size)
    read = partial(loaded_image, lambda path: pictures.read_picture(path, channels, format.size))
    return FileImages(listing, read, replace(format, channels=channels))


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
    # A loader of scans may complain of the picture, which is not the user's.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder) / "pattern.png"
        path.write_bytes(pictures.png_bytes(np.rint(255 * wavy_pattern((48, 40, 3))).astype(np.uint8)))
        try:
            return loaded_image(classifier.load, path)[0].float()
        except InputError:
            return None
