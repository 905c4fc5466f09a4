"""Images behind one interface, whether they come as a tensor, an array, a Dataset or files."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elsewise.core.errors import InputError, dimensions, explained
from elsewise.core.limits import check_size

MOST_CHANNELS_LAST = 4


@dataclass(frozen=True)
class Layout:
    """Where an input keeps its channels. Inside the library they always come first."""

    given: tuple[int, ...]
    bare_volume: bool = False  # Three sides, and no axis for channels.

    @property
    def channels_last(self) -> bool:
        return not self.bare_volume and len(self.given) > 2 and self.given[-1] <= MOST_CHANNELS_LAST < self.given[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape with channels first."""
        if self.channels_last:
            return (self.given[-1], *self.given[:-1])
        return (1, *self.given) if len(self.given) == 2 or self.bare_volume else self.given

    def to_standard(self, batch: Tensor) -> Tensor:
        return batch.movedim(-1, 1) if self.channels_last else batch.reshape(len(batch), *self.shape)

    def to_given(self, batch: Tensor) -> Tensor:
        return batch.movedim(1, -1) if self.channels_last else batch.reshape(len(batch), *self.given)


class Images(ABC):
    """Images of one shape that can be read in any order, a few at a time."""

    quick_to_read = False

    def __init__(self, count: int, shape: Sequence[int], dtype: torch.dtype) -> None:
        if count == 0:
            raise InputError("There are no images. Give at least one.")
        if not 2 <= len(shape) <= 4 or 0 in shape or dtype.is_complex:
            raise InputError(
                f"The images have the shape {dimensions([count, *shape])}. Give real numbers shaped "
                "(N, C, H, W) or (N, C, D, H, W); for a single image, pass image[None]."
            )
        check_size(shape)
        self.count, self.layout, self.dtype = count, Layout(tuple(shape)), dtype
        # A true class for each image, by name or number, as far as one is known.
        self.labels: dict[int, Any] = {}
        self.columns: dict[str, list[str]] = {}  # A manifest's, by their names in lower case.
        self.subjects: list[str] | None = None
        self.paths: list[str] | None = None

    def __len__(self) -> int:
        return self.count

    @abstractmethod
    def fetch(self, rows: np.ndarray) -> Tensor:
        """Return images as the user gave them."""

    def name(self, row: int) -> str:
        """Return what results and messages call an image."""
        return f"{row:0{len(str(self.count - 1))}}"

    def where(self, row: int) -> str:
        """Return an image's file, or else its name."""
        return self.paths[row] if self.paths else self.name(row)

    def affine(self, row: int) -> np.ndarray | None:
        """Return where a scan's voxels lie, in mm and RAS+. Either all images have one, or none has."""
        return None

    def affines(self, rows: np.ndarray) -> Tensor | None:
        if self.affine(0) is None:
            return None
        return torch.from_numpy(np.array([self.affine(row) for row in rows.tolist()], np.float64))

    def files(self, rows: np.ndarray) -> list[str] | None:
        return [self.paths[row] for row in rows.tolist()] if self.paths else None

    def read(self, rows: np.ndarray) -> Tensor:
        """Return images as float32, with channels first."""
        return self.layout.to_standard(self.fetch(rows)).float()

    def read_checked(self, rows: np.ndarray) -> Tensor:
        """Read images that nobody has looked at yet."""
        batch = self.read(rows)
        # A sum is not finite if any term is not, and it is far quicker than testing each.
        if not batch.sum().isfinite() and not (finite := batch.isfinite().flatten(1).all(1)).all():
            raise InputError(
                f"Image {self.where(int(rows[int(finite.int().argmin())]))} holds NaN or infinite values. Replace "
                "them as in training, for example with torch.nan_to_num in load=, or leave the image out."
            )
        return batch

    def extremes(self) -> tuple[Tensor, Tensor]:
        """Return each image's least and greatest value. Reading them all names a bad one before any long work."""
        lows, highs = torch.empty(2, self.count)
        for rows in self.chunks():
            values = self.read_checked(rows).flatten(1)
            lows[rows], highs[rows] = values.amin(1), values.amax(1)
        return lows, highs

    def chunks(self, rows: np.ndarray | None = None, size: int | None = None) -> Iterator[np.ndarray]:
        """Yield `rows`, or all rows, in runs that take little memory."""
        rows = np.arange(self.count) if rows is None else rows
        size = size or max(1, 2**19 // int(np.prod(self.layout.shape)))
        return (rows[start : start + size] for start in range(0, len(rows), size))


class ArrayImages(Images):
    """A tensor or an array, memory-mapped or not, which is never copied whole."""

    quick_to_read = True

    def __init__(
        self, array: Tensor | np.ndarray, names: Sequence[str] | None = None, affines: Tensor | None = None
    ) -> None:
        self.names, self._affines = names, affines
        self.array = array.detach() if isinstance(array, Tensor) else array
        if array.ndim == 0:
            raise InputError("A single number is not a batch of images. Give an array shaped (N, C, H, W).")
        super().__init__(len(array), array.shape[1:], as_tensor(array[:1]).dtype)

    def name(self, row: int) -> str:
        return super().name(row) if self.names is None else self.names[row]

    def affine(self, row: int) -> np.ndarray | None:
        return None if self._affines is None else self._affines[row].numpy()

    def fetch(self, rows: np.ndarray) -> Tensor:
        if isinstance(self.array, Tensor) and self.array.is_floating_point():
            return self.array.index_select(0, torch.as_tensor(rows, device=self.array.device)).cpu()
        return as_tensor(self.array[rows])


class ItemImages(Images):
    """A Dataset or a list. An item is an image, a pair (image, label), or a dict that holds them."""

    def __init__(self, items: Any) -> None:
        self.items = items
        first = self._item(0)[0] if len(items) else torch.empty(0)
        super().__init__(len(items), first.shape, first.dtype)

    def fetch(self, rows: np.ndarray) -> Tensor:
        batch = torch.empty(len(rows), *self.layout.given, dtype=self.dtype)
        for place, row in enumerate(rows.tolist()):
            image, label = self._item(row)
            if image.shape != self.layout.given or image.dtype != self.dtype:
                raise InputError(
                    f"Image {self.name(row)} is {dimensions(image.shape)} ({image.dtype}), but "
                    f"{self.name(0)} is {dimensions(self.layout.given)} ({self.dtype}). "
                    "Bring all images to one size and type."
                )
            batch[place] = image
            if label is not None:
                self.labels[row] = label
        return batch

    def _item(self, row: int) -> tuple[Tensor, Any]:
        with explained(f"Item {row} cannot be read as an image", "Each must be a tensor or an array."):
            item, label = self.items[row], None
            if isinstance(item, Mapping):
                item, label = item.get("image", item.get("pixel_values")), item.get("label")
            elif isinstance(item, tuple | list):
                item, label = item[0], item[1] if len(item) > 1 else None
            if not isinstance(item, Tensor | np.ndarray):
                raise TypeError(f"it is a {type(item).__name__}")
            if isinstance(label, Tensor | np.ndarray | np.generic):
                label = label.item() if np.prod(label.shape) == 1 else None
            return as_tensor(item), label


def as_tensor(values: Any) -> Tensor:
    """Return numbers as a tensor on the CPU, which callers must not write to."""
    if isinstance(values, Tensor):
        return values.detach().cpu().as_subclass(Tensor)
    array = np.asarray(values)
    if array.dtype.kind not in "biufc":
        raise InputError(f"Expected numbers, but got values of type {array.dtype}. Convert them to floats.")
    # torch takes neither foreign byte order, negative strides nor read-only memory.
    return torch.from_numpy(np.array(array, dtype=array.dtype.newbyteorder("="), order="C"))


def as_images(images: Any) -> Images:
    """Wrap a tensor, an array, a Dataset or a list of images."""
    if isinstance(images, Images):
        return images
    if isinstance(images, Tensor | np.ndarray):
        return ArrayImages(images)
    if hasattr(images, "__getitem__") and hasattr(images, "__len__"):
        return ItemImages(images)
    raise InputError(
        f"Cannot read images from a {type(images).__name__}. Give a tensor, an array, a folder, or a "
        "Dataset with a length (of a DataLoader, pass its .dataset)."
    )
