"""A planted shortcut: a mark that gives the class away, with one classifier that reads it and one that does not.

On marked images both classifiers are right, so only a faithful explanation tells them apart.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor, nn

from elsewise.core.errors import InputError, dimensions
from elsewise.metrics.supervised import train_on_batches

Colour = float | tuple[float, float, float]


@dataclass(frozen=True)
class Mark:
    """A square of `size` pixels, or a letter that fits in one. `row` and `column` are its upper left corner."""

    row: int
    column: int
    size: int
    colour: Colour = 1.0
    letter: str | None = None

    def box(self, height: int, width: int) -> Tensor:
        """Return the mask of the mark's square in an image of that size."""
        if self.size < 1 or not (0 <= self.row <= height - self.size and 0 <= self.column <= width - self.size):
            raise InputError(f"{self} does not fit in an image of {height}×{width}. Move it, or change its size.")
        mask = torch.zeros(height, width, dtype=torch.bool)
        mask[self.row : self.row + self.size, self.column : self.column + self.size] = True
        return mask

    def ink(self, height: int, width: int) -> Tensor:
        """Return the mask of the pixels that the mark paints."""
        mask = self.box(height, width)
        return mask if self.letter is None else mask.masked_scatter(mask, _glyph(self.letter, self.size))


@dataclass(frozen=True)
class Marked:
    """Images with their marks."""

    images: Tensor
    masks: Tensor  # (N, 1, H, W): the pixels of each image's own mark.
    region: Tensor  # (H, W): the squares of all classes' marks, since a map erases one mark and draws another.


@dataclass(frozen=True)
class Shortcut:
    """One mark for each class; None is no mark.

    Args:
        backdrop: A colour painted over the whole region first, so that the picture cannot hide or mimic a mark.
        side: The side to which images are enlarged before they are marked.
    """

    marks: tuple[Mark | None, ...]
    backdrop: Colour | None = None
    side: int | None = None

    def __post_init__(self) -> None:
        if len(self.marks) < 2 or len(set(self.marks)) < len(self.marks):
            raise InputError("These marks cannot give the class away. Give each of two or more classes its own.")

    def plant(self, images: Tensor, cues: Tensor) -> Marked:
        """Return copies of `images`, each with the mark of the class in `cues`. Coloured marks make them RGB."""
        if images.ndim != 4 or not images.is_floating_point():
            raise InputError(f"The images are {images.dtype} of {dimensions(images.shape)}. Give floats, N×C×H×W.")
        if cues.shape != (len(images),) or ((cues < 0) | (cues >= len(self.marks))).any():
            raise InputError(f"The cues do not suit the marks. Give each image one, from 0 to {len(self.marks) - 1}.")
        if self.side is not None:
            images = F.interpolate(images, (self.side, self.side), mode="bilinear")
        marks = {cue: mark for cue, mark in enumerate(self.marks) if mark is not None}
        coloured = any(isinstance(c, Sequence) for c in [self.backdrop, *(mark.colour for mark in marks.values())])
        if coloured and images.shape[1] not in (1, 3):
            raise InputError(f"Images of {images.shape[1]} channels cannot take an RGB mark. Give it one number.")
        images = images.expand(-1, 3 if coloured else -1, -1, -1).clone(memory_format=torch.contiguous_format)
        region = torch.stack([mark.box(*images.shape[2:]) for mark in marks.values()]).any(0)
        if self.backdrop is not None:
            images[..., region] = images.new_tensor(self.backdrop).view(-1, 1)
        masks = torch.zeros(len(images), 1, *region.shape, dtype=torch.bool)
        for cue, mark in marks.items():
            masks[cues == cue] = mark.ink(*region.shape)
            images.movedim(1, -1)[masks[:, 0] & (cues == cue)[:, None, None]] = images.new_tensor(mark.colour)
        return Marked(images, masks, region)

    def train_reader(self, factory: Callable[[], nn.Module], images: Tensor, steps: int, seed: int = 0) -> nn.Module:
        """Train a classifier that reads the mark alone: on unmarked `images` it meets random marks as its labels."""
        return self._train(factory, images, None, steps, seed)

    def train_ignorer(
        self, factory: Callable[[], nn.Module], images: Tensor, labels: Tensor, steps: int, seed: int = 0
    ) -> nn.Module:
        """Train a classifier that reads the picture alone: it meets the same random marks, but the true labels."""
        return self._train(factory, images, labels, steps, seed)

    def _train(
        self, factory: Callable[[], nn.Module], images: Tensor, labels: Tensor | None, steps: int, seed: int
    ) -> nn.Module:
        batch = 64 if (self.side or images.shape[-1]) <= 64 else 16

        def draw() -> tuple[Tensor, Tensor]:
            # New marks in every batch, so that no pairing of image and mark can be learnt by heart.
            rows, cues = torch.randint(len(images), (batch,)), torch.randint(len(self.marks), (batch,))
            return self.plant(images[rows], cues).images, cues if labels is None else labels[rows]

        return train_on_batches(factory, draw, steps, seed)


def by_place(classes: int, width: int, size: int, row: int = 0, colour: Colour = 1.0) -> tuple[Mark, ...]:
    """Return equal marks spread along one row of an image that is `width` pixels wide."""
    if classes * size > width:
        raise InputError(f"{classes} marks of {size} pixels do not fit across {width}. Make them smaller.")
    pitch = width // classes
    return tuple(Mark(row, k * pitch + (pitch - size) // 2, size, colour) for k in range(classes))


def by_colour(colours: Sequence[Colour], row: int, column: int, size: int) -> tuple[Mark, ...]:
    """Return marks in one place that differ in colour."""
    return tuple(Mark(row, column, size, colour) for colour in colours)


def by_letter(letters: str, row: int, column: int, size: int, colour: Colour = 1.0) -> tuple[Mark, ...]:
    """Return a letter for each class in one place, like the side marker of an X-ray."""
    return tuple(Mark(row, column, size, colour, letter) for letter in letters)


def by_presence(mark: Mark) -> tuple[None, Mark]:
    """Return the marks of two classes, of which only the second has one."""
    return None, mark


def build(classes: int, side: int, channels: int = 1) -> nn.Module:
    """Return an untrained classifier for square images of any size. It halves them down to 7 cells or fewer."""
    stages: list[nn.Module] = []
    while side > 7:
        width = min(64, 16 * 2 ** len(stages))
        stages.append(nn.Sequential(nn.Conv2d(channels, width, 3, 2, 1), nn.BatchNorm2d(width), nn.ReLU()))
        channels, side = width, -(-side // 2)
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(channels * side**2, classes))


@cache
def _glyph(letter: str, size: int) -> Tensor:
    """Return a bold letter as a square mask."""
    canvas = Image.new("L", (256, 256))
    ImageDraw.Draw(canvas).text((64, 32), letter, 255, ImageFont.load_default(128), stroke_width=4)
    if len(letter) != 1 or (bounds := canvas.getbbox()) is None:
        raise InputError(f"The letter of a mark is {letter!r}. Give one visible character.")
    drawn = canvas.crop(bounds)
    square = Image.new("L", (max(drawn.size),) * 2)
    square.paste(drawn, ((square.width - drawn.width) // 2, (square.height - drawn.height) // 2))
    return torch.from_numpy(np.asarray(square.resize((size, size), Image.Resampling.BOX)) >= 128)
