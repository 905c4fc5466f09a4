"""The answer to "which inputs mattered?"."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from elsewise.attribution.curves import Curves
from elsewise.nets.context import Context
from elsewise.nets.rows import chosen_rows

if TYPE_CHECKING:
    from elsewise.attribution.explainer import Attribution
    from elsewise.attribution.scoring import Scorer

CURVE_STEPS = 20
# A gap is doubted past this share of the change, unless it is as small as rounding among the map's own entries.
MOST_GAP, ROUNDING = 0.05, 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class AttributionAnswer:
    """One row for each image, on the CPU."""

    inputs: Tensor
    maps: Tensor
    baselines: Tensor
    names: list[str]
    target: Tensor
    predicted: Tensor
    probability: Tensor  # Of the target.
    score: Tensor
    change: Tensor | None  # What the map should sum to, if the method promises a sum.
    settings: dict[str, Any]
    context: Context
    explainer: "Attribution"
    scorer: "Scorer"
    affines: Tensor | None = None  # Of scans: (N, 4, 4), from voxel numbers to mm in RAS+.
    files: list[str] | None = None  # What each input was read from.

    @property
    def method(self) -> str:
        return self.explainer.method

    @property
    def classes(self) -> tuple[str, ...]:
        return self.scorer.network.anatomy.names

    @property
    def gap(self) -> Tensor | None:
        """Each map's sum less `change`, if the method promises a sum."""
        return None if self.change is None else self.maps.flatten(1).sum(1) - self.change

    @property
    def doubts(self) -> list[str | None]:
        """For each map, any reason not to trust it."""
        sizes = self.maps.flatten(1).abs().sum(1)
        reasons = {"holds NaN or infinite values": ~sizes.isfinite(), "is zero everywhere": sizes == 0}
        # LRP's gap is no error: it is the part of the score that the biases give.
        if self.change is not None and (gap := self.gap) is not None and self.method != "lrp":
            allowed = torch.maximum(MOST_GAP * self.change.abs(), ROUNDING * sizes)
            cure = "; give more steps or another baseline" if self.method == "integrated_gradients" else ""
            reasons[f"misses the change in score by more than {MOST_GAP:.0%}{cure}"] = gap.abs() > allowed
        rows = zip(*(holds.tolist() for holds in reasons.values()))
        return [next((reason for reason, holds in zip(reasons, row) if holds), None) for row in rows]

    def curves(self, steps: int = CURVE_STEPS, *, at_random: bool = False) -> Curves:
        """Run the network for the deletion and insertion curves; `at_random`, for those of a map that knows nothing."""
        return self.explainer.curves(self, steps, at_random)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, which: Any) -> Self:
        """Return some rows as an answer of their own."""
        return chosen_rows(self, which)

    def __repr__(self) -> str:
        gap = f", largest gap {self.gap.abs().max():.2g}" if self.gap is not None and len(self) else ""
        return f"<AttributionAnswer: {len(self)} by {self.method}{gap}>"

    def _repr_png_(self) -> bytes:
        from elsewise.report.attribution_figures import sheet

        return sheet([self])
