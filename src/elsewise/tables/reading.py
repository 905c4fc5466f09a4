"""Reading a model's structure, and checking it against the model before anything rests on it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from elsewise.core.errors import brief, listing
from elsewise.tables.booster_categories import booster_categories, codes_of
from elsewise.tables.boosters import is_boosted, library_of
from elsewise.tables.estimators import Estimator
from elsewise.tables.feeding import hushed, tried
from elsewise.tables.heads import Head
from elsewise.tables.kinds import Opaque, named
from elsewise.tables.lanes import Blend, Encoding, Lane, Values, as_floats, as_series, loosest, unblended
from elsewise.tables.lightgbm_heads import lightgbm_head
from elsewise.tables.links import Link
from elsewise.tables.margins import both_sides
from elsewise.tables.parts import Parts
from elsewise.tables.probing import trial_rows
from elsewise.tables.sklearn_heads import sklearn_head
from elsewise.tables.structure import Linear, Shape, Structure, Trees
from elsewise.tables.walking import Features, NeedsTrialRows, Walk, mixing
from elsewise.tables.xgboost_heads import xgboost_head


@dataclass(frozen=True, eq=False)
class Reading:
    structure: Structure | None
    link: Link | None
    why: str


def read(estimator: Estimator, data: pd.DataFrame) -> Reading:
    try:
        with hushed():
            return _read(estimator, data)
    except Opaque as reason:
        return Reading(None, None, str(reason))
    except Exception as error:
        # We rely on libraries' insides, and on users' steps taking rows of our making. The search needs neither.
        return Reading(None, None, f"We could not read the inside of {estimator.description} ({brief(error)}).")


def _read(estimator: Estimator, data: pd.DataFrame) -> Reading:
    parts = estimator.parts
    try:
        head, features = _head_and_features(estimator, walk := Walk(False), estimator.sample)
    except NeedsTrialRows:
        head, features = _head_and_features(estimator, walk := Walk(True), _accepted_trial_rows(estimator, data))
    form, lanes = _joined(head, features)
    places: dict[Hashable, list[int]] = {column: [] for column in estimator.used}
    for place, lane in enumerate(lanes):
        places[lane.column].append(place)
    encode = Encoding(estimator.feed, {column: [lanes[place] for place in own] for column, own in places.items()})
    values = np.empty((len(estimator.sample), len(lanes)))
    for column, own in places.items():
        values[:, own] = encode(column, estimator.sample[column])
    single = head.single or (isinstance(form, Linear) and _has_float32(estimator.sample))
    structure = Structure(
        {column: np.array(own, int) for column, own in places.items()},
        {column: _shape(encode, column, data[column]) for column in places},
        encode,
        form,
        _tolerance(form, values, single),
    )
    link = _checked(estimator, _link(head.link, parts), structure, form.scores(values))
    return Reading(structure, link, _why(parts, form, walk.probed))


def _head_and_features(estimator: Estimator, walk: Walk, rows: pd.DataFrame) -> tuple[Head, Features]:
    last, steps = estimator.parts.head, estimator.parts.feature_steps
    raw: Features = [Lane(column) for column in estimator.feed.columns]
    if not is_boosted(last):
        return sklearn_head(last), walk.features(steps, raw, estimator.feed(rows))
    features, given = walk.through(steps, raw, estimator.feed(rows))
    head = xgboost_head(last, sparse.issparse(given)) if library_of(last) == "xgboost" else lightgbm_head(last)
    return head, _coded(last, features, given)


def _accepted_trial_rows(estimator: Estimator, data: pd.DataFrame) -> pd.DataFrame:
    rows = trial_rows(data[list(estimator.feed.columns)])
    accepted = tried(lambda some: estimator.parts.transformed(estimator.feed(some)), rows)[0]
    if len(accepted) < len(rows) / 10:
        raise Opaque("The model has a step that we do not know, and refuses the rows that would test it.")
    return accepted


def _coded(booster: Any, features: Features, given: Any) -> Features:
    """Return the features with each pandas category as the codes that a booster makes of it."""
    if not any(isinstance(dtype, pd.CategoricalDtype) for dtype in getattr(given, "dtypes", ())):
        return features
    levels = booster_categories(booster, [column for _, column in given.items()])
    return [
        feature
        if isinstance(feature, Blend) or levels.get(place) is None
        else feature.then(partial(_codes, levels[place]), Shape.ANY)
        for place, feature in enumerate(features)
    ]


def _joined(head: Head, features: Features) -> tuple[Linear | Trees, list[Lane]]:
    """Return the head and its features, with what the library does to its input moved into them."""
    form = head.form
    if isinstance(form, Linear):
        summed, weights, offset = unblended(features, form.weights)
        # Of linear heads, only XGBoost's takes gaps, and it skips them.
        lanes = [lane.then(_zero_for_gaps) if head.rounding else lane for lane in summed]
        return Linear(weights, form.bias + offset), lanes
    lanes = [feature for feature in features if isinstance(feature, Lane)]
    if len(lanes) < len(features):
        raise mixing(features)
    for place, is_gap in head.gaps.items():
        lanes[place] = lanes[place].then(partial(_blanked, is_gap), Shape.ANY)
    for place in np.unique(form.feature[form.table >= 0]):
        lanes[place] = lanes[place].then(partial(_rounded, head.rounding or np.trunc), Shape.ANY)
    return form, lanes


def _codes(levels: pd.Index, values: Values) -> np.ndarray:
    codes = codes_of(as_series(values), levels)
    return np.where(codes < 0, np.nan, codes)


def _zero_for_gaps(values: Values) -> np.ndarray:
    return _blanked(np.isnan, values, 0.0)


def _blanked(is_gap: Callable[[np.ndarray], np.ndarray], values: Values, blank: float = np.nan) -> np.ndarray:
    numbers = as_floats(values)
    return np.where(is_gap(numbers), blank, numbers)


def _rounded(rounding: Callable[[np.ndarray], np.ndarray], values: Values) -> np.ndarray:
    return rounding(as_floats(values))


def _shape(encode: Encoding, column: Hashable, values: pd.Series) -> Shape:
    shape = loosest([lane.shape for lane in encode.lanes[column]])
    if shape is Shape.MONOTONE and pd.api.types.is_numeric_dtype(values):
        # A logarithm turns low numbers into NaN, and trees may send those either way.
        try:
            return Shape.ANY if np.isnan(encode(column, values.nsmallest(1))).any() else shape
        except ValueError:
            return Shape.ANY
    return shape


def _has_float32(rows: pd.DataFrame) -> bool:
    return any(str(dtype).lower() in ("float16", "float32") for dtype in set(rows.dtypes))


def _tolerance(form: Linear | Trees, values: np.ndarray, single: bool) -> float:
    """Rounding grows with the size of a sum's terms and the root of their number."""
    if isinstance(form, Linear):
        terms = np.abs(form.weights.T) * np.abs(values).max(0, initial=0.0, where=np.isfinite(values))[:, None]
    else:
        terms = np.maximum.reduceat(np.abs(form.value), form.roots)
    size = (terms.sum(0) + np.abs(form.bias)).max() + 1
    return float(size * (np.sqrt(len(terms)) + 2) * (2.0**-24 if single else 2.0**-44))


