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
# Takes the numbers of some cells and of some sources to the summary after each edit, shaped (cells, sources, ...).
After = Callable[[Tensor, Tensor], Tensor]
# Takes the head's values and the features, as earlier edits have left them.
AtState = Callable[[Values, Tensor], After]


@dataclass(frozen=True, eq=False)
class Summary(ABC):
    slot: Slot

    @abstractmethod
    def facing(self, split: Split, own: Pass, sources: Tensor) -> AtState:
        """Do the work that all the steps of one search share. `sources` are the distractors' cells."""


@dataclass(frozen=True, eq=False)
class Affine(Summary):
    """Average pooling or flattening, with any linear layers after it. An edit adds a difference of projections."""

    weights: Tensor

    def facing(self, split: Split, own: Pass, sources: Tensor) -> AtState:
        weights, (cells, _, size) = self.weights, self.weights.shape
        leaving = own.features[:, None] @ weights
        table = sources @ weights if cells == 1 or cells * len(sources) * size <= MOST_TABULATED else None

        def coming(rows: Tensor, columns: Tensor) -> Tensor:
            if table is None:
                return torch.stack([sources[columns] @ weights[row] for row in rows])
            return table[:, columns] if cells == 1 else table[rows[:, None], columns]

        return lambda values, _: (
            lambda rows, columns: values[self.slot].flatten() - leaving[rows] + coming(rows, columns)
        )


@dataclass(frozen=True, eq=False)
class Maximum(Summary):
    """Global max pooling. An edit gives the greater of the new cell and of the best of the others."""

    def facing(self, split: Split, own: Pass, sources: Tensor) -> AtState:
        def at(values: Values, features: Tensor) -> After:
            best, second = features.topk(2, 0).values
            others, copies = torch.where(features == best, second, best), values[self.slot].numel() // len(best)

            def after(rows: Tensor, columns: Tensor) -> Tensor:
                pooled = torch.maximum(others[rows, None], sources[columns])
                return pooled[:, :, None].expand(-1, -1, copies, -1)

            return after

        return at


@dataclass(frozen=True, eq=False)
class Spread(Summary):
    """The variance over the cells, or its root. An edit adds one term to the squared distances of the others."""

    divisor: float
    root: bool

    def facing(self, split: Split, own: Pass, sources: Tensor) -> AtState:
        def at(_values: Values, features: Tensor) -> After:
            cells, count = features.double(), len(features)  # Taking one cell out of a sum loses digits.
            means = (cells.sum(0) - cells) / (count - 1)
            squares = (count * cells.var(0, correction=0) - (cells - means) ** 2 * (count - 1) / count).clamp(min=0)
            means, kept = means.to(features), (squares / self.divisor).to(features)

            def after(rows: Tensor, columns: Tensor) -> Tensor:
                added = (sources[columns] - means[rows, None]).square_()
                variance = torch.add(kept[rows, None], added, alpha=(count - 1) / count / self.divisor)
                return variance.sqrt_() if self.root else variance

            return after

        return at


@dataclass(frozen=True, eq=False)
class Whole(Summary):
    """The edited grid itself, for a head that allows no shortcut."""

    def facing(self, split: Split, own: Pass, sources: Tensor) -> AtState:
        def at(values: Values, features: Tensor) -> After:
            def after(rows: Tensor, columns: Tensor) -> Tensor:
                whole = values[self.slot]
                grids = whole.expand(len(rows), len(columns), *whole.shape).clone(memory_format=torch.contiguous_format)
                for row, copies in zip(rows.tolist(), grids):
                    cells_of(split.tap, copies)[:, :, row] = sources[columns, None]
                return grids

            return after

        return at
