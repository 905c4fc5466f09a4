"""Cutting a column's values into cells that no test of the trees tells apart."""

from dataclasses import dataclass

import numpy as np

from elsewise.recourse.exact.probing import Probe, Unfit, in_stretches, is_tried_whole, probe_of
from elsewise.recourse.levers import Kind, Lever
from elsewise.tables.structure import Structure, Trees

# Far beyond any threshold, and within float32.
DERIVED_REACH = 1e30


@dataclass(frozen=True, eq=False)
class Partition:
    """`starts` holds the first value of each cell.

    A test says yes from its cell in `cuts` on, which means left where it is `flipped`. If that is too simple for some
    test, `patterns` (tests, cells) says for all of them where they go right.
    """

    starts: np.ndarray
    cuts: np.ndarray
    flipped: np.ndarray
    patterns: np.ndarray | None = None

    @classmethod
    def whole(cls, tests: int) -> "Partition":
        """That of a column which stays."""
        return cls(np.zeros(1), np.zeros(tests, np.intp), np.zeros(tests, bool))


def partition_of(lever: Lever, structure: Structure, trees: Trees, nodes: np.ndarray) -> Partition:
    """`nodes` holds one node for each of the distinct tests on the lever's features."""
    probe, plain = probe_of(lever, structure), Partition.whole(len(nodes))
    place_of = {feature: place for place, feature in enumerate(structure.features[lever.name])}
    used, which = np.unique(trees.feature[nodes], return_inverse=True)
    places = np.array([place_of[feature] for feature in used])
    if lever.is_category:
        values = lever.values()
        patterns = np.zeros((len(nodes), len(lever.levels)), bool)
        patterns[:, values.astype(np.intp)] = ~trees.goes_left(nodes, probe(values)[:, places[which]]).T
        return Partition(np.arange(len(lever.levels), dtype=float), plain.cuts, plain.flipped, patterns)

    looked_up = trees.table[nodes] >= 0
    thresholds = [
        None if looked_up[which == place].any() else np.unique(trees.threshold[nodes[which == place]])
        for place in range(len(used))
    ]
    find = _try_all if is_tried_whole(lever, structure) or looked_up.any() else _close_in
    starts, features = find(lever, lambda codes: probe(codes)[:, places], thresholds)
    cuts, flipped = plain.cuts, plain.flipped
    for place, feature in enumerate(features.T):
        tests, moves = which == place, np.diff(feature)
        if thresholds[place] is None or np.isnan(feature).any() or ((moves > 0).any() and (moves < 0).any()):
            return Partition(starts, cuts, np.zeros(len(nodes), bool), ~trees.goes_left(nodes, features[:, which]).T)
        falling = (moves < 0).any()
        lefts = np.searchsorted(feature[::-1] if falling else feature, trees.threshold[nodes[tests]], "right")
        cuts[tests], flipped[tests] = len(feature) - lefts if falling else lefts, falling
    return Partition(starts, cuts, flipped)


def _changes(features: np.ndarray, thresholds: list[np.ndarray | None]) -> np.ndarray:
    """Say for each value but the first whether some test may tell it from the one before."""
    changed = np.diff(np.isnan(features), axis=0).any(axis=1)
    for feature, limits in zip(features.T, thresholds):
        changed |= np.diff(np.nan_to_num(feature) if limits is None else np.searchsorted(limits, feature)) != 0
    return changed


def _try_all(lever: Lever, probe: Probe, thresholds: list[np.ndarray | None]) -> tuple[np.ndarray, np.ndarray]:
    if lever.kind is Kind.DERIVED:
        raise Unfit(f"The model takes the derived column {lever.name!r} for a category.")
    starts: list[np.ndarray] = []
    features = []
    for stretch in in_stretches(lever):
        found = probe(stretch)
        kept = np.r_[not starts, _changes(found, thresholds)]
        starts.append(stretch[kept])
        features.append(found[kept])
    return np.concatenate(starts), np.concatenate(features)


def _close_in(lever: Lever, probe: Probe, thresholds: list[np.ndarray | None]) -> tuple[np.ndarray, np.ndarray]:
    """With monotone features, nothing changes between two values that no test tells apart."""
    ends = np.array([lever.low, lever.high])
    continuous = lever.kind is Kind.DERIVED and "int" not in str(lever.dtype).lower()
    if lever.kind is Kind.DERIVED:
        reach = DERIVED_REACH if continuous else min(np.iinfo(str(lever.dtype).lower()).max, 2**52)
        ends = np.array([0.0 if str(lever.dtype).lower().startswith("u") else -reach, 0.0, 1.0, reach])

    def after(values: np.ndarray, way: int) -> np.ndarray:
        return np.nextafter(values, way * np.inf) if continuous else lever.at(lever.multiples(values) + way)

    values = np.unique(ends)
    features = probe(values)
    while True:
        if np.isnan(features).any():
            raise Unfit(f"The model's steps give no number for some of the values that {lever.name!r} may take.")
        changes = _changes(features, thresholds)
        gaps = np.flatnonzero(changes & (after(values[:-1], 1) < values[1:]))
        if not len(gaps):
            kept = np.r_[True, changes]
            return values[kept], features[kept]
        guesses = [(values[gaps] + values[gaps + 1]) / 2, values[gaps]]
        for feature, limits in zip(features.T, thresholds):
            way = -1 if feature[0] > feature[-1] else 1
            guesses.append(np.interp(limits, feature[::way], values[::way]))  # type: ignore[arg-type]
        near = np.concatenate(guesses)
        near = near if continuous else lever.rounded_down(near)
        fresh = np.unique(np.concatenate([after(near, -1), near, after(near, 1)]))
        fresh = fresh[np.isin(np.searchsorted(values, fresh) - 1, gaps) & ~np.isin(fresh, values)]
        places = np.searchsorted(values, fresh)
        values, features = np.insert(values, places, fresh), np.insert(features, places, probe(fresh), axis=0)
