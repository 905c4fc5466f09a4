"""A linear head as the effect of each column on each condition."""

from dataclasses import dataclass

import numpy as np

from elsewise.recourse.exact.probing import Unfit, bends, in_stretches, is_tried_whole, probe_of
from elsewise.recourse.levers import Lever
from elsewise.tables.structure import Structure


@dataclass(frozen=True, eq=False)
class Effect:
    """One slope for each condition, or else the effects (values, conditions) at values between which it is straight."""

    slopes: np.ndarray
    values: np.ndarray | None = None
    effects: np.ndarray | None = None


def effect_of(lever: Lever, structure: Structure, weights: np.ndarray) -> Effect:
    """`weights` (conditions, features) are the conditions in terms of the head's features."""
    own = weights[:, structure.features[lever.name]].T
    flat = np.zeros(len(weights))
    if not own.any():
        return Effect(flat)
    probe = probe_of(lever, structure)

    def effects_at(values: np.ndarray) -> np.ndarray:
        effects = probe(values) @ own
        if not np.isfinite(effects).all():
            raise Unfit(f"The model's steps give no number for some of the values that {lever.name!r} may take.")
        return effects

    if lever.is_category:
        return Effect(flat, lever.values(), effects_at(lever.values()))
    if not is_tried_whole(lever, structure):
        usable = lever.low < lever.high and np.isfinite(lever.high - lever.low)
        ends = np.array([lever.low, lever.high] if usable else [0.0, 1.0])
        return Effect(np.diff(effects_at(ends), axis=0)[0] / (ends[1] - ends[0]))
    values: list[np.ndarray] = []
    effects = []
    for stretch in in_stretches(lever):
        found = effects_at(stretch)
        kept = bends(stretch, found)[bool(values) :]
        values.append(stretch[kept])
        effects.append(found[kept])
    return Effect(flat, np.concatenate(values), np.concatenate(effects))
