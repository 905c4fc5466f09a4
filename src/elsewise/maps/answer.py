"""The answer to "what would these images look like as that class?"."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from elsewise.core.status import Status, validity_of
from elsewise.nets.context import Context

if TYPE_CHECKING:
    from elsewise.maps.explainer import CounterfactualMaps


@dataclass(frozen=True, eq=False, repr=False)
class MapAnswer:
    """One row for each question, on the CPU. `inputs + maps` is `counterfactuals`.

    A row that is `not_found` holds the generator's attempt, which the classifier did not accept.
    """

    inputs: Tensor
    counterfactuals: Tensor
    maps: Tensor
    status: list[Status]
    source: Tensor  # The row of the images that each question was about.
    names: list[str]
    target: Tensor  # Of a mixture, its largest class.
    mixture: Tensor
    predicted_before: Tensor
    predicted_after: Tensor
    probabilities_before: Tensor
    probabilities_after: Tensor
    # For a multi-label network, the change in each label's probability; the explained label's is left at zero.
    drift: Tensor | None
    context: Context
    explainer: "CounterfactualMaps"

    @property
    def classes(self) -> tuple[str, ...]:
        return self.explainer.classes

    @property
    def validity(self) -> float | None:
        """The share of the inputs that needed a change for which one was found."""
        return validity_of(self.status)

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, which: Any) -> Self:
        """Return some rows as an answer of their own."""
        rows = np.atleast_1d(np.arange(len(self))[np.asarray(which) if isinstance(which, Tensor) else which])
        parts: dict[str, Any] = {}
        for field in fields(self):
            if isinstance(value := getattr(self, field.name), Tensor | Context):
                parts[field.name] = value[rows]
            elif isinstance(value, list):
                parts[field.name] = [value[row] for row in rows]
        return replace(self, **parts)

    def __repr__(self) -> str:
        counts = ", ".join(f"{self.status.count(status)} {status}" for status in Status if status in self.status)
        return f"<MapAnswer: {counts}>"

    def _repr_png_(self) -> bytes:
        from elsewise.report.figures import answer_picture

        return answer_picture(self)


def joined(answers: Sequence[MapAnswer]) -> MapAnswer:
    """Return the rows of several answers as one."""
    if len(answers) == 1:
        return answers[0]
    parts: dict[str, Any] = {"context": Context.joined([answer.context for answer in answers])}
    for field in fields(MapAnswer):
        values = [getattr(answer, field.name) for answer in answers]
        if isinstance(values[0], Tensor):
            parts[field.name] = torch.cat(values)
        elif isinstance(values[0], list):
            parts[field.name] = [item for value in values for item in value]
    return replace(answers[0], **parts)
