"""The answer to "what would these images look like as that class?"."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from torch import Tensor

from elsewise.core.status import Status, validity_of
from elsewise.nets.context import Context
from elsewise.nets.inputs import ArrayImages, Images
from elsewise.nets.rows import chosen_rows

if TYPE_CHECKING:
    from elsewise.maps.explainer import CounterfactualMaps


@dataclass(frozen=True, eq=False, repr=False)
class MapAnswer:
    """One row for each question, on the CPU. `inputs + maps` is `counterfactuals`.

    A row that is `not_found` holds the generator's attempt, which the classifier did not accept. One that is
    `fragile` holds an attempt that flips the classifier only as noise does.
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
    within: Tensor | None  # The mask that confined each change, with channels first.
    explainer: "CounterfactualMaps"
    whole: "MapAnswer | None" = None  # Of decisive parts, the answer that they were taken from.
    affines: Tensor | None = None  # Of scans: (N, 4, 4), from voxel numbers to mm in RAS+.
    files: list[str] | None = None  # What each input was read from.
    subjects: list[str] | None = None  # Whose each input is, if a manifest or the paths say.
    frames: Tensor | None = None  # From `interpolate`: each row's place along its path.

    @property
    def classes(self) -> tuple[str, ...]:
        return self.explainer.classes

    @property
    def validity(self) -> float | None:
        """The share of the inputs that needed a change for which one was found."""
        return validity_of(self.status)

    @property
    def images(self) -> Images:
        """The inputs with their names and affines, to ask about again."""
        images = ArrayImages(self.inputs, self.names, self.affines)
        images.paths, images.subjects = self.files, self.subjects
        return images

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, which: Any) -> Self:
        """Return some rows as an answer of their own."""
        return chosen_rows(self, which)

    def __repr__(self) -> str:
        counts = ", ".join(f"{self.status.count(status)} {status}" for status in Status if status in self.status)
        return f"<MapAnswer: {counts}>"

    def _repr_png_(self) -> bytes:
        from elsewise.report.figures import answer_picture

        return answer_picture(self)
