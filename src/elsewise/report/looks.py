"""Where the classifier looks: the decisive parts of many answers, summed up for each pair of classes."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elsewise.core.status import Status, validity_of
from elsewise.maps.answer import MapAnswer
from elsewise.maps.explainer import CounterfactualMaps
from elsewise.maps.resampling import resize
from elsewise.nets.inputs import Layout
from elsewise.report.pixels import overlaid
from elsewise.report.planes import strongest_place, three_planes

MOST_PAIRS, MOST_SIDE = 1000, 112
MOST_VOLUME_PAIRS, MOST_VOLUME_SIDE = 60, 64


@dataclass
class Look:
    """Sums over the found answers that lead from one class to another."""

    images: int = 0
    kept: float = 0.0  # The share of a map's absolute change that is decisive.
    # Three planes: the inputs in grey, and where the whole maps and their decisive parts lie.
    planes: Tensor | float = 0.0


class Looks:
    """Holds three thumbnails for each pair, and never the answers."""

    def __init__(self, maps: CounterfactualMaps) -> None:
        self.maps, self.size = maps, maps.fitted.anatomy.shape[1:]
        self.statuses: Counter[Status] = Counter()
        self.confined = False
        self.is_volume = len(self.size) == 3
        self._affine: np.ndarray | None = None  # Of the first scan. The axes of all run the same way.
        self.pairs: dict[tuple[int, int], Look] = {}

    def add(self, parts: MapAnswer) -> None:
        """Take in what `decisive` returned."""
        assert parts.whole is not None
        if self._affine is None and parts.affines is not None:
            self._affine = parts.affines[0].numpy()
        self.confined |= parts.within is not None
        self.statuses.update(new for old, new in zip(parts.whole.status, parts.status) if old == Status.FOUND)
        for row in (row for row, status in enumerate(parts.status) if status == Status.FOUND):
            pair = int(parts.predicted_before[row]), int(parts.target[row])
            if pair not in self.pairs and len(self.pairs) >= (MOST_VOLUME_PAIRS if self.is_volume else MOST_PAIRS):
                continue
            image, whole, part = (
                Layout(tuple(parts.inputs.shape[1:])).to_standard(images[row : row + 1]).float()
                for images in (parts.inputs, parts.whole.maps, parts.maps)
            )
            # Each map weighs the same, so that a few large ones do not hide a small mark that all the others use.
            places = [change.abs().sum(1) / change.abs().sum() for change in (whole, part)]
            look = self.pairs.setdefault(pair, Look())
            look.images, look.kept = look.images + 1, look.kept + float(part.abs().sum() / whole.abs().sum())
            look.planes = look.planes + self._thumbnail(
                torch.cat([self.maps.fitted.values.to_unit(image).mean(1), *places])
            )

    def ranked(self) -> list[tuple[tuple[int, int], Look]]:
        """Return the pairs, those with most images first."""
        return sorted(self.pairs.items(), key=lambda item: (-item[1].images, item[0]))

    def summary(self) -> dict[str, Any]:
        names, found = self.maps.classes, sum(look.images for look in self.pairs.values())
        return {
            "searched": self.statuses.total(),
            "status": {status.value: count for status, count in self.statuses.items()},
            "confined": self.confined,
            "validity": validity_of(self.statuses.elements()),
            "kept": sum(look.kept for look in self.pairs.values()) / found if found else None,
            "pairs": [
                {"from": names[source], "to": names[target], "images": look.images, "kept": look.kept / look.images}
                | self._place(look)
                for (source, target), look in self.ranked()
            ],
        }

    def pictures(self, look: Look) -> list[np.ndarray]:
        """Return where the whole maps lie, and where their decisive parts do, over the mean input."""
        grey, *heats = torch.as_tensor(look.planes) / look.images
        if not self.is_volume:
            return [overlaid(grey, heat) for heat in heats]
        shrunk = np.diag([*np.divide(self.size, grey.shape), 1])
        affine, at = None if self._affine is None else self._affine @ shrunk, strongest_place(heats[1])
        return [three_planes(grey, affine, heat, at=at, stacked=True) for heat in heats]

    def _thumbnail(self, planes: Tensor) -> Tensor:
        shrink = max(1, max(self.size) / (MOST_VOLUME_SIDE if self.is_volume else MOST_SIDE))
        return resize(planes[None], [max(1, round(cells / shrink)) for cells in self.size])[0]

    def _place(self, look: Look) -> dict[str, Any]:
        """Return the busiest pixel, and the smallest share of the image that holds half of the decisive change."""
        assert isinstance(look.planes, Tensor)
        heat = look.planes[2]
        peak = np.unravel_index(int(heat.argmax()), heat.shape)
        running = heat.flatten().sort(descending=True).values.cumsum(0)
        return {
            "peak": [int((at + 0.5) * cells / shown) for at, cells, shown in zip(peak, self.size, heat.shape)],
            "half_in": (1 + int((running < running[-1] / 2).sum())) / heat.numel(),
        }
