"""Drawing batches. A batch depends on the seed and the step alone, so a resumed fit repeats exactly."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from elsewise.maps.gist import COMPONENTS
from elsewise.maps.lookalikes import Lookalikes
from elsewise.maps.pool import Pool
from elsewise.maps.recipes import Recipe
from elsewise.nets.context import Context
from elsewise.nets.devices import CPU
from elsewise.nets.team import ALONE, Team

# A class with this many images is drawn as often as any larger one, which evens out imbalance.
FULL_CLASS = 32


@dataclass(frozen=True)
class Batch:
    """Images in [0, 1], and rows of weights over the pool's classes."""

    images: Tensor
    context: Context
    own: Tensor
    target: Tensor
    changes: Tensor  # 1 where the target is not just the image's own class.
    real: Tensor  # What the critic compares with: images of the targets' classes.
    real_classes: Tensor
    noise: Tensor  # For the gists of the counterfactuals and of `real`.
    analogy: Tensor | None  # A lookalike in the target class, less one in the image's own.
    share: float = 1.0  # Of the whole batch, where a team splits it.


def batch_size(shape: tuple[int, ...], device: torch.device) -> int:
    """Return a batch that is smaller the larger the images are."""
    pixels = math.prod(shape[1:])
    size = min(64, max(4 if pixels < 2**19 else 2, round(64 * (784 / pixels) ** 0.9)))
    return size * (1 if device.type == "cpu" else 4 if pixels < 2**19 else 2)


class Sampler:
    """Draws images, and a target for each. All processes of a team draw the same, and each reads its part."""

    def __init__(
        self, pool: Pool, recipe: Recipe, lookalikes: Lookalikes, seed: int, device: torch.device, team: Team = ALONE
    ) -> None:
        self.pool, self.recipe, self.seed, self.device = pool, recipe, seed, device
        self.size = max(team.size, recipe.batch or batch_size(pool.images.layout.shape, device))
        self.part = team.part(self.size)
        self.lookalikes = lookalikes if recipe.weights.analogy else None
        self.counts = pool.counts
        self.rows, self.starts = np.concatenate(pool.members), np.cumsum(self.counts) - self.counts
        self.as_paper = recipe.own_share is None
        self.source_odds = self.counts if self.as_paper else np.minimum(self.counts, FULL_CLASS)
        self.is_target = np.isin(np.arange(len(self.counts)), pool.targets)
        self.target_odds = self.is_target * (1 if self.as_paper else self.source_odds)
        if len(pool.targets) == 1 and recipe.own_share is not None:
            # Images of the only target have nowhere to go, so they get no more than the share that stays.
            others = self.source_odds * ~self.is_target
            self.source_odds = np.where(
                self.is_target, recipe.own_share, (1 - recipe.own_share) * others / others.sum()
            )

    def batch(self, step: int, done: float = 0.0, whole: bool = False) -> Batch:
        part = slice(0, self.size) if whole else self.part
        random = np.random.default_rng([self.seed, step])
        own = self._draw(random, self.source_odds)
        if self.recipe.own_share is None:
            target = self._draw(random, self.target_odds)
        else:
            stays = (random.random(self.size) < self.recipe.own_share) & self.is_target[own]
            target = np.where(stays, own, self.other_targets(random, own))
        # The second class of a mixture is often the image's own, as it is when one slides away from it.
        mixed = (random.random(self.size) < self.recipe.mixture_share) & (target != own)
        second = np.where(random.random(self.size) < 0.7, own, self._draw(random, self.target_odds))
        share = mixed * random.random(self.size)
        weights = self._one_hot(target) * (1 - share[:, None]) + self._one_hot(second) * share[:, None]
        rows = self._members(random, own)
        images = self.pool.read(rows[part], CPU)
        real_classes = own if self.as_paper else np.where(random.random(self.size) < share, second, target)
        analogy = None
        if self.lookalikes and done < self.recipe.analogy_until:
            # Blanks stand in for the other processes' images, since the search draws numbers for all of them.
            padded = F.pad(images, (0, 0) * (images.ndim - 1) + (part.start, self.size - part.stop))
            pairs = self.lookalikes.find(padded, rows, np.stack([real_classes, own]), random)[:, part]
            like_target, like_own = self.pool.read(pairs.ravel(), self.device).chunk(2)
            analogy = like_target - like_own
        images = images.to(self.device, non_blocking=True)
        return Batch(
            images,
            self.pool.context[rows[part]],
            self._tensor(self._one_hot(own[part])),
            self._tensor(weights[part]),
            self._tensor((target != own)[part] | self.as_paper),
            images if self.as_paper else self.pool.read(self._members(random, real_classes)[part], self.device),
            self._tensor(self._one_hot(real_classes[part])),
            self._tensor(random.standard_normal((2, self.size, COMPONENTS), np.float32)[:, part]),
            analogy,
            len(images) / self.size,
        )

    def other_targets(self, random: np.random.Generator, own: np.ndarray) -> np.ndarray:
        """Draw a target for each class in `own`: another class, where there is another."""
        odds = self.target_odds * (1 + 1e-9 - self._one_hot(own))
        return (odds / random.exponential(size=odds.shape)).argmax(1)

    def _draw(self, random: np.random.Generator, odds: np.ndarray) -> np.ndarray:
        return random.choice(len(odds), self.size, p=odds / odds.sum())

    def _members(self, random: np.random.Generator, classes: np.ndarray) -> np.ndarray:
        return self.rows[self.starts[classes] + random.integers(self.counts[classes])]

    def _one_hot(self, classes: np.ndarray) -> np.ndarray:
        return classes[:, None] == np.arange(len(self.counts))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.float32)).to(self.device, non_blocking=True)
