"""What the kinds of a model's steps say of the raw columns, without running it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from elsewise.tables.booster_categories import booster_categories
from elsewise.tables.boosters import is_boosted, library_of
from elsewise.tables.kinds import descends, home, kind
from elsewise.tables.parts import Parts, branches, flattened, members, parts_of

ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
PROJECTIONS = ("PCA", "IncrementalPCA", "TruncatedSVD", "FactorAnalysis", "FastICA", "LinearDiscriminantAnalysis")
_CURVES = ("PowerTransformer", "QuantileTransformer", "SplineTransformer", "PolynomialFeatures", "Normalizer")
_SMOOTH_STEPS = (*SCALERS, *PROJECTIONS, *_CURVES, "Nystroem", "RBFSampler")
_SMOOTH_HEADS = ("neural_network", "svm", "gaussian_process", "kernel_ridge", "discriminant_analysis", "linear_model")


@dataclass(frozen=True)
class Namesake:
    column: Hashable


# For each feature, the raw column that it still equals, or None.
Origins = list[Hashable | None]


@dataclass(eq=False)
class Lineage:
    data: pd.DataFrame
    categorical: dict[Hashable, tuple[Any, ...] | None] = field(default_factory=dict)
    # Columns that reach a booster as they are: the levels of a pandas category, or None for plain numbers.
    boosted: dict[Hashable, pd.Index | None] = field(default_factory=dict)
    closed: set[Hashable] = field(default_factory=set)  # Those of them in which an unknown level is an error.
    smooth: bool = True
    _fillers: dict[Hashable, Any] = field(default_factory=dict)

    def follow(self, parts: Parts, origins: Origins | None) -> None:
        origins = self._through(parts.feature_steps, origins)
        head = parts.head
        if any(getattr(model, "method", None) == "isotonic" for model in (head, *parts.wrappers)):
            self.smooth = False
        if inner := members(head):
            for member in inner:
                self.follow(parts_of(member), origins)
            return
        family = home(head).removeprefix("sklearn.").partition(".")[0]
        self.smooth &= family in _SMOOTH_HEADS or kind(head) == "GaussianNB"
        if origins and is_boosted(head):
            self._into_booster(head, [None if isinstance(origin, Namesake) else origin for origin in origins])

    def _into_booster(self, head: Any, origins: Origins) -> None:
        # A feature that a step has made stands in as a plain number.
        columns = [pd.Series([], dtype=float) if name is None else self.data[name] for name in origins]
        found = booster_categories(head, columns) if any(name is not None for name in origins) else {}
        for place, name in enumerate(origins):
            if name is not None:
                self.boosted[name] = levels = found.get(place)
                if place in found:
                    self.categorical[name] = None if levels is None else tuple(levels.tolist())
                if library_of(head) == "xgboost":
                    self.closed.add(name)

    def _through(self, steps: Sequence[Any], origins: Origins | None) -> Origins | None:
        for step in steps:
            origins = self._past(step, origins or self._namesakes(step))
        return origins

    def _namesakes(self, step: Any) -> Origins:
        """After a step that we cannot follow, an input that has a raw column's name may still be that column."""
        names = getattr(step, "feature_names_in_", [None] * getattr(step, "n_features_in_", 0))
        return [Namesake(name) if name in self.data.columns else None for name in names]

    def _past(self, step: Any, origins: Origins) -> Origins | None:
        name = kind(step)
        if name == "ColumnTransformer":
            joined: Origins = []
            for label, transformer, _ in branches(step):
                given = [origins[place] for place in step._transformer_to_input_indices[label]]
                span = step.output_indices_[label]
                joined += self._through(flattened(transformer), given) or [None] * (span.stop - span.start)
            return joined
        if name == "FeatureUnion":
            for _, transformer in step.transformer_list:
                self._through(flattened(transformer), origins)
        elif name in ENCODERS:
            for column, levels in zip(origins, step.categories_):
                if column is not None:
                    self._note(column, levels)
        elif name == "SimpleImputer":
            if step.strategy == "constant":
                self._fillers |= dict(zip(origins, step.statistics_))
            return [origins[place] for place in imputed(step)] + [None] * len(indicated(step))
        elif is_selector(step):
            return [origins[place] for place in step.get_support(indices=True)]
        elif name not in _SMOOTH_STEPS and not isinstance(getattr(step, "func", None), np.ufunc):
            self.smooth = False
        return None

    def _note(self, column: Hashable, levels: np.ndarray) -> None:
        known, filler = levels[~pd.isna(levels)].tolist(), self._fillers.get(column)
        if isinstance(column, Namesake):
            column = column.column
            if set(self.data[column].dropna().unique()) != set(known):
                return
        # The word that an imputer writes into gaps is not a category that anybody can move to.
        if filler in known and not self.data[column].isin([filler]).any():
            known.remove(filler)
        earlier = self.categorical.get(column)
        self.categorical[column] = tuple(known if earlier is None else filter(set(earlier).__contains__, known))


def is_selector(step: Any) -> bool:
    return bool(kind(step)) and descends(step, "sklearn", "SelectorMixin")


def imputed(imputer: Any) -> np.ndarray:
    """Return the inputs that a SimpleImputer keeps."""
    return np.flatnonzero(imputer.keep_empty_features | ~pd.isna(imputer.statistics_))


def indicated(imputer: Any) -> np.ndarray:
    """Return the inputs whose gaps a SimpleImputer marks in further features."""
    return imputer.indicator_.features_ if imputer.add_indicator else np.empty(0, int)


def inputs_read(parts: Parts) -> list[int] | None:
    """Return the places of the inputs that a leading ColumnTransformer does not drop."""
    if not parts.steps or kind(first := parts.steps[0]) != "ColumnTransformer":
        return None
    return sorted({int(place) for name, _, _ in branches(first) for place in first._transformer_to_input_indices[name]})
