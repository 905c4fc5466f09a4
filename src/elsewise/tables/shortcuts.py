"""The commonest steps for one column, with the same bits as the step itself but none of its overhead."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from elsewise.tables.feeding import hushed
from elsewise.tables.kinds import kind
from elsewise.tables.lanes import Rerun, Values, as_floats, columns_of, replaced, rows_of
from elsewise.tables.lineage import ENCODERS, SCALERS


class Shortcuts:
    """For a step that turned `given` into `made`."""

    def __init__(self, step: Any, given: Any, made: Any) -> None:
        self.step, self.row = step, rows_of(given, np.zeros(1, int))
        dtypes = set(made.dtypes) if isinstance(made, pd.DataFrame) else {made.dtype}
        # In float32 and on sparse input, the order of rounding differs between versions of scikit-learn.
        self.dtype = dtypes.pop() if len(dtypes) == 1 and not sparse.issparse(given) else None

    def around(self, rerun: Rerun) -> Any:
        """Return an operation that does what `rerun` does for one input."""
        name, [place] = kind(self.step), rerun.places
        if name in ENCODERS:
            return Lookup(self, rerun)
        if name in SCALERS and self.dtype is not None and self.dtype == np.dtype(float):
            return Arithmetic(_arithmetic(self.step, place))
        fills = name == "SimpleImputer" and marks_nan(self.step) and not pd.isna(self.step.statistics_[place])
        if fills and self.dtype is not None and self.dtype in (np.dtype(float), np.dtype(object)):
            exact = self.dtype == np.dtype(float) == getattr(self.step, "_fill_dtype", np.dtype(float))
            return Filling(self.dtype, self.step.statistics_[place] if exact else None, rerun)
        return rerun

    @cached_property
    def every_level(self) -> Any:
        """What an encoder makes of the levels of all its inputs, from one call: row i holds each one's level i."""
        count = max(map(len, self.step.categories_))
        levels = [np.resize(known, count) for known in self.step.categories_]
        with hushed():
            return self.step.transform(replaced(rows_of(self.row, np.zeros(count, int)), range(len(levels)), levels))


@dataclass(frozen=True)
class Arithmetic:
    operations: tuple[tuple[np.ufunc, float], ...]

    def __call__(self, inputs: list[Values]) -> list[Values]:
        values = as_floats(inputs[0])
        for operation, number in self.operations:
            values = operation(values, number)
        return [values]


@dataclass(frozen=True, eq=False)
class Filling:
    dtype: np.dtype
    filler: float | None  # None if gaps are left to the imputer itself.
    rerun: Rerun

    def __call__(self, inputs: list[Values]) -> list[Values]:
        values = np.asarray(inputs[0], object) if self.dtype == np.dtype(object) else as_floats(inputs[0])
        if (gaps := pd.isna(values)).any():
            if self.filler is None:
                return self.rerun(inputs)
            values = np.where(gaps, self.filler, values)
        return [values, gaps.astype(self.dtype)][: len(self.rerun.outputs)]


@dataclass(frozen=True, eq=False)
class Lookup:
    shortcuts: Shortcuts
    rerun: Rerun

    @cached_property
    def _table(self) -> tuple[dict[Any, int], np.ndarray]:
        levels = self.shortcuts.step.categories_[self.rerun.places[0]]
        known = np.flatnonzero(~pd.isna(levels))
        places = {level: place for place, level in enumerate(levels[known].tolist())}
        return places, np.array(columns_of(self.shortcuts.every_level, self.rerun.outputs))[:, known]

    def __call__(self, inputs: list[Values]) -> Sequence[Values]:
        levels, table = self._table
        if not levels:
            return self.rerun(inputs)
        found, distinct = pd.factorize(inputs[0])
        codes = np.array([*(levels.get(cell, -1) for cell in distinct.tolist()), -1])[found]
        features = table[:, codes]
        if len(others := np.flatnonzero(codes < 0)):  # The encoder has its own ways with gaps and new levels.
            features[:, others] = self.rerun([inputs[0][others]])
        return list(features)


def marks_nan(imputer: Any) -> bool:
    """Say whether it takes no number for missing."""
    return bool(pd.isna(imputer.missing_values))


def _arithmetic(scaler: Any, place: int) -> tuple[tuple[np.ufunc, float], ...]:
    name = kind(scaler)
    steps: list[tuple[np.ufunc, np.ndarray]]
    if name == "StandardScaler":
        steps = [(np.subtract, scaler.mean_)] * scaler.with_mean + [(np.divide, scaler.scale_)] * scaler.with_std
    elif name == "RobustScaler":
        steps = [(np.subtract, scaler.center_)] * scaler.with_centering
        steps += [(np.divide, scaler.scale_)] * scaler.with_scaling
    elif name == "MinMaxScaler":
        steps = [(np.multiply, scaler.scale_), (np.add, scaler.min_)]
    else:
        steps = [(np.divide, scaler.scale_)]
    limits = getattr(scaler, "feature_range", (-1.0, 1.0)) if getattr(scaler, "clip", False) else ()
    return (*((operation, numbers[place]) for operation, numbers in steps), *zip((np.maximum, np.minimum), limits))
