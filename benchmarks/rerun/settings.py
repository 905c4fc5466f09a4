"""How large a rerun is, and where it keeps what it has done."""

from dataclasses import dataclass
from pathlib import Path

from common import CACHE


@dataclass(frozen=True)
class Scale:
    """The amount of data, and the steps that train the classifiers."""

    name: str
    train_scenes: int
    test_scenes: int  # Each is tested in all four hues.
    fit_digits: int  # A short fit sees no more, and would spend its time classifying the rest.
    test_digits: int
    classifier_steps: int


SMOKE = Scale("smoke", 400, 8, 1000, 200, 60)
BUDGET = Scale("budget", 12_000, 256, 8000, 1000, 1000)
FULL = Scale("full", 38_400, 4800, 60_000, 4000, 20_000)


@dataclass(frozen=True)
class Settings:
    data: Path
    shapes_file: Path | None
    scale: Scale
    minutes: float
    ablation_minutes: float
    seeds: tuple[int, ...]
    ablation_seeds: tuple[int, ...]

    @property
    def full(self):
        return self.scale is FULL

    @property
    def scenes(self):
        return "published" if self.shapes_file else "rendered"

    @property
    def folder(self):
        return CACHE / f"paper-{self.scenes}-{self.scale.name}"