def _link(link: Link, parts: Parts) -> Link:
    for wrapper in parts.wrappers:
        link = link.wrapped(wrapper)
    return link


def _checked(estimator: Estimator, link: Link, structure: Structure, scores: np.ndarray) -> Link:
    """Return as much of `link` as the model bears out on its sample rows."""
    tolerance, linear = structure.tolerance, isinstance(structure.head, Linear)
    if link.output is None or not _gives(link, scores, tolerance, estimator.sample_outputs):
        # A linear classifier may make its probabilities in another way than we think, and still decide by its scores.
        spared = link.output is None or (linear and not estimator.parts.wrappers)
        own = estimator.sample_scores if spared and estimator.labels is not None else None
        if own is None or not np.allclose(both_sides(scores), own, 0, tolerance):
            raise Opaque(f"What we read from {estimator.description} does not give its own outputs.")
        link = replace(link, output=None, sharpness=None)
    if estimator.parts.wrappers and link.second is not None:
        below, above = (link.second.holds(scores[:, 0] + shift) for shift in (-tolerance, tolerance))
        if ((below == above) & (below != estimator.decisions(estimator.sample))).any():
            raise Opaque(f"What we read from {estimator.description} does not give its own decisions.")
    return link


def _gives(link: Link, scores: np.ndarray, tolerance: float, outputs: np.ndarray) -> bool:
    if link.count > 1:
        return np.allclose(link.outputs(scores), outputs, 0, 1e-6 + 2 * tolerance * (link.sharpness or 1))
    ends = np.array([link.outputs(scores + shift) for shift in (-tolerance, tolerance)])
    room = 1e-6 * (np.abs(outputs) if link.second is None else 1)  # Outputs may come in float32.
    return bool(((ends.min(0) - room <= outputs) & (outputs <= ends.max(0) + room)).all())


def _why(parts: Parts, form: Linear | Trees, probed: list[str]) -> str:
    trees = len(form.roots) if isinstance(form, Trees) else 0
    what = "linear" if not trees else "a tree" if trees == 1 else f"a sum of {trees} trees"
    head = getattr(parts.head, "description", None) or named(parts.head)
    steps = ", and each feature comes from one column" if parts.steps else ""
    trial = f" (for {listing(dict.fromkeys(probed))}, as far as trials on thousands of rows show)" if probed else ""
    return f"{head[0].upper()}{head[1:]} is {what}{steps}{trial}."
