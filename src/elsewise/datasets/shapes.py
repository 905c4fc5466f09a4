"""3D Shapes (Burgess and Kim, 2018), rendered here or read from the published file.

A scene is a row of six whole numbers, one for each of `FACTORS`. The class is the object's hue, so the true map
is the same scene in the target's hue, minus the input.
"""

import colorsys
import math
from abc import ABC, abstractmethod
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from elsewise.core.errors import InputError, dimensions, explained, listing
from elsewise.core.libraries import required
from elsewise.datasets.raycasting import SIDE, SOLIDS, cast

_HUES = tuple(step / 10 for step in range(10))
# The published factors and their values, in the file's order: the last one changes fastest.
FACTORS: dict[str, tuple[float, ...]] = {
    "floor_hue": _HUES,
    "wall_hue": _HUES,
    "object_hue": _HUES,
    "scale": tuple(np.linspace(0.75, 1.25, 8).tolist()),
    "shape": tuple(range(len(SOLIDS))),
    "orientation": tuple(np.linspace(-30, 30, 15).tolist()),
}
CLASSES = ("red", "orange", "blue", "green")
_CLASS_HUES = (0, 1, 6, 3)
_OBJECT_HUE = list(FACTORS).index("object_hue")
_SIZES = tuple(len(values) for values in FACTORS.values())
_SKY = (153 / 255, 226 / 255, 249 / 255)


def split_scenes(*counts: int, seed: int = 0) -> list[Tensor]:
    """Draw one set of scenes for each count. Every run of four holds the four classes in order.

    No two scenes differ in the object's hue alone, within a set or across sets, so no true counterfactual of a
    test scene is among the training scenes. That allows 48,000 in all; `every_hue` makes four of each.
    """
    sizes = [1 if factor == _OBJECT_HUE else size for factor, size in enumerate(_SIZES)]
    if min(counts, default=0) < 1 or sum(counts) > math.prod(sizes):
        raise InputError(f"Cannot draw {listing(counts)} scenes. Ask for 1 to {math.prod(sizes):,} in all.")
    drawn = np.random.default_rng(seed).permutation(math.prod(sizes))[: sum(counts)]
    sets = torch.from_numpy(np.stack(np.unravel_index(drawn, sizes), 1)).split(list(counts))
    return [recoloured(scenes, torch.arange(len(scenes)) % len(CLASSES)) for scenes in sets]


def recoloured(scenes: Tensor, target: int | Tensor) -> Tensor:
    """Return the same scenes with the object in the hue of `target`: one class, or one for each scene."""
    wanted = torch.as_tensor(target)
    if wanted.is_floating_point() or ((wanted < 0) | (wanted >= len(CLASSES))).any():
        raise InputError(f"A target is no class of 3D Shapes. Give 0 to 3, for {listing(CLASSES)}.")
    scenes = _checked(scenes).clone()
    scenes[:, _OBJECT_HUE] = torch.tensor(_CLASS_HUES)[wanted.long()]
    return scenes


def every_hue(scenes: Tensor) -> Tensor:
    """Return each scene four times in a row, once in each class."""
    return recoloured(scenes.repeat_interleave(len(CLASSES), 0), torch.arange(len(CLASSES)).repeat(len(scenes)))


def labels(scenes: Tensor) -> Tensor:
    """Return the class of each scene."""
    matches = _checked(scenes)[:, _OBJECT_HUE, None] == torch.tensor(_CLASS_HUES)
    if not matches.any(1).all():
        raise InputError(f"Some objects are none of {listing(CLASSES)}, so they have no class. Use recoloured().")
    return matches.long().argmax(1)


class Shapes(ABC):
    """A source of the pictures of scenes."""

    @abstractmethod
    def pixels(self, scenes: Tensor) -> Tensor:
        """Return 8-bit pictures, shaped (N, 3, 64, 64)."""

    def images(self, scenes: Tensor) -> Tensor:
        """Return the pictures as floats in [0, 1]."""
        return self.pixels(scenes).float().div_(255)

    def true_maps(self, scenes: Tensor, target: int | Tensor) -> Tensor:
        """Return what turns each object to the hue of `target`, and changes nothing else."""
        before, after = self.images(torch.cat([scenes, recoloured(scenes, target)])).chunk(2)
        return after - before


