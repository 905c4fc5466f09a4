"""Many rows' searches share each call of the model.

A row's search is a generator that yields an `Ask` and is sent the `Reply`. It sees no other row, so its result does not
depend on its batch.
"""

import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np
import pandas as pd

from elsewise.recourse.cases import Cases
from elsewise.recourse.search.clock import Clock, Pace
from elsewise.recourse.search.mending import mended
from elsewise.recourse.space import Space

MOST_CANDIDATES_PER_CALL = 2**16
GOLDEN_RATIO = (5**0.5 - 1) / 2


class Aim(Protocol):
    """`margin` guides the search, and is at least 0 where the aim is met, but for ties. `met` has the final word."""

    def margin(self, frame: pd.DataFrame) -> np.ndarray: ...

    def met(self, frame: pd.DataFrame) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Ask:
    """Candidates (n, J). Only those that keep to the actions and cost less than `below` (n,) reach the model."""

    codes: np.ndarray
    pinned: np.ndarray  # The cells that a repair changes last.
    below: np.ndarray
    final: bool = False  # Ask `met`, and give its answer as a margin of ±1.
    urgent: Sequence[int] = ()  # The places of those that go first when time is short.


@dataclass(frozen=True, eq=False)
class Reply:
    """The candidates as repaired. `margin` is NaN for those that did not reach the model.

    One with too many changes has an infinite `cost`, but does get a margin, which shows what a swap would gain.
    """

    codes: np.ndarray
    costs: np.ndarray
    cost: np.ndarray
    margin: np.ndarray

    def __getitem__(self, which: slice | np.ndarray) -> "Reply":
        return Reply(self.codes[which], self.costs[which], self.cost[which], self.margin[which])


Result = TypeVar("Result")
Asking = Generator[Ask, Reply, Result]


def answered(askers: list[Asking[Result]], cases: Cases, aim: Aim, clock: Clock, pace: Pace) -> list[Result]:
    """Run one generator for each case to its end."""
    results: dict[int, Result] = {}
    replies: dict = dict.fromkeys(range(len(askers)))
    while replies:
        asks = {}
        for owner, reply in replies.items():
            try:
                with np.errstate(invalid="ignore"):  # A cell that stays may be infinite.
                    asks[owner] = askers[owner].send(reply)
            except StopIteration as end:
                results[owner] = end.value
        replies = {}
        for final, score in ((False, aim.margin), (True, lambda frame: np.where(aim.met(frame), 1.0, -1.0))):
            if alike := {owner: ask for owner, ask in asks.items() if ask.final == final}:
                replies |= _replies(alike, cases, score, clock, pace)
    return [results[owner] for owner in range(len(askers))]


def ranking_cost(space: Space, costs: np.ndarray, changed: np.ndarray) -> np.ndarray:
    """Return the cost with a trace added, so that of two equally dear plans the one that does less ranks first."""
    total = costs.sum(axis=1)
    cost = costs.max(axis=1, initial=0) + 1e-7 * total if space.largest else total
    return cost * (1 + 1e-13 * changed.sum(axis=1)) + 1e-13 * changed.sum(axis=1)


def _replies(
    asks: dict[int, Ask], cases: Cases, score: Callable[[pd.DataFrame], np.ndarray], clock: Clock, pace: Pace
) -> dict[int, Reply]:
    space, sizes = cases.space, [len(ask.codes) for ask in asks.values()]
    owners = np.repeat(list(asks), sizes)
    codes, pinned, below = (
        np.concatenate([getattr(ask, part) for ask in asks.values()]) for part in ("codes", "pinned", "below")
    )
    codes = mended(cases, owners, codes, pinned)
    allowed = replace(cases, space=replace(space, most_changes=None)).allows(owners, codes)
    costs, changed = cases.costs(owners, codes), cases.changed(owners, codes)
    cost = ranking_cost(space, costs, changed)
    allowed &= np.isfinite(cost)
    if space.most_changes is not None:
        cost[changed[:, space.counted].sum(axis=1) > space.most_changes] = np.inf
    waiting = np.flatnonzero(allowed & ((cost < below) | np.isinf(below)))
    cost[~allowed] = np.inf

    margin = np.full(len(codes), np.nan)
    if len(waiting) > pace.fitting(clock.left / 3):
        waiting = waiting[np.argsort(np.concatenate([_turns(ask) for ask in asks.values()])[waiting], kind="stable")]
    # One round never takes much of the time that is left, so that a slow model gets several thin ones.
    enough = 0.8 * clock.left
    while len(waiting):
        size = min(max(pace.fitting(clock.left / 3), len(asks)), MOST_CANDIDATES_PER_CALL)
        now, waiting = waiting[:size], waiting[size:]
        start = time.perf_counter()
        scores = np.asarray(score(cases.frame(owners[now], codes[now])), float)
        margin[now] = np.nan_to_num(scores, nan=-1e100, posinf=1e100, neginf=-1e100)
        pace.note(len(now), time.perf_counter() - start)
        if len(waiting) and clock.left < max(enough, 0):
            clock.cut_short = True
            break
    whole, ends = Reply(codes, costs, cost, margin), np.cumsum(sizes)
    return {owner: whole[end - size : end] for owner, size, end in zip(asks, sizes, ends)}


def _turns(ask: Ask) -> np.ndarray:
    """Return an order in which the urgent candidates come first, and any first few of the rest are spread evenly."""
    turns = np.arange(len(ask.codes)) * GOLDEN_RATIO % 1
    turns[list(ask.urgent)] = -1 / np.arange(1, len(ask.urgent) + 1)
    return turns
