"""The fewest edits that put the target ahead of every rival, for a linear head: an integer program."""

import time
from dataclasses import dataclass

import numpy as np

from elsewise.swaps.linear import Gains

MOST_GAINS = 2**25
_ADDED_RIVALS = 4


@dataclass(frozen=True)
class Solved:
    """The pairs that the edits may use, if any edits were found; and whether there is proof that no fewer do."""

    allowed: np.ndarray | None
    proved: bool


def fewest(gains: Gains, least: int, most: int, margin: float, deadline: float) -> Solved:
    """Find the smallest set of `least` to `most` edits after which every lead is at least `margin`.

    Rivals join the program only once a solution loses to them. A proof for some rivals holds for all.
    """
    # Here, since importing it takes longer than most searches.
    from scipy.optimize import Bounds, LinearConstraint, milp

    rivals = np.argsort(gains.leads)[:_ADDED_RIVALS]
    choices = _Sets(gains) if gains.pooled else _Pairs(gains, rivals, most, margin)
    if not len(choices.counted):
        return Solved(None, True)
    while (seconds := deadline - time.monotonic()) > 0:
        effects = choices.effects[:, rivals].T
        sizes = np.abs(effects).max(1) + 1e-300  # The solver's tolerances are absolute.
        needs = np.maximum((margin - gains.leads[rivals]) / sizes, -2 * effects.shape[1])
        constraints = [
            LinearConstraint(*choices.rule),
            LinearConstraint(choices.counted, least, most),
            LinearConstraint(effects / sizes[:, None], needs, np.inf),
        ]
        options = {"time_limit": seconds, "mip_rel_gap": 0}
        result = milp(choices.counted, integrality=1, bounds=Bounds(0, 1), constraints=constraints, options=options)
        if result.x is None:
            return Solved(None, result.status == 2)
        chosen = result.x > 0.5
        leads = gains.leads + choices.effects[chosen].sum(0)
        leads[rivals] = np.inf
        if not (leads < margin).any():
            return Solved(choices.allowed(chosen), result.status == 0)
        losing = np.argsort(leads)[:_ADDED_RIVALS]
        rivals = np.concatenate([rivals, losing[np.isfinite(leads[losing])]])
    return Solved(None, False)


class _Sets:
    """After pooling it matters only which cells leave and which come: one choice for each, and as many of both."""

    def __init__(self, gains: Gains) -> None:
        self.effects = np.concatenate([-gains.leaving, gains.coming[0].T])
        self._cells = len(gains.leaving)
        self.counted = (np.arange(len(self.effects)) < self._cells).astype(float)
        self.rule = (2 * self.counted - 1, 0, 0)

    def allowed(self, chosen: np.ndarray) -> np.ndarray:
        return chosen[: self._cells, None] & chosen[self._cells :]


class _Pairs:
    """One choice for each pair that could be among `most` edits, and no cell of either image twice."""

    def __init__(self, gains: Gains, rivals: np.ndarray, most: int, margin: float) -> None:
        from scipy.sparse import csr_array

        others = gains.most(rivals, most)
        table = gains.coming[:, rivals].swapaxes(1, 2) - gains.leaving[:, None, rivals]
        self._useful = (gains.leads[rivals] + others + table >= margin).all(2)
        cells, sources = np.nonzero(self._useful)
        self.effects, self.counted = gains.coming[cells, :, sources] - gains.leaving[cells], np.ones(len(cells))
        places = np.concatenate([cells, len(table) + sources]), np.tile(np.arange(len(cells)), 2)
        self.rule = (csr_array((np.ones(2 * len(cells)), places), (sum(self._useful.shape), len(cells))), 0, 1)

    def allowed(self, chosen: np.ndarray) -> np.ndarray:
        allowed = np.zeros_like(self._useful)
        allowed[self._useful] = chosen
        return allowed
