"""For a row with no plan, the constraints that stand in its way."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from elsewise.core.status import Status
from elsewise.recourse.cases import Cases
from elsewise.recourse.levers import Kind, Lever
from elsewise.recourse.ranges import stepped
from elsewise.recourse.sentences import number_in_words
from elsewise.recourse.solution import Solver, has_plan
from elsewise.recourse.space import Space

NOTHING_HELPS = "no plan was found even with every constraint lifted, within the data's range"
OUT_OF_TIME = "the time ran out before any blocker was found"
MOST_SOLVERS_KEPT = 16


@dataclass(frozen=True)
class Constraint:
    """It limits the "direction" or "range" of `columns`, or it is a "rule" or the limit on the number of "changes"."""

    text: str
    limits: str
    columns: tuple[int, ...] = ()


class Blockers:
    """`solver_for` makes a solver for the space of some cases, which are a sample of the data."""

    def __init__(
        self, space: Space, data: pd.DataFrame, sample: pd.DataFrame, solver_for: Callable[[Cases], Solver]
    ) -> None:
        own = Cases.of(space, data).own
        levers = [
            lever if place in space.fixed else _freed(lever, codes)
            for place, (lever, codes) in enumerate(zip(space.levers, own.T))
        ]
        self.space, self.free = space, replace(space, levers=tuple(levers))
        self.sample, self.solver_for = Cases.of(self.free, sample), solver_for
        self.constraints = _constraints(space, self.free)
        self._solvers: dict[frozenset[str], tuple[Space, Solver]] = {}

    def of(self, rows: pd.DataFrame, seconds: float) -> list[tuple[str, ...]]:
        """Name each constraint that blocks a row by itself, or else one set of them from which none can be spared."""
        cases, count = Cases.of(self.free, rows), len(self.constraints)
        deadline = time.monotonic() + seconds * len(rows)

        def tried(chosen: np.ndarray, lifted: np.ndarray) -> np.ndarray:
            left = (deadline - time.monotonic()) / max(len(chosen), 1)
            return self._statuses(cases.take(chosen), lifted, min(left, seconds / 4))

        unbound = tried(np.arange(len(rows)), np.ones((len(rows), count), bool))
        hopeful = np.flatnonzero(has_plan(unbound))
        alone = np.zeros((len(rows), count), bool)
        for place, only in enumerate(np.eye(count, dtype=bool)):
            alone[hopeful, place] = has_plan(tried(hopeful, np.tile(only, (len(hopeful), 1))))
        stubborn, together = hopeful[~alone[hopeful].any(axis=1)], np.ones((len(rows), count), bool)
        for place in range(count):
            together[stubborn, place] = False
            together[stubborn, place] = ~has_plan(tried(stubborn, together[stubborn]))
        texts = np.array([constraint.text for constraint in self.constraints], object)
        named: list[tuple[str, ...]] = [(OUT_OF_TIME if end == Status.TIMEOUT else NOTHING_HELPS,) for end in unbound]
        for row in hopeful:
            named[row] = tuple(texts[alone[row]]) or (", and ".join(texts[together[row]]),) * int(together[row].any())
        return named

    def _statuses(self, cases: Cases, lifted: np.ndarray, seconds: float) -> np.ndarray:
        """Return each case's status once its constraints in `lifted` (cases, constraints) are gone."""
        status = np.full(len(cases), Status.TIMEOUT, object)
        if seconds <= 0 or not len(cases):
            return status
        low, high = cases.low.copy(), cases.high.copy()
        limited = ((each, place, kept) for each, kept in zip(self.constraints, ~lifted.T) for place in each.columns)
        for constraint, place, kept in limited:
            if constraint.limits == "range":
                lever = self.space.levers[place]
                low[kept, place], high[kept, place] = (
                    np.fmax(low[kept, place], lever.low),
                    np.fmin(high[kept, place], lever.high),
                )
            elif constraint.limits == "direction":
                lever, own = self.space.levers[place], cases.own[kept, place]
                if not lever.falls:
                    low[kept, place] = np.fmax(low[kept, place], self.free.levers[place].rounded_up(own))
                if not lever.rises:
                    high[kept, place] = np.fmin(high[kept, place], self.free.levers[place].rounded_down(own))
        general = [place for place, constraint in enumerate(self.constraints) if not constraint.columns]
        kinds, which = np.unique(lifted[:, general], axis=0, return_inverse=True)
        for number, kind in enumerate(kinds):
            space, solver = self._without(frozenset(self.constraints[p].text for p, gone in zip(general, kind) if gone))
            chosen = np.flatnonzero(which.ravel() == number)
            freed = replace(cases, space=space, low=low, high=high).freezing(low > high).take(chosen)
            status[chosen] = solver.solve(freed, seconds).status
        return status

    def _without(self, gone: frozenset[str]) -> tuple[Space, Solver]:
        if gone not in self._solvers:
            if len(self._solvers) == MOST_SOLVERS_KEPT:
                del self._solvers[next(iter(self._solvers))]
            space = replace(
                self.free,
                clauses=tuple(clause for clause in self.free.clauses if _rule_text(clause.rule) not in gone),
                links=tuple(link for link in self.free.links if _rule_text(link.rule) not in gone),
                most_changes=None if _limit_text(self.free) in gone else self.free.most_changes,
                largest=False,
            )
            self._solvers[gone] = space, self.solver_for(replace(self.sample, space=space))
        return self._solvers[gone]


