"""What the user asked a fit for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from elsewise.maps.budget import Budget
from elsewise.maps.recipes import Recipe
from elsewise.nets.team import ALONE, Team


@dataclass(frozen=True)
class Order:
    recipe: Recipe
    budget: Budget
    seed: int
    targets: Sequence[int | str] | None
    checkpoint: Path | None
    team: Team = ALONE
