"""Small copies of the images that are most and least like a concept."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from elsewise.nets.inputs import Images

IN_A_ROW = 5
PICTURE_SIDE, VOLUME_SIDE = 72, 48


@dataclass(frozen=True, eq=False)
class Thumbnail:
    name: str
    image: Tensor  # With channels first.
    affine: np.ndarray | None


Row = list[tuple[Thumbnail, float]]  # Each with its likeness.


class Thumbnails:
    """Reads each image once, however many rows show it."""

    def __init__(self, images: Images) -> None:
        self.images, self.made = images, dict[int, Thumbnail]()

    def ends(self, rows: np.ndarray, likeness: Tensor) -> tuple[Row, Row]:
        """Return the images of `rows` with the greatest likeness, and others with the least."""
        order = torch.argsort(likeness, descending=True, stable=True).tolist()
        most = min(IN_A_ROW, (len(order) + 1) // 2)
        high, low = (
            [(self._of(int(rows[place])), float(likeness[place])) for place in places]
            for places in (order[:most], order[most:][::-1][:IN_A_ROW])
        )
        return high, low

    def _of(self, row: int) -> Thumbnail:
        if row not in self.made:
            image, affine = self.images.read(np.array([row]))[0], self.images.affine(row)
            step = -(-max(image.shape[1:]) // VOLUME_SIDE)
            if image.ndim == 4:
                image = image.mean(0, keepdim=True)[:, ::step, ::step, ::step].clone()
                affine = None if affine is None else affine @ np.diag([step, step, step, 1])
            elif (zoom := PICTURE_SIDE / max(image.shape[1:])) < 1:
                size = [max(1, round(side * zoom)) for side in image.shape[1:]]
                image = F.interpolate(image[None], size, mode="bilinear", antialias=True)[0]
            self.made[row] = Thumbnail(self.images.name(row), image, affine)
        return self.made[row]