class RenderedShapes(Shapes):
    """Scenes drawn by our own ray caster, which needs no download."""

    def pixels(self, scenes: Tensor) -> Tensor:
        scenes = _checked(scenes)
        hues = torch.tensor([colorsys.hsv_to_rgb(hue, 1, 1) for hue in _HUES])
        fixed = torch.tensor([_SKY, (1, 1, 1)])
        pictures = torch.empty(len(scenes), 3, SIDE, SIDE, dtype=torch.uint8)
        geometries, geometry_of = scenes[:, 3:].unique(dim=0, return_inverse=True)
        for number, geometry in enumerate(geometries.tolist()):
            rows = geometry_of == number
            colours = torch.cat([hues[scenes[rows, :3]], fixed.expand(int(rows.sum()), -1, -1)], 1)
            # Not a matrix product, whose rounding may depend on how many scenes are asked for at once.
            painted = torch.zeros(len(colours), 3, SIDE, SIDE)
            for colour, layer in zip(colours.unbind(1), torch.from_numpy(_layers(*geometry))):
                painted += 255 * colour[..., None, None] * layer
            pictures[rows] = painted.clamp_(0, 255).round_().byte()
        return pictures


class PublishedShapes(Shapes):
    """Scenes read from `3dshapes.h5`, or from a part of it that keeps its `images` and `labels`."""

    def __init__(self, path: str | Path) -> None:
        h5py = required("h5py", "shapes")
        self.path = Path(path)
        self._open = lambda: h5py.File(self.path, "r")
        cure = "Give the 3dshapes.h5 of github.com/google-deepmind/3d-shapes, which holds `images` and `labels`."
        with explained(f"Cannot read {self.path}", cure), self._open() as file:
            values, shape, kind = file["labels"][:], file["images"].shape, file["images"].dtype
        if values.shape[1:] != (len(FACTORS),) or shape != (len(values), SIDE, SIDE, 3) or kind != np.uint8:
            found = f"{kind} images of {dimensions(shape)} and labels of {dimensions(values.shape)}"
            raise InputError(f"{self.path} holds {found}. {cure}")
        steps = []
        for column, (name, allowed) in zip(values.T, FACTORS.items()):
            matches = np.abs(column[:, None] - allowed) < 1e-3
            if not matches.any(1).all():
                raise InputError(f"{self.path} has a {name} of {column[~matches.any(1)][0]:g}. {cure}")
            steps.append(matches.argmax(1))
        self._row_of = np.full(_SIZES, -1)
        self._row_of[tuple(steps)] = np.arange(len(values))

    def pixels(self, scenes: Tensor) -> Tensor:
        """Return 8-bit pictures. Ask for all that you need at once, since a call may unpack the whole file."""
        rows = self._row_of[tuple(_checked(scenes).numpy().T)]
        if (rows < 0).any():
            raise InputError(f"{self.path} lacks {(rows < 0).sum():,} of these scenes. Give the whole 3dshapes.h5.")
        pictures = np.empty((len(rows), SIDE, SIDE, 3), np.uint8)
        with explained(f"Cannot read {self.path}", "Download it again."), self._open() as file:
            stored = file["images"]
            # The published file is compressed in chunks that span thousands of scenes, so one scene costs as
            # much as all of them. Unpack each run of chunks once.
            run = stored.chunks[0] if stored.chunks else 1
            for number in np.unique(rows // run):
                (here,) = np.nonzero(rows // run == number)
                first = rows[here].min()
                pictures[here] = stored[first : rows[here].max() + 1][rows[here] - first]
        return torch.from_numpy(pictures).permute(0, 3, 1, 2).contiguous()


@cache
def _layers(scale: int, shape: int, orientation: int) -> np.ndarray:
    return cast(SOLIDS[shape], FACTORS["scale"][scale], FACTORS["orientation"][orientation])


def _checked(scenes: Tensor) -> Tensor:
    scenes = torch.as_tensor(scenes)
    shaped = scenes.shape[1:] == (len(FACTORS),) and not scenes.is_floating_point()
    if not shaped or ((scenes < 0) | (scenes >= torch.tensor(_SIZES))).any():
        ranges = listing(f"{name} 0 to {size - 1}" for name, size in zip(FACTORS, _SIZES))
        raise InputError(f"These are not scenes of 3D Shapes. Give rows of six whole numbers: {ranges}.")
    return scenes.long()
