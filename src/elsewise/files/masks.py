"""Reading masks: where each image may change."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from elsewise.core.errors import InputError, dimensions, explained
from elsewise.files.images import FileImages, PictureFormat, open_images
from elsewise.files.mask_scans import MaskScans, mask_files
from elsewise.files.partners import is_folder, partner_rows
from elsewise.nets.classifier import Classifier
from elsewise.nets.inputs import ArrayImages, Images, Layout, as_tensor


@dataclass(frozen=True)
class Masks:
    """Values from 0, where an image must stay as it is, to 1."""

    source: Images
    size: tuple[int, ...]
    rows: np.ndarray  # Each image's mask.
    full: float  # The stored value that means 1.
    inverted: bool

    @classmethod
    def of(
        cls, given: Any, images: Images, origin: Any, size: tuple[int, int] | None = None, inverted: bool = False
    ) -> Self:
        """Read one mask for all images, or one for each.

        `origin` is what the user named the images by, and `size` that to which picture files are resized.
        """
        files = mask_files(given, images)
        source = _opened(given, images.layout, size) if files is None else MaskScans(files, images)
        if not _suits(source.layout.given, images.layout):
            raise _wrong_shape((len(source), *source.layout.given), images.layout)
        for_all = len(source) == 1 and not is_folder(given)
        rows = np.zeros(len(images), int) if for_all else partner_rows(images, source, (given, origin), "masks")
        if isinstance(source, MaskScans):
            source.check_places(rows)
        lows, highs = source.extremes()
        low, high = float(lows.min()), float(highs.max())
        is_picture = isinstance(source, FileImages) and source.format is not None
        # Segmenters save pictures of 0 and 1, and arrays of 0 and 255.
        full = high if high == 255 or (is_picture and 0 < high < 1.5 / 255) else 1.0
        if low < 0 or high > full or (is_picture and 0 < high < full / 2):
            raise InputError(
                f"The mask holds values from {low:.3g} to {high:.3g}. Give 1, True or white inside it, and 0, False "
                "or black outside. From a label image, make one such as labels == 3."
            )
        if low == full if inverted else high == 0:
            raise InputError("The mask leaves nothing that may change. Give one that frees some of the image.")
        if inverted and (blank := rows[(highs[rows] == 0).numpy()]).size:
            raise InputError(
                f"The mask {source.name(int(blank[0]))} is empty, so all of its image would be free to change. "
                "Draw it again, or leave that image out."
            )
        return cls(source, images.layout.shape[1:], rows, full, inverted)

    @classmethod
    def of_answer(cls, within: Tensor | None) -> Self | None:
        """Return the masks that an answer kept, one for each row."""
        if within is None:
            return None
        return cls(ArrayImages(within), tuple(within.shape[2:]), np.arange(len(within)), 1.0, False)

    def read(self, rows: np.ndarray) -> Tensor:
        """Return the masks of some images, with channels first."""
        given = self.source.fetch(self.rows[rows])
        one_channel = given[0].numel() == np.prod(self.size)
        masks = given.reshape(len(rows), 1, *self.size) if one_channel else self.source.layout.to_standard(given)
        return 1 - masks.float() / self.full if self.inverted else masks.float() / self.full


def _opened(given: Any, images: Layout, size: tuple[int, int] | None) -> Images:
    with explained("The mask cannot be read", "Give a tensor, an array, a picture, a NIfTI or .npy file, or a folder."):
        first = given[0] if isinstance(given, list | tuple) else given
        if first is given and isinstance(given, str | os.PathLike) and Path(given).suffix.lower() == ".npy":
            given = np.load(Path(given).expanduser(), "r")
        elif isinstance(first, str | os.PathLike):
            # The classifier's own load= is for its images, and would rescale or normalise a mask.
            return open_images(given, Classifier(nn.Identity()), PictureFormat(), PictureFormat(size, 1))
        elif first is not given:
            given = torch.stack([as_tensor(mask) for mask in given])
        shape = tuple(given.shape)
    if not _suits(shape, images) and not _suits(shape[1:], images):
        raise _wrong_shape(shape, images)
    return ArrayImages(given if _suits(shape[1:], images) else given[None])


def _suits(shape: tuple[int, ...], images: Layout) -> bool:
    size = images.shape[1:]
    return shape in (size, (1, *size), (*size, 1), images.given, images.shape)


def _wrong_shape(shape: tuple[int, ...], images: Layout) -> InputError:
    size = dimensions(images.shape[1:])
    return InputError(f"The mask is {dimensions(shape)}. Give one of {size} for all the images, or one for each.")