def _freed(lever: Lever, codes: np.ndarray) -> Lever:
    """Return a lever that moves both ways, over at least the data's range."""
    seen = codes[~lever.held(codes) & ~np.isin(codes, lever.barred)]
    if lever.kind is Kind.DERIVED or not len(seen) or seen.min() == seen.max() or lever.low > lever.high:
        return lever
    wider = (
        stepped(lever, min(lever.low, seen.min()), max(lever.high, seen.max()), lever.step)
        if not lever.is_category
        else replace(lever, low=min(lever.low, seen.min()), high=max(lever.high, seen.max()))
    )
    return replace(wider, rises=True, falls=True)


def _constraints(space: Space, free: Space) -> list[Constraint]:
    """Frozen columns come first, so that a set of blockers names them only where nothing else will do."""
    # A one-hot group is one category: it is frozen as a whole, and to have two on is no plan.
    still = [each for each in space.groups if each.name and not any(space.levers[at].moves for at in each.places)]
    frozen = [Constraint(f"{group.name} is frozen", "direction", group.places) for group in still]
    others = []
    for place, (lever, freed) in enumerate(zip(space.levers, free.levers)):
        if not freed.moves or any(place in group.places for group in still):
            continue
        if not lever.moves:
            frozen.append(Constraint(f"{lever.name} is frozen", "direction", (place,)))
        elif not (lever.rises and lever.falls):
            others.append(
                Constraint(f"{lever.name} may only {'rise' if lever.rises else 'fall'}", "direction", (place,))
            )
        if lever.moves and (lever.low, lever.high) != (freed.low, freed.high):
            low, high = (
                lever.levels[int(end)] if lever.is_category else number_in_words(end) for end in (lever.low, lever.high)
            )
            others.append(Constraint(f"{lever.name} is bounded from {low} to {high}", "range", (place,)))
    rules, structural = dict.fromkeys(clause.rule for clause in space.clauses), {group.rule for group in space.groups}
    others += [Constraint(_rule_text(rule), "rule") for rule in rules if rule not in structural]
    return frozen + others + [Constraint(_limit_text(space), "changes")] * (space.most_changes is not None)


def _rule_text(rule: str) -> str:
    return f"the rule {rule}"


def _limit_text(space: Space) -> str:
    return f"at most {space.most_changes} of the columns may change"
