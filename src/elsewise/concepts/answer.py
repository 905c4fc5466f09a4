"""The answer to "does the model rely on this concept?"."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from torch import Tensor

from elsewise.concepts.fitted import Fitted
from elsewise.concepts.thumbnails import Row

COLUMNS = (
    "concept", "layer", "score", "p_value", "significant", "effect", "target", "class_name", "p_corrected",
    "score_low", "score_high", "effect_low", "effect_high", "random_low", "random_high", "random_effect",
    "accuracy", "inputs", "against",
)  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class ConceptAnswer:
    """`table` has a row for each concept, class and layer. The tensors have one for each input and class asked."""

    table: pd.DataFrame
    sensitivities: Tensor  # (rows, concepts, layers): the logit's slope along the unit concept vector.
    likeness: Tensor  # The same shape: 0 at the counter-examples' mean, and 1 at the examples'.
    names: list[str]
    target: Tensor
    predicted: Tensor
    count: int  # Of the inputs.
    alpha: float
    notes: list[str]
    fitted: Fitted
    extremes: dict[tuple[str, str], tuple[Row, Row]]  # By concept and layer: the inputs most and least like it.
    files: list[str] | None

    @property
    def concepts(self) -> list[str]:
        return self.fitted.concept_names

    @property
    def layers(self) -> list[str]:
        return self.fitted.layer_names

    @property
    def by_input(self) -> pd.DataFrame:
        """The tensors as a table, with a row for each input, class, concept and layer."""
        return self.some_inputs(slice(None))

    def some_inputs(self, rows: slice) -> pd.DataFrame:
        """Return the part of `by_input` for some of the inputs."""
        row, concept, layer = np.indices(self.sensitivities[rows].shape).reshape(3, -1)
        return pd.DataFrame(
            {
                "input": np.array(self.names[rows], object)[row],
                "target": self.target[rows].numpy()[row],
                "predicted": self.predicted[rows].numpy()[row],
                "concept": np.array(self.concepts, object)[concept],
                "layer": np.array(self.layers, object)[layer],
                "sensitivity": self.sensitivities[rows].flatten().numpy(),
                "likeness": self.likeness[rows].flatten().numpy(),
            }
        )

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return repr(self._brief)

    def _repr_html_(self) -> str:
        return self._brief.to_html(index=False, float_format="{:.3g}".format, max_rows=60)

    @property
    def _brief(self) -> pd.DataFrame:
        return self.table[["concept", "class_name", "layer", "score", "effect", "p_value", "significant", "accuracy"]]
