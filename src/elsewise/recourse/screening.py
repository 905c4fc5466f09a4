"""Setting aside the rows that the model cannot score, so that they do not cost the others."""

import numpy as np
import pandas as pd

from elsewise.core.errors import brief
from elsewise.tables.goals import Goal


def screened(goal: Goal, rows: pd.DataFrame, sample: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's value, and a note for those that have none. `sample` holds rows of the data."""
    values, notes = np.full(len(rows), np.nan), np.full(len(rows), "", object)
    batches = [np.arange(len(rows))]
    while batches:
        places = batches.pop()
        if not len(places := places[notes[places] == ""]):
            continue
        try:
            values[places] = goal.value(rows if len(places) == len(rows) else rows.take(places))
        except MemoryError:
            raise
        except Exception as error:
            if len(places) > 1:
                batches += np.array_split(places, 2)[::-1]
            else:
                alike, cell = _culprit(goal, rows, places[0], sample)
                notes[alike & np.isnan(values)] = f"The model cannot score {cell} ({brief(error.__cause__ or error)})."
    notes[np.isnan(values) & (notes == "")] = "The model gives no number for this row."
    return values, notes


def _culprit(goal: Goal, rows: pd.DataFrame, place: int, sample: pd.DataFrame) -> tuple[np.ndarray, str]:
    """Return the rows that share a refused row's fault, and that in words, if one of its cells is enough to fail."""
    row, names = rows.iloc[[place]], list(goal.model.used)
    complete = sample[names].dropna()
    for name in sorted(names, key=lambda name: not row[name].isna().any()) if len(complete) else []:
        cell = row[name].iloc[0]
        usual = row.copy()
        for other in names:
            if other != name:
                usual[other] = complete[other].array[:1]
        try:
            goal.value(usual)
        except Exception:
            if pd.isna(cell):
                return rows[name].isna().to_numpy(), f"a row whose {name} is missing"
            return (rows[name] == cell).to_numpy(bool, na_value=False), f"a row whose {name} is {cell}"
    return np.arange(len(rows)) == place, "this row"
