"""Reading LightGBM's trees from the text that it saves, which is several times as quick as its JSON."""

import re
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import expit

from elsewise.tables.boosters import booster_of, header_of
from elsewise.tables.heads import Head, bits, by_score, joined
from elsewise.tables.kinds import Opaque
from elsewise.tables.links import Curve, Link, probability_link, same, sigmoid, softmax_link

# LightGBM reads every number up to this size as 0.
_ZERO = float(np.float32(1e-35))
_ROUNDS = 100
_ZERO_IS_MISSING, _NOTHING_IS_MISSING = 1, 0


def lightgbm_head(model: Any) -> Head:
    text = _dump(booster_of(model))
    if "\nis_linear=1" in text:
        raise Opaque("LightGBM's trees have linear models in their leaves.")
    header = header_of(text)
    count, leaves = int(header["num_tree_per_iteration"]), _numbers(text, "num_leaves", int)
    sizes = 2 * leaves - 1
    owner = np.arange(len(sizes)).repeat(sizes)
    # Each tree's splits come first, and then its leaves.
    splits = np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner] < leaves[owner] - 1

    def placed(key: str, dtype: type, where: np.ndarray = splits) -> np.ndarray:
        values: np.ndarray = np.zeros(len(owner), dtype)
        values[where] = _numbers(text, key, dtype)
        return values

    def children(key: str) -> np.ndarray:
        child = placed(key, int)
        return np.where(splits, np.where(child >= 0, child, leaves[owner] - 1 + ~child), -1)

    feature, threshold, flags = placed("split_feature", int), placed("threshold", float), placed("decision_type", int)
    categorical, missing = flags & 1 > 0, flags >> 2
    # Where the fit saw no gaps, NaN is read as 0. A split on categories sends it right.
    missing_left = np.where(missing == _NOTHING_IS_MISSING, threshold >= 0, flags & 2 > 0) & ~categorical
    rounds = len(sizes) / count if "average_output" in header else 1
    trees = joined(
        sizes,
        feature,
        np.where(np.abs(threshold) > _ZERO, threshold, np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)),
        (children("left_child"), children("right_child")),
        missing_left,
        by_score(placed("leaf_value", float, ~splits) / rounds, owner % count, count),
        np.zeros(count),
        _tables(text, np.flatnonzero(categorical), owner, threshold),
    )
    objective, *options = header.get("objective", "custom").split()
    if count > 1:
        link = softmax_link(count) if objective == "multiclass" else Link(count)
    else:
        curve = _curve(objective, options)
        link = probability_link(curve) if hasattr(model, "classes_") else Link(1, curve)
    zeros = np.unique(feature[(missing == _ZERO_IS_MISSING) & ~categorical]).tolist()
    return Head(trees, link, rounding=np.trunc, gaps=dict.fromkeys(zeros, _is_zero))


def _dump(booster: Any) -> str:
    """In pieces, since LightGBM writes a text of more than a megabyte twice."""
    rounds = booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()
    pieces = (booster.model_to_string(min(_ROUNDS, rounds - at), at) for at in range(0, rounds, _ROUNDS))
    return "".join(piece.partition("\nend of trees")[0] for piece in pieces)


def _lines(text: str, key: str) -> list[str]:
    return re.findall(f"\n{key}=(.*)", text)


def _numbers(text: str, key: str, dtype: type) -> np.ndarray:
    return np.fromstring(" ".join(_lines(text, key)).strip(), dtype, sep=" ")


def _tables(
    text: str, nodes: np.ndarray, owner: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """A node's threshold is the place, within its tree, of the set of categories that go left."""
    if not len(nodes):
        return None
    sets: list[np.ndarray] = []
    for bounds, line in zip(_lines(text, "cat_boundaries"), _lines(text, "cat_threshold")):
        words = np.array(line.split(), np.uint32)
        sets += [words[start:stop] for start, stop in pairwise(map(int, bounds.split()))]
    counts = _numbers(text, "num_cat", int)
    return nodes, bits(sets)[(np.cumsum(counts) - counts)[owner[nodes]] + places[nodes].astype(int)]


def _curve(objective: str, options: list[str]) -> Curve:
    if objective == "binary":
        return sigmoid(float(options[0].removeprefix("sigmoid:")))
    if objective in ("poisson", "gamma", "tweedie"):
        return np.exp
    return expit if objective == "cross_entropy" else _signed_square if "sqrt" in options else same


def _signed_square(scores: np.ndarray) -> np.ndarray:
    return scores * np.abs(scores)


def _is_zero(values: np.ndarray) -> np.ndarray:
    return np.abs(values) <= _ZERO
