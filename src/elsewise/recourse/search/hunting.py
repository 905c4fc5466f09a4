"""One row's search: rounds of local models, guesses and shrinking, and then the model's final word."""

from dataclasses import dataclass

import numpy as np

from elsewise.recourse.search.asking import Ask, Asking, Reply
from elsewise.recourse.search.clock import Clock
from elsewise.recourse.search.curves import Curves
from elsewise.recourse.search.guesses import mutants, strangers
from elsewise.recourse.search.menus import Menu
from elsewise.recourse.search.shrinking import Shrinker

TIE = 1e-9
PROGRESS = 0.99  # A round counts as a gain if it brings the cost below this share.
SHRINKING_ROUNDS = 8  # After these, changes are only dropped.


@dataclass(frozen=True)
class Effort:
    """The candidates of each kind in a round, and the rounds: a search stops after `patience` of them with no gain."""

    anchors: int = 2
    curve_points: int = 160
    sums: int = 60
    width: int = 2
    mutants: int = 150
    strangers: int = 48
    patience: int = 2
    rounds: int = 10


class Hunt:
    def __init__(self, menu: Menu, data: np.ndarray, effort: Effort, clock: Clock, seed: int) -> None:
        self.menu, self.data, self.effort, self.clock = menu, data, effort, clock
        row = np.nan_to_num(menu.own, nan=np.inf) + 0.0
        self.random = np.random.default_rng([seed, *row.view(np.uint32)])
        self.shrinker = Shrinker(menu)
        # All that has been scored and keeps to the actions.
        self.codes, self.cost, self.margin = np.empty((0, len(row))), np.empty(0), np.empty(0)
        self.valid = np.empty(0, bool)
        self.ties_win: bool | None = None
        self.best, self.bound = menu.own, np.inf
        self._support_keys = self.random.integers(2**40, size=len(row))
        self._anchored: set[bytes] = set()
        self._supports: list[int] = []

    def run(self, starts: np.ndarray) -> Asking[np.ndarray | None]:
        yield from self._explore(starts)
        return (yield from self._close()) if self.valid.any() else None

    def _explore(self, starts: np.ndarray) -> Asking[None]:
        menu, effort = self.menu, self.effort
        guesses = [menu.projected(starts), strangers(menu, self.data, effort.strangers, self.random)]
        anchors, stale, flat = [menu.own], 0, False
        for turn in range(4 * effort.rounds):
            before, plan = self.bound, self.best
            points = effort.curve_points * (1 if turn else 2)
            curves = [Curves.around(menu, anchor, self.bound, points, self.random) for anchor in anchors]
            guessed = np.vstack(guesses)
            parts = [(guessed, menu.own, self.bound), (self.shrinker.smaller(plan, 12), plan, self.bound)]
            parts += [(curve.codes, curve.anchor, np.inf) for curve in curves]
            reply = yield _joined(parts, urgent=0 if turn else len(starts))
            valid = yield from self._record(reply)
            ends = np.cumsum([len(part[0]) for part in parts])
            self.shrinker.learn(plan, valid[ends[0] : ends[1]])

            # A margin that only tells yes from no shows no way, so the search needs more tries.
            flat = len(np.unique(self.margin)) <= 2
            stale = 0 if self.bound < PROGRESS * before or not turn else stale + 1
            patience = effort.patience * (3 if flat or np.isinf(self.bound) else 1)
            if stale >= patience or turn + 1 >= effort.rounds * (3 if flat else 1) or self.clock.closing():
                return
            guesses = [self._mutants(effort.mutants * (4 if flat else 1))]
            for curve, start, end in zip(curves, ends[1:], ends[2:]):
                scored = reply[start:end]
                guesses += [curve.best_sums(scored, self.bound, effort.sums, effort.width), curve.crossings(scored)]
            if np.isinf(self.bound):
                guesses.append(strangers(menu, self.data, effort.strangers * 4 ** min(turn + 1, 2), self.random))
            anchors = self._anchors(turn, flat)

    def _record(self, reply: Reply) -> Asking[np.ndarray]:
        """Keep what was scored, and return which candidates are valid."""
        kept = np.isfinite(reply.cost) & ~np.isnan(reply.margin)
        valid, tied = kept & (reply.margin > TIE), kept & (np.abs(reply.margin) <= TIE)
        if self.ties_win is None and (tied & (reply.cost < self.bound)).any():
            verdict = yield _joined([(reply.codes[tied][:1], self.menu.own, np.inf)], final=True)
            self.ties_win = bool(verdict.margin[0] > 0)
        if self.ties_win:
            valid |= tied
        self.codes = np.vstack([self.codes, reply.codes[kept]])
        self.cost, self.margin = np.append(self.cost, reply.cost[kept]), np.append(self.margin, reply.margin[kept])
        self.valid = np.append(self.valid, valid[kept])
        self._adopt(reply, valid)
        # Dear plans have had their turn as parents.
        near = self.cost <= 2 * self.bound
        self.codes, self.cost, self.margin, self.valid = (
            part[near] for part in (self.codes, self.cost, self.margin, self.valid)
        )
        return valid

    def _adopt(self, reply: Reply, valid: np.ndarray) -> bool:
        cost = np.where(valid, reply.cost, np.inf)
        if not (cost < self.bound).any():
            return False
        self.best, self.bound = reply.codes[cost.argmin()].copy(), cost.min()
        return True

    def _leaders(self, among: np.ndarray, rank: np.ndarray, count: int) -> np.ndarray:
        """Return the first few plans by rank, but only one for each set of changed columns."""
        order = np.flatnonzero(among)
        order = order[np.argsort(rank[order], kind="stable")][:1000]
        _, firsts = np.unique(self._support(self.codes[order]), return_index=True)
        return order[np.sort(firsts)[:count]]

    def _support(self, codes: np.ndarray) -> np.ndarray:
        return self.menu.changed(codes) @ self._support_keys

    def _mutants(self, count: int) -> np.ndarray:
        cheapest = self._leaders(self.valid, self.cost, 8)
        nearest = self._leaders(~self.valid & (self.cost < self.bound), -np.round(self.margin, 9), 4)
        parents = self.codes[np.concatenate([cheapest[:1], cheapest[:2], cheapest, nearest])]
        return mutants(self.menu, parents, self.bound, count, self.random)

    def _anchors(self, turn: int, flat: bool) -> list[np.ndarray]:
        """Return the best plan, and cheaper ones that come closest to the goal by other columns."""
        anchors = []
        if np.isfinite(self.bound) and not flat and self.best.tobytes() not in self._anchored:
            anchors.append(self.best)
            self._supports.append(self._support(self.best))
        while len(anchors) < self.effort.anchors and not flat:
            share = (0.95, 0.6, 1.3)[(turn + len(anchors)) % 3]
            near = self._leaders(self.cost < share * self.bound, -np.round(self.margin, 9), len(self._supports) + 1)
            fresh = near[~np.isin(self._support(self.codes[near]), self._supports) | np.isinf(self.bound)]
            if not len(fresh):
                break
            anchors.append(self.codes[fresh[0]])
            self._supports.append(self._support(anchors[-1]))
        self._anchored.update(anchor.tobytes() for anchor in anchors)
        return anchors

    def _close(self) -> Asking[np.ndarray | None]:
        """Confirm the best plan, and shrink it until no change can be dropped or cut by a step."""
        valid = np.flatnonzero(self.valid)
        valid = valid[np.argsort(self.cost[valid], kind="stable")]
        # In case the final word differs from the margin's.
        reserves = self.codes[valid[np.unique(np.geomspace(1, len(valid), 12).astype(np.intp)) - 1]]
        self.bound = np.inf
        for turn in range(SHRINKING_ROUNDS + len(self.best)):
            plan = self.best
            dropped = self.shrinker.dropped(plan)
            smaller = self.shrinker.smaller(plan, 48) if turn < SHRINKING_ROUNDS else dropped[:0]
            parts = [(codes, plan, self.bound) for codes in (reserves[:1], dropped, smaller, reserves[1:])]
            reply = yield _joined(parts, final=True, urgent=1 + len(dropped))
            valid = (reply.margin > 0) & np.isfinite(reply.cost)
            if len(smaller):
                self.shrinker.learn(plan, valid[len(reserves[:1]) + len(dropped) :])
            if not self._adopt(reply, valid) or np.array_equal(plan, self.best, equal_nan=True) or self.clock.over():
                break
            reserves = reserves[:0]
        return self.best if np.isfinite(self.bound) else None


def _joined(parts: list[tuple[np.ndarray, np.ndarray, float]], final: bool = False, urgent: int = 0) -> Ask:
    """Each part has candidates, the plan that they were made from, and the cost that they must stay below."""
    return Ask(
        np.vstack([codes for codes, _, _ in parts]),
        np.vstack([codes != source for codes, source, _ in parts]),
        np.concatenate([np.full(len(codes), below) for codes, _, below in parts]),
        final,
        urgent,
    )
