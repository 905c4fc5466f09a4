"""What a model says of its columns before it is run, so that a file can be read as the model needs it."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from elsewise.tables.boosters import as_estimator, feature_names, is_boosted, library_of
from elsewise.tables.lineage import Lineage
from elsewise.tables.parts import parts_of


def input_names(model: Any, header: Sequence[Any] = ()) -> list[str]:
    """Return the names of the columns that the model was fitted on, if it kept them.

    LightGBM writes a space as an underscore, so there the spelling in `header` wins.
    """
    with suppress(Exception):  # `TableModel` says what is wrong with a model.
        parts = parts_of(as_estimator(model))
        first = (*parts.steps, parts.head)[0]
        names = feature_names(first) if is_boosted(first) else first.feature_names_in_
        spaced = [str(name).strip() for name in header] if library_of(first) == "lightgbm" else []
        spelled = {name.replace(" ", "_"): name for name in spaced}
        return [spelled.get(name, name) for name in map(str, [] if names is None else names)]
    return []


def known_categories(model: Any, data: pd.DataFrame) -> dict[Hashable, tuple[Any, ...] | None]:
    """Return what `TableModel.categorical` will hold. `data` need not yet spell its categories as the model does."""
    lineage = Lineage(data)
    with suppress(Exception):
        lineage.follow(parts_of(as_estimator(model)), list(input_names(model, list(data.columns)) or data.columns))
    return {name: levels for name, levels in lineage.categorical.items() if name in data}
