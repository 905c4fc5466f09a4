"""The answer to "which regions of that image would flip this one?"."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

from torch import Tensor

from elsewise.core.status import Status, validity_of
from elsewise.nets.inputs import Layout
from elsewise.nets.rows import chosen_rows
from elsewise.swaps.boxes import Box, box_of
from elsewise.swaps.recurring import Recurrence, recurring


@dataclass(frozen=True)
class Edit:
    """The image's `cell` takes the features of `source` in a distractor. Both are places in the grid."""

    cell: tuple[int, ...]
    source: tuple[int, ...]
    distractor: int  # Its place in `distractors`; or, where each image has several of its own, among those.
    # Of the target, after this edit and those before it. Its last digits depend on the batch, as the network's do.
    probability: float = field(compare=False)


@dataclass(frozen=True, eq=False)
class Distractor:
    name: str
    image: Tensor  # With channels first.


@dataclass(frozen=True)
class Setup:
    """What holds for all the rows of an answer."""

    classes: tuple[str, ...]
    outputs: str
    layer: str
    grid: tuple[int, ...]
    head: str
    search: str
    match: str | None
    bypassed: bool
    aligned: bool


@dataclass(frozen=True, eq=False, repr=False)
class SwapAnswer:
    """One row for each image, on the CPU. A row that was not flipped has no edits."""

    inputs: Tensor
    composites: Tensor  # The inputs, with the distractors' pixels pasted over the edited cells.
    names: list[str]
    status: list[Status]
    notes: list[str | None]
    edits: list[list[Edit]]
    distractors: list[dict[int, Distractor]]  # Those that the edits use.
    predicted: Tensor  # This and the target are −1 where a bad image left them unknown.
    target: Tensor
    probability_before: Tensor  # Of the target, as are the next two.
    probability_after: Tensor
    picture_probability: Tensor
    picture_flips: Tensor  # The network calls the composite the target too.
    looks: list[Tensor]  # (edits, 2, channels): the direction of the features that left, and of those that came.
    setup: Setup
    affines: Tensor | None = None
    files: list[str] | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.setup.classes

    @property
    def grid(self) -> tuple[int, ...]:
        return self.setup.grid

    @property
    def validity(self) -> float | None:
        return validity_of(self.status)

    def box(self, cell: tuple[int, ...]) -> Box:
        """Return the pixels of a cell or a source: along each axis, the first and the one past the last."""
        return box_of(cell, self.grid, Layout(tuple(self.inputs.shape[1:])).shape[1:])

    def recurring(self) -> list[Recurrence]:
        """Return the swaps that look alike in several images of one class, the commonest first."""
        return recurring(self.looks, list(zip(self.predicted.tolist(), self.target.tolist())))

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, which: Any) -> Self:
        """Return some rows as an answer of their own."""
        return chosen_rows(self, which)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in Counter(self.status).items())
        return f"<SwapAnswer: {counts}; {sum(map(len, self.edits))} edits>"

    def _repr_png_(self) -> bytes:
        from elsewise.report.swap_figures import sheet

        return sheet(self)
