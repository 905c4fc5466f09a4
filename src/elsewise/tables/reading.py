"""Reading a model's structure."""

from dataclasses import dataclass

import pandas as pd

from elsewise.tables.estimators import Estimator
from elsewise.tables.kinds import Opaque
from elsewise.tables.links import Link
from elsewise.tables.structure import Structure


@dataclass(frozen=True, eq=False)
class Reading:
    structure: Structure | None
    link: Link | None
    why: str


def read(estimator: Estimator, data: pd.DataFrame) -> Reading:
    raise Opaque(f"We cannot see inside {estimator.description}.")
