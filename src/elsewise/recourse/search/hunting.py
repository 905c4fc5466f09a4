"""One row's search: rounds of local models, guesses and shrinking, and then the model's final word."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from elsewise.recourse.search.archive import Archive
from elsewise.recourse.search.asking import Ask, Asking, Reply
from elsewise.recourse.search.clock import Clock
from elsewise.recourse.search.curves import Curves
from elsewise.recourse.search.guesses import mutants, strangers
from elsewise.recourse.search.menus import Menu
from elsewise.recourse.search.shrinking import Shrinker

# In units of a usual margin. A float32 network's output varies with its batch, so a plan keeps clear of the boundary.
TIE, CLEARANCE = 1e-9, 1e-5
PROGRESS = 0.99  # A round counts as a gain if it brings the cost, or else the miss, below this share.
SHRINKING_ROUNDS = 8


@dataclass(frozen=True)
class Effort:
    """The candidates of each kind in a round, and the rounds: a search stops after `patience` of them with no gain."""

    anchors: int = 3
    curve_points: int = 160
    sums: int = 60
    mutants: int = 150
    strangers: int = 48
    patience: int = 2
    rounds: int = 10


class Hunt:
    def __init__(self, menu: Menu, data: np.ndarray, effort: Effort, clock: Clock, seed: int) -> None:
        self.menu, self.data, self.effort, self.clock = menu, data, effort, clock
        row = np.nan_to_num(menu.own, nan=np.inf) + 0.0
        self.random = np.random.default_rng([seed, *row.view(np.uint32)])
        self.shrinker, self.archive = Shrinker(menu), Archive(menu, self.random)
        self._shrunk, self._unit = self.archive.best, 0.0
        self._ties_win: bool | None = None

    def run(self, starts: np.ndarray) -> Asking[np.ndarray | None]:
        yield from self._explore(starts)
        for _ in range(SHRINKING_ROUNDS):
            if self._shrunk is self.archive.best or self.clock.under(0.2):
                break
            yield from self._round(self.shrinker.dropped(self.archive.best), [], 48)
        return (yield from self._confirm())

    def _explore(self, starts: np.ndarray) -> Asking[None]:
        menu, effort, archive, random = self.menu, self.effort, self.archive, self.random
        guesses = [menu.projected(starts), strangers(menu, self.data, effort.strangers, random)]
        anchors, stale, gap = [menu.own], 0, 0.0
        for turn in itertools.count():
            before, peak, points = archive.bound, archive.peak, effort.curve_points * (1 if turn else 2)
            curves = [Curves.around(menu, anchor, before, points, random) for anchor in anchors]
            replies = yield from self._round(np.vstack(guesses), curves, 12, urgent=0 if turn else len(starts))
            gap = gap if turn else -replies[0].margin[0]
            flat, narrow, lost = archive.flat, archive.narrow(gap), np.isinf(archive.bound)

            gained = archive.peak > PROGRESS * peak if lost and peak < 0 else archive.bound < PROGRESS * before
            stale = 0 if gained or not turn else stale + 1
            stretch = 3 if flat or narrow or lost else 1  # Where the curves show little, it takes more tries.
            if stale >= effort.patience * stretch or turn + 1 >= effort.rounds * stretch or self.clock.under(0.4):
                return
            guesses = [mutants(menu, archive.parents(), archive.bound, effort.mutants * (4 if flat else 1), random)]
            for curve, reply in zip(curves, replies):
                guesses.append(curve.best_sums(reply, archive.bound, effort.sums))
                guesses.append(curve.crossings(reply, 2 * CLEARANCE))
            if lost:
                guesses.append(strangers(menu, self.data, effort.strangers * 4 ** min(turn + 1, 2), random))
            anchors = [] if flat else archive.anchors(1 if narrow else effort.anchors, turn)
            anchors += archive.near_misses(effort.anchors, gap) if narrow else []

    def _round(self, guesses: np.ndarray, curves: list[Curves], points: int, urgent: int = 0) -> Asking[list[Reply]]:
        """Score guesses, smaller forms of the best plan and curves in one call. Return the replies to the curves."""
        plan, bound = self.archive.best, self.archive.bound
        parts = [(guesses, self.menu.own, bound), (self.shrinker.smaller(plan, points), plan, bound)]
        parts += [(curve.codes, curve.anchor, np.inf) for curve in curves]
        ends = np.cumsum([len(codes) for codes, _, _ in parts])
        # A curve says nothing without its anchor.
        reply = yield _joined(parts, urgent=[*range(urgent), *ends[1:-1]])
        self._shrunk, self._unit = plan, self._unit or _unit_of(reply.margin)
        reply = replace(reply, margin=reply.margin / self._unit)

        scored = np.isfinite(reply.cost) & ~np.isnan(reply.margin)
        tied = scored & (np.abs(reply.margin) <= TIE)
        if self._ties_win is None and (tied & (reply.cost < bound)).any():
            verdict = yield _joined([(reply.codes[tied][:1], self.menu.own, np.inf)], final=True)
            self._ties_win = bool(verdict.margin[0] > 0)
        valid = scored & (reply.margin > CLEARANCE) | tied & bool(self._ties_win)
        self.archive.add(reply[scored], valid[scored])
        self.shrinker.learn(plan, valid[ends[0] : ends[1]])
        return [reply[start:end] for start, end in itertools.pairwise(ends[1:])]

    def _confirm(self) -> Asking[np.ndarray | None]:
        """Have the model confirm the best plan, and drop changes from it until each is needed."""
        archive = self.archive
        valid = np.flatnonzero(archive.valid if archive.valid.any() else archive.margin >= -TIE)
        if not len(valid):
            return None
        valid = valid[np.argsort(archive.cost[valid], kind="stable")]
        # Dearer ones come too, in case the final word differs from the margin's.
        plans = archive.codes[valid[np.unique(np.geomspace(1, len(valid), 12).astype(np.intp)) - 1]]
        plan, archive.bound = plans[0], np.inf
        while True:
            dropped = self.shrinker.dropped(plan)
            parts = [(codes, plan, archive.bound) for codes in (plans[:1], dropped, plans[1:])]
            reply = yield _joined(parts, final=True, urgent=range(len(plans[:1]) + len(dropped)))
            improved = archive.adopt(reply, reply.margin > 0)
            if not improved or np.array_equal(plan, archive.best, equal_nan=True) or self.clock.under(0):
                return archive.best if np.isfinite(archive.bound) else None
            plan, plans = archive.best, plans[:0]


def _unit_of(margins: np.ndarray) -> float:
    """Return a usual size of margin, as a power of two so that rounding does not change it."""
    sizes = np.abs(margins)[(margins != 0) & (np.abs(margins) < 1e50)]
    return float(2 ** np.floor(np.log2(np.median(sizes)) + 0.1)) if len(sizes) else 1.0


def _joined(parts: list[tuple[np.ndarray, np.ndarray, float]], final: bool = False, urgent: Sequence[int] = ()) -> Ask:
    """Each part has candidates, the plan that they were made from, and the cost that they must stay below."""
    return Ask(
        np.vstack([codes for codes, _, _ in parts]),
        np.vstack([codes != source for codes, source, _ in parts]),
        np.concatenate([np.full(len(codes), below) for codes, _, below in parts]),
        final,
        urgent,
    )
