"""The choices that shape a prepared scan. A scan is prepared again when any of them changes."""

from dataclasses import dataclass

from elsewise.core.errors import InputError

EXTRACTORS = ("auto", "builtin", "hd-bet")
# Any finer, and a scan is past the size that a classifier may take here.
SPACINGS = (0.8, 12.0)


@dataclass(frozen=True)
class Settings:
    spacing: float = 2.0  # Of the prepared voxels, in mm.
    extractor: str = "auto"  # HD-BET if it is installed.
    stripped: bool = False  # Take every scan to be a brain alone. Otherwise each is looked at.
    registered: bool = False  # Take every scan's millimetres to be MNI152's.
    clip: float = 10.0  # The percentage of the brain's voxels that is clipped at either end.
    keep_bias: bool = False

    def __post_init__(self) -> None:
        if not SPACINGS[0] <= self.spacing <= SPACINGS[1]:
            raise InputError(f"The spacing is {self.spacing:g} mm. Give one from {SPACINGS[0]:g} to {SPACINGS[1]:g}.")
        if self.extractor not in EXTRACTORS:
            raise InputError(f"There is no extractor called {self.extractor!r}. Choose from {', '.join(EXTRACTORS)}.")
        if not 0 <= self.clip <= 25:
            raise InputError(f"The clip is {self.clip:g}. Give a percentage from 0 to 25.")
