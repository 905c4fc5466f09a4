"""The table that a model was fitted on, read with the model's help."""

import warnings
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from elsewise.core.errors import InputError, listing
from elsewise.core.spelling import spelling_key
from elsewise.files.frames import Faults, Typist, all_cells, refuse
from elsewise.files.sheets import open_sheet
from elsewise.tables.expectations import input_names, known_categories
from elsewise.tables.feeding import hushed
from elsewise.tables.model import TableModel


@dataclass(frozen=True, eq=False)
class ModelData:
    """`faults` holds the cells that could not be read, all in columns that the model does not use."""

    frame: pd.DataFrame
    model: TableModel
    inputs: list[Hashable]  # The columns of `frame` to hand to the model.
    faults: Faults


def read_model_data(
    source: str | Path, model: Any, classes: Sequence[Any] | None = None, only: Collection[Hashable] | None = None
) -> ModelData:
    """Read the data in the model's spelling. A model that names no columns may be given just those in `only`."""
    sheet = open_sheet(source, input_names(model))
    if (names := input_names(model, sheet.header)) != input_names(model):
        sheet = open_sheet(source, names)
    cells = all_cells(sheet)
    frame, faults = Typist(sheet).typed(cells)
    if levels := known_categories(model, frame):
        coded, wrong = Typist(sheet, levels=levels).typed(cells[list(levels)])
        frame[list(levels)] = coded
        faults = {name: found for name, found in faults.items() if name not in levels} | wrong
    # Numbers among which a word often recurs may be categories. The model knows whether it can take the word.
    texts = [name for name in frame if name not in levels and pd.api.types.infer_dtype(frame[name]) == "string"]
    suspects = [name for name in texts if frame[name].head(100).str.contains(r"^\W*\d").mean() > 0.5]
    words = Typist(sheet, numeric=suspects).typed(cells[suspects])[1]
    words = {name: found for name, found in words.items() if 2 * len(found) < len(frame)}
    try:
        data = ModelData(frame, TableModel(model, frame, classes), list(frame.columns), faults)
    except InputError:
        refuse(faults | words, names)
        if names or (narrow := _narrowed(frame, model, classes, only or ())) is None:
            raise
        data = replace(narrow, faults=faults)
    refuse(faults, data.model.used)
    refuse(words, [name for name, found in words.items() if not _takes(data, name, min(found))])
    return data


def _narrowed(
    frame: pd.DataFrame, model: Any, classes: Sequence[Any] | None, only: Collection[Hashable]
) -> ModelData | None:
    keys = set(map(spelling_key, only))
    inputs = [name for name in frame if spelling_key(name) in keys]
    try:
        data = ModelData(frame, TableModel(model, frame[inputs], classes), inputs, {})
    except InputError:
        return None
    warnings.warn(f"The model names no columns, and is given these: {listing(inputs, 50)}.", stacklevel=1)
    return data


def _takes(data: ModelData, name: Hashable, place: int) -> bool:
    row = data.model.predictor.sample.head(1).copy()
    row[name] = data.frame[name].iloc[place]
    try:
        with hushed():
            data.model.outputs(row)
    except Exception:
        return name not in data.model.used
    return True
