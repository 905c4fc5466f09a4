"""Scoring a generator on held-out images, by validity, realism and size. It needs no labels and no judge."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from elsewise.maps.batches import Sampler
from elsewise.maps.editing import Editor
from elsewise.maps.gist import COMPONENTS
from elsewise.maps.measures import Measures
from elsewise.maps.pool import Pool
from elsewise.maps.resampling import resize
from elsewise.metrics.distances import energy_distance
from elsewise.metrics.fragility import FIRM

MOST_REAL_IMAGES = 1024


@dataclass(frozen=True)
class Marks:
    """How a generator did on the held-out images."""

    step: int
    images: int
    validity: float
    # The distance from the counterfactuals to real images of their targets, as a share of the inputs'
    # distance. Real targets score near 0; noise, which leaves an image looking as it did, scores 1 or more.
    unrealism: float
    size: float  # The mean absolute change, in units of the gap between the classes.

    @property
    def penalty(self) -> float:
        # Unrealism is bounded, so that leaving the images alone never beats a valid map that is a little rough.
        return 3 * (1 - self.validity) + 2 * self.unrealism / (1 + self.unrealism) + 0.3 * self.size

    def displaces(self, earlier: "Marks | None") -> bool:
        """Longer training wins unless it is worse by more than chance explains."""
        return earlier is None or self.penalty <= earlier.penalty + 2 / math.sqrt(self.images)


class Examiner:
    """Sets every generator the same held-out images and targets."""

    def __init__(self, pool: Pool, measures: Measures, sampler: Sampler, device: torch.device) -> None:
        self.pool, self.measures, self.device = pool, measures, device
        self.targets = sampler.other_targets(np.random.default_rng(0), pool.held_out_classes)
        places = np.unique(self.targets).tolist()
        each = max(8, min(MOST_REAL_IMAGES, 2**26 // math.prod(pool.images.layout.shape)) // len(places))
        self.real = {place: self._looks_of(pool.members[place][-each:]) for place in places}
        inputs = self._looks_of(pool.held_out)
        # The gist and the texture weigh the same, however many numbers each has.
        textures = torch.cat([*self.real.values(), inputs])[:, COMPONENTS:]
        # Where all images have one texture, a slight change of it should still count as slight.
        unit = textures.std(0, correction=0) + 0.2 * textures.mean(0) + 0.05 * textures.mean() + 1e-6
        self.scale = torch.cat([torch.full((COMPONENTS,), COMPONENTS**-0.5), len(unit) ** -0.5 / unit])
        self.unedited = self._distance(inputs)

    def mark(self, editor: Editor, step: int) -> Marks:
        pool, classes = self.pool, torch.eye(len(self.pool.known), device=self.device)
        valid, size, looks = 0, 0.0, []
        for start in range(0, len(pool.held_out), editor.network.batch_size):
            part = slice(start, start + editor.network.batch_size)
            images, context = pool.read(pool.held_out[part], self.device), pool.context[pool.held_out[part]]
            target, own = classes[self.targets[part]], classes[pool.held_out_classes[part]]
            edited = editor.edit(images, editor.tapped(images, context)[1], target, own).clamp(0, 1).nan_to_num()
            wanted = F.one_hot(editor.known[self.targets[part]], editor.network.reading.classes).bool()
            valid += int((editor.check.graded(pool.values.from_unit(edited), context, wanted)[1] == FIRM).sum())
            size += float((edited - images).abs().flatten(1).mean(1).sum()) / self.measures.gap
            looks.append(self._looks(edited))
        count = len(pool.held_out)
        return Marks(step, count, valid / count, self._distance(torch.cat(looks)) / self.unedited, size / count)

    def _distance(self, looks: Tensor) -> float:
        """Return the mean over the images of their target class's distance from its real images."""
        total = 0.0
        for place, real in self.real.items():
            edited = looks[self.targets == place]
            total += len(edited) * energy_distance(edited * self.scale, real * self.scale)
        # About what chance gives. With it, a ratio of two distances too small to measure is near one.
        return max(0.0, total / len(looks)) + 0.25 / math.sqrt(len(looks))

    def _looks_of(self, rows: np.ndarray) -> Tensor:
        return torch.cat([self._looks(part) for part in self.pool.read_in_parts(rows, self.device)])

    def _looks(self, images: Tensor) -> Tensor:
        """Return the gist, and what it misses: roughness at three scales, and the spread of values."""
        texture, level = [], images
        for _ in range(3):
            steps = [
                level.diff(dim=axis).abs().flatten(1).mean(1) for axis in range(2, level.ndim) if level.shape[axis] > 1
            ]
            texture.append(torch.stack(steps).mean(0))
            level = resize(level, [max(2, cells // 2) for cells in level.shape[2:]])
        values = images.flatten(1)
        texture += [F.relu(0.25 - (values - centre).abs()).mean(1) for centre in (0, 0.25, 0.5, 0.75, 1)]
        return torch.cat([self.measures.gist(images), torch.stack(texture, 1)], 1).cpu()
