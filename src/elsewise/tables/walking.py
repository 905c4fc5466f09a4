"""Following some rows through a model's steps, to learn how each feature is made from one raw column."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from elsewise.tables.kinds import Opaque, kind, named
from elsewise.tables.lanes import Blend, Lane, Operation, Rerun, rows_of, unblended, width_of
from elsewise.tables.layouts import layout, only_checks
from elsewise.tables.lineage import PROJECTIONS, SCALERS, is_selector
from elsewise.tables.parts import branches, flattened
from elsewise.tables.probing import probed_owners
from elsewise.tables.shortcuts import Shortcuts
from elsewise.tables.structure import Shape

Features = list[Lane | Blend]
# An affine step is measured this far out, where its offset costs no precision.
_FAR = 2.0**30


class NeedsTrialRows(Exception):
    """A step must be probed, and that takes more rows than a walk usually has."""


@dataclass(eq=False)
class Walk:
    has_trial_rows: bool
    probed: list[str] = field(default_factory=list)  # The steps that count as column-wise by trial alone.

    def through(self, steps: Sequence[Any], features: Features, given: Any) -> tuple[Features, Any]:
        """Return the features after `steps`, and their values for the rows `given`."""
        for step in steps:
            made = step.transform(given.copy())
            if not hasattr(made, "ndim") or made.ndim > 2 or made.shape[0] != given.shape[0]:
                raise Opaque(f"The step {named(step)} does not return a table with a row for each row.")
            features, given = self._past(step, features, given, made), made
            if len(features) != width_of(made):
                raise Opaque(f"We cannot tell which columns the features of {named(step)} come from.")
        return features, given

    def features(self, steps: Sequence[Any], features: Features, given: Any) -> Features:
        """Return just the features, which saves running a last ColumnTransformer as well as its branches."""
        if steps and kind(steps[-1]) == "ColumnTransformer":
            return self._past(steps[-1], *self.through(steps[:-1], features, given), None)
        return self.through(steps, features, given)[0]

    def _past(self, step: Any, features: Features, given: Any, made: Any) -> Features:
        name = kind(step)
        if name == "ColumnTransformer":
            return [
                feature
                for label, transformer, selection in branches(step)
                for feature in self._branch(
                    step, label, transformer, *_selected(step, label, selection, features, given)
                )
            ]
        if name == "FeatureUnion":
            kept = [(label, transformer) for label, transformer in step.transformer_list if transformer != "drop"]
            return [feature for part in kept for feature in self._branch(step, *part, features, given)]
        if is_selector(step):
            return [features[place] for place in step.get_support(indices=True)]
        if only_checks(step):
            return features
        lanes = [feature for feature in features if isinstance(feature, Lane)]
        if len(lanes) < len(features):
            if name not in PROJECTIONS and (name not in SCALERS or getattr(step, "clip", False)):
                raise mixing(features)
            return _blends(step, features, given)
        if (known := layout(step, len(lanes), width_of(made))) is not None:
            return _column_wise(step, lanes, given, made, *known)
        if name in PROJECTIONS and len({lane.column for lane in lanes}) > 1:
            return _blends(step, features, given)
        return self._unknown(step, lanes, given, made)

    def _branch(self, joiner: Any, label: str, transformer: Any, features: Features, given: Any) -> Features:
        features = self.features(flattened(transformer), features, given)
        if (weight := (joiner.transformer_weights or {}).get(label)) is None:
            return features
        return [
            Blend(f.lanes, f.weights * weight, f.offset * weight, f.maker)
            if isinstance(f, Blend)
            else f.then(partial(np.multiply, weight))
            for f in features
        ]

    def _unknown(self, step: Any, lanes: list[Lane], given: Any, made: Any) -> Features:
        groups: dict[Hashable, list[int]] = {}
        for place, lane in enumerate(lanes):
            groups.setdefault(lane.column, []).append(place)
        if kind(step) not in ("", "FunctionTransformer"):
            # No trial for these: an imputer that asks the neighbours would pass on rows without gaps.
            if len(groups) > 1:
                raise Opaque(f"The step {named(step)} combines several columns.")
            owners = list(groups) * width_of(made)
        elif not self.has_trial_rows:
            raise NeedsTrialRows
        else:
            owners = probed_owners(step, given, groups)
            self.probed += [named(step)] * (len(groups) > 1)
        row, width = rows_of(given, np.zeros(1, int)), len(lanes) + len(owners)
        found: dict[int, Lane] = {}
        for column, places in groups.items():
            outputs = [place for place, owner in enumerate(owners) if owner == column]
            operation = Operation(tuple(lanes[place] for place in places), Rerun(step, row, places, outputs, width))
            found.update(zip(outputs, operation.lanes(len(outputs), Shape.ANY)))
        return [found[place] for place in range(len(owners))]


def mixing(features: Features) -> Opaque:
    maker = next(feature.maker for feature in features if isinstance(feature, Blend))
    return Opaque(f"The step {maker} combines several columns, and what follows it is not linear.")


def _selected(step: Any, label: str, selection: Any, features: Features, given: Any) -> tuple[Features, Any]:
    """Return what one branch of a ColumnTransformer is given."""
    places = step._transformer_to_input_indices[label]
    if isinstance(given, pd.DataFrame) and hasattr(step, "feature_names_in_"):
        places = [given.columns.get_loc(name) for name in step.feature_names_in_[places]]
    chosen = places[0] if np.isscalar(selection) else places
    table = given.iloc[:, chosen] if isinstance(given, pd.DataFrame) else given[:, chosen]
    return [features[place] for place in places], table


def _column_wise(step: Any, lanes: list[Lane], given: Any, made: Any, owners: np.ndarray, shape: Shape) -> Features:
    shortcuts = Shortcuts(step, given, made)
    found: dict[int, Lane] = {}
    for place, lane in enumerate(lanes):
        outputs = np.flatnonzero(owners == place).tolist()
        rerun = Rerun(step, shortcuts.row, [place], outputs, len(lanes) + len(owners))
        found.update(zip(outputs, Operation((lane,), shortcuts.around(rerun)).lanes(len(outputs), shape)))
    return [found[place] for place in range(len(owners))]


def _blends(step: Any, features: Features, given: Any) -> Features:
    """Return the outputs of an affine step, measured at the origin and along each input."""
    points = _FAR * np.eye(len(features) + 1, len(features), -1)
    made = np.asarray(
        step.transform(pd.DataFrame(points, columns=given.columns) if hasattr(given, "columns") else points)
    )
    lanes, weights, offsets = unblended(features, (made[1:] - made[0]).T / _FAR)
    maker = next((feature.maker for feature in features if isinstance(feature, Blend)), named(step))
    return [Blend(lanes, row, float(offset), maker) for row, offset in zip(weights, offsets + made[0])]
