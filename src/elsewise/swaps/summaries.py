"""What a head first makes of the grid, and how one edit changes that, without building the edited grid."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from elsewise.nets.cutting import cells_of
from elsewise.nets.replay import Values
from elsewise.nets.split import Pass, Split
from elsewise.nets.tape import Slot

MOST_TABULATED = 2**24
# Takes the numbers of some cells and sources to the summary after each edit, shaped (images, cells, sources, ...).
After = Callable[[Tensor, Tensor], Tensor]
# Takes the head's values and the features of some images, as earlier edits have left them, and those images' numbers.
AtState = Callable[[Values, Tensor, Tensor], After]


@dataclass(frozen=True, eq=False)
class Summary(ABC):
    slot: Slot

    @abstractmethod
    def facing(self, split: Split, own: Pass, sources: Tensor) -> AtState:
        """Do the work that all the steps of one search share. `sources` are each image's distractors' cells."""


@dataclass(frozen=True, eq=False)
class Affine(Summary):
    """Average pooling or flattening, with any linear layers after it. An edit adds a difference of projections."""

    weights: Tensor

    def facing(self, split: Split, own: Pass, sources: Tensor) -> AtState:
        weights, (cells, _, size), (count, each, _) = self.weights, self.weights.shape, sources.shape
        leaving = (own.features.transpose(0, 1) @ weights.squeeze(0)).transpose(0, 1)
        fits = cells == 1 or cells * count * each * size <= MOST_TABULATED
        table = sources.flatten(0, 1) @ weights if fits else None

        def at(values: Values, _features: Tensor, images: Tensor) -> After:
            kept = (values[self.slot].reshape(len(images), 1, size) - leaving[images])[:, :, None]

            def after(rows: Tensor, columns: Tensor) -> Tensor:
                numbers = images[:, None, None] * each + columns
                if table is None:
                    return kept[:, rows] + torch.cat([sources.flatten(0, 1)[numbers] @ weights[row] for row in rows], 1)
                if cells == 1:
                    return kept[:, rows] + table[0, numbers]
                numbers = numbers + rows[:, None] * (count * each)
                coming = table.flatten(0, 1).index_select(0, numbers.flatten())
                return coming.unflatten(0, numbers.shape).add_(kept.index_select(1, rows))

            return after

        return at


@dataclass(frozen=True, eq=False)
class Maximum(Summary):
    """Global max pooling. An edit gives the greater of the new cell and of the best of the others."""

    def facing(self, split: Split, own: Pass, sources: Tensor) -> AtState:
        def at(values: Values, features: Tensor, images: Tensor) -> After:
            best, second = features.topk(2, 1).values.split(1, 1)
            others, copies = torch.where(features == best, second, best), values[self.slot].numel() // best.numel()

            def after(rows: Tensor, columns: Tensor) -> Tensor:
                pooled = torch.maximum(others[:, rows, None], sources[images[:, None, None], columns])
                return pooled[:, :, :, None].expand(-1, -1, -1, copies, -1)

            return after

        return at


@dataclass(frozen=True, eq=False)
class Spread(Summary):
    """The variance over the cells, or its root. An edit adds one term to the squared distances of the others."""

    divisor: float
    root: bool

    def facing(self, split: Split, own: Pass, sources: Tensor) -> AtState:
        def at(_values: Values, features: Tensor, images: Tensor) -> After:
            cells, count = features.double(), split.cells  # Taking one cell out of a sum loses digits.
            means = (cells.sum(1, keepdim=True) - cells) / (count - 1)
            spread = cells.var(1, correction=0, keepdim=True)
            squares = (count * spread - (cells - means) ** 2 * (count - 1) / count).clamp(min=0)
            means, kept = means.to(features), (squares / self.divisor).to(features)

            def after(rows: Tensor, columns: Tensor) -> Tensor:
                added = (sources[images[:, None, None], columns] - means[:, rows, None]).square_()
                variance = torch.add(kept[:, rows, None], added, alpha=(count - 1) / count / self.divisor)
                return variance.sqrt_() if self.root else variance

            return after

        return at


@dataclass(frozen=True, eq=False)
class Whole(Summary):
    """The edited grid itself, for a head that allows no shortcut."""

    def facing(self, split: Split, own: Pass, sources: Tensor) -> AtState:
        def at(values: Values, _features: Tensor, images: Tensor) -> After:
            def after(rows: Tensor, columns: Tensor) -> Tensor:
                wholes = values[self.slot].unflatten(0, (len(images), 1, 1, -1))
                grids = wholes.expand(-1, len(rows), len(columns), *wholes.shape[3:])
                grids = grids.clone(memory_format=torch.contiguous_format)
                cells = cells_of(split.tap, grids.flatten(0, 2)).unflatten(0, grids.shape[:3])
                coming = sources[images[:, None], columns][:, :, None]
                for place, row in enumerate(rows.tolist()):
                    cells[:, place, :, :, row] = coming
                return grids

            return after

        return at
