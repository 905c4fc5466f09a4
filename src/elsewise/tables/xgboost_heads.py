"""Reading XGBoost's trees and its linear booster."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from elsewise.tables.boosters import BareBooster, booster_of
from elsewise.tables.heads import Head, by_score, joined, last_rounding_to
from elsewise.tables.kinds import Opaque
from elsewise.tables.links import Curve, Link, probability_link, same, softmax_link
from elsewise.tables.structure import Linear, Trees
from elsewise.tables.ubjson import arrays_of, value_of

_EXPONENTIAL = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")


def xgboost_head(model: Any, sparse_input: bool) -> Head:
    booster = booster_of(model)
    dump, width = bytes(booster.save_raw("ubj")), booster.num_features()
    # XGBoost takes the zeros that a sparse matrix leaves out for missing.
    markers = [marker for marker in [getattr(model, "missing", np.nan), *[0.0] * sparse_input] if marker == marker]
    blank = np.full((1, width), np.nan)
    form: Linear | Trees
    if b"left_children" in dump:
        best = getattr(model, "best_iteration", None)
        rounds = booster.num_boosted_rounds() if best is None else best + 1
        start = booster.inplace_predict(blank, (0, rounds), "margin", validate_features=False).ravel()
        form = _trees(dump, rounds / booster.num_boosted_rounds(), len(start))
        # Measured, since what base_score means depends on the objective and the version.
        form = replace(form, bias=start - form.scores(blank)[0])
    elif any(markers):
        raise Opaque(f"XGBoost's linear booster takes {markers[0]} for missing, so it is not linear there.")
    else:
        from xgboost import DMatrix

        start = booster.predict(DMatrix(blank), output_margin=True, validate_features=False).ravel()
        form = Linear(value_of(dump, "weights").reshape(width + 1, -1)[:-1].T.astype(float), start.astype(float))
    curve = _curve(BareBooster(booster).objective)
    if len(start) > 1:
        link = softmax_link(len(start))
    else:
        link = probability_link(curve) if hasattr(model, "classes_") else Link(1, curve)
    gaps = dict.fromkeys(range(width) if markers else (), partial(_is_marker, np.array(markers, np.float32)))
    return Head(form, link, True, _category, dict(gaps))


def _trees(dump: bytes, share: float, count: int) -> Trees:
    """Read the first `share` of the trees."""
    left, sizes = arrays_of(dump, "left_children")
    if len(arrays_of(dump, "base_weights")[0]) != len(left):
        raise Opaque("XGBoost's trees hold a vector in each leaf, which we do not read.")
    sizes = sizes[: round(share * len(sizes))]
    left, right, feature, number, missing_left = (
        values[: sizes.sum()]
        for values in (
            left,
            *(
                arrays_of(dump, key)[0]
                for key in ("right_children", "split_indices", "split_conditions", "default_left")
            ),
        )
    )
    owner = np.arange(len(sizes)).repeat(sizes)
    weights = value_of(dump, "weight_drop")  # Of DART.
    value = number.astype(float) * (1.0 if weights is None else np.asarray(weights)[owner])
    trees = joined(
        sizes,
        feature,
        last_rounding_to(np.nextafter(number, np.float32(-np.inf))),  # It asks for less than, in float32.
        (left, right),
        missing_left,
        by_score(value, np.asarray(value_of(dump, "tree_info"))[owner], count),
        np.zeros(count),
        _tables(dump, sizes),
    )
    return _without_pruned(trees)


def _tables(dump: bytes, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """A node lists the categories that go right."""
    nodes, counts = arrays_of(dump, "categories_nodes")
    counts = counts[: len(sizes)]
    if not counts.sum():
        return None
    nodes = nodes[: counts.sum()] + (np.cumsum(sizes) - sizes).repeat(counts)
    lengths = arrays_of(dump, "categories_sizes")[0][: len(nodes)]
    categories = arrays_of(dump, "categories")[0][: lengths.sum()]
    tables = np.ones((len(nodes), categories.max(initial=0) + 2), bool)
    tables[np.arange(len(nodes)).repeat(lengths), categories] = False
    return nodes, tables


def _without_pruned(trees: Trees) -> Trees:
    """Pruning leaves nodes behind that no parent points to."""
    kept = np.zeros(len(trees.left), bool)
    level = trees.roots
    while len(level):
        kept[level] = True
        level = level[trees.feature[level] >= 0]
        level = np.concatenate([trees.left[level], trees.right[level]])
    if kept.all():
        return trees
    places = np.append(np.cumsum(kept) - 1, -1)
    plain = {name: getattr(trees, name)[kept] for name in ("feature", "threshold", "missing_left", "table", "value")}
    children = {name: places[getattr(trees, name)[kept]] for name in ("left", "right")}
    return replace(trees, roots=places[trees.roots], **plain, **children)


def _curve(objective: str) -> Curve:
    if objective == "binary:hinge":
        return _step
    return _logistic if objective.endswith(":logistic") else np.exp if objective in _EXPONENTIAL else same


def _logistic(scores: np.ndarray) -> np.ndarray:
    """In float32, whose steps are coarse near a probability of 1."""
    return 1 / (1 + np.exp(-scores.astype(np.float32)))


def _step(scores: np.ndarray) -> np.ndarray:
    return (scores > 0).astype(float)


def _category(values: np.ndarray) -> np.ndarray:
    return np.floor(values.astype(np.float32))


def _is_marker(markers: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.isin(values.astype(np.float32), markers)
