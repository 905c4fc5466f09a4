"""Rows in a space: where each may go, what that costs, and how a plan looks as a row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from elsewise.core.errors import InputError
from elsewise.recourse.clauses import AtLeast, Formula
from elsewise.recourse.coding import array_of, cells, codes_of, overwritten
from elsewise.recourse.levers import Kind, Lever
from elsewise.recourse.names import nearest
from elsewise.recourse.space import Space
from elsewise.tables.feeding import check_frame

__all__ = ["Cases", "cells"]


@dataclass(frozen=True, eq=False)
class Cases:
    """A cell may stay at its `own` code, or move to one of its lever's values from `low` to `high`, all (N, J).

    Where low > high it stays. The methods take candidates: `codes` (n, J), and in `owners` (n,) the case of each.
    """

    space: Space
    rows: pd.DataFrame
    own: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, space: Space, rows: pd.DataFrame) -> "Cases":
        check_frame(rows, "rows")
        own, low, high = np.empty((3, len(rows), len(space.levers)))
        held = np.empty(own.shape, bool)
        for place, lever in enumerate(space.levers):
            if lever.name not in rows.columns:
                raise InputError(f"The rows have no column {lever.name!r}. {nearest(lever.name, rows.columns)}")
            own[:, place] = codes = codes_of(lever, rows[lever.name])
            low[:, place] = lever.low if lever.falls else np.fmax(lever.low, lever.rounded_up(codes))
            high[:, place] = lever.high if lever.rises else np.fmin(lever.high, lever.rounded_down(codes))
            held[:, place] = lever.held(codes)
        stays = held | (low > high) | np.array([not lever.moves for lever in space.levers], bool)
        # Where a formula has a value although a source is missing or special, we cannot tell how it would follow.
        stuck = np.zeros(own.shape, bool)
        for formula in reversed(space.formulas):
            lacking = held[:, formula.sources].any(1) & ~held[:, formula.column] & (formula.program is not None)
            stuck[:, formula.sources] |= (lacking | stuck[:, formula.column])[:, None]
        return cls(space, rows, own, low, high).freezing(stays | stuck)

    def __len__(self) -> int:
        return len(self.own)

    def take(self, indices: Any) -> "Cases":
        indices = np.asarray(indices)
        indices = np.flatnonzero(indices) if indices.dtype == bool else indices.astype(np.intp)
        if np.array_equal(indices, np.arange(len(self))):
            return self
        return Cases(self.space, self.rows.take(indices), self.own[indices], self.low[indices], self.high[indices])

    def freezing(self, mask: np.ndarray) -> "Cases":
        steps = [float(lever.step) for lever in self.space.levers]
        return replace(self, low=np.where(mask, steps, self.low), high=np.where(mask, 0.0, self.high))

    def lacking(self, formula: Formula) -> np.ndarray:
        """Return the cases whose derived cell stays, since it is missing or special because one of its sources is."""
        held = [self.space.levers[place].held(self.own[:, place]) for place in (formula.column, *formula.sources)]
        return held[0] & np.any(held[1:], axis=0)

    def changed(self, owners: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return _differ(self.own[owners], codes)

    def completed(self, owners: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return a copy of `codes` in which linked and derived columns follow the others."""
        codes = np.array(codes, float)
        if self.space.links or self.space.formulas:
            own = self.own[owners]
            for link in self.space.links:
                codes[:, link.column] = link.follow(own, codes)
            for formula in self.space.formulas:
                codes[:, formula.column] = _recomputed(formula, own, codes, self.lacking(formula)[owners])[0]
        return codes

    def allows(self, owners: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return which candidates keep to all of the actions."""
        owners, own = np.asarray(owners), self.own[owners]
        changed = _differ(own, codes)
        allowed = np.asarray(self.holding(owners, codes).all(1))
        for place in np.flatnonzero(changed.any(0)):
            lever = self.space.levers[place]
            if lever.kind is not Kind.DERIVED:
                moved = np.flatnonzero(changed[:, place])
                new, case = codes[moved, place], owners[moved]
                within = (self.low[case, place] <= new) & (new <= self.high[case, place])
                allowed[moved] &= within & (lever.at(lever.multiples(new)) == new) & ~np.isin(new, lever.barred)
        for formula in self.space.formulas:
            due, touched = _recomputed(formula, own, codes, self.lacking(formula)[owners])
            right = np.isfinite(due) & np.isclose(codes[:, formula.column], due, rtol=1e-9, atol=0)
            allowed &= np.where(touched, right, ~changed[:, formula.column])
        if self.space.most_changes is not None:
            allowed &= changed[:, self.space.counted].sum(1) <= self.space.most_changes
        return allowed

    def holding(self, owners: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return which of the space's clauses each candidate makes true, (n, clauses)."""
        holds = np.zeros((len(self.space.clauses), len(codes)), bool)
        for true, clause, limits in zip(holds, self.space.clauses, self._limits):
            for option, limit in zip(clause.options, limits):
                if isinstance(option, AtLeast):
                    true |= np.nan_to_num(codes[:, option.columns]) @ np.array(option.weights) >= limit[owners]
                else:
                    slots = np.nan_to_num(codes[:, option.column], nan=limit.shape[1] - 1)
                    true |= limit[owners, slots.clip(0, limit.shape[1] - 1).astype(np.intp)]
        return holds.T

    def costs(self, owners: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return each cell's cost, which is infinite for a move to or from a cell that has no price."""
        own = self.own[owners]
        changed, costs = _differ(own, codes), np.zeros(own.shape)
        for place in np.flatnonzero(changed.any(0)):
            lever = self.space.levers[place]
            if lever.kind is Kind.DERIVED:
                continue
            moved = np.flatnonzero(changed[:, place])
            old, new = own[moved, place], codes[moved, place]
            priced = ~lever.held(old) & (new < len(lever.levels) if lever.is_category else np.isfinite(new))
            if not priced.all():
                costs[moved, place] = np.inf
                moved, old, new = moved[priced], old[priced], new[priced]
            if len(moved):
                costs[moved, place] = self.space.tariffs[place](old, new)
        return costs

    def cost(self, owners: np.ndarray, codes: np.ndarray) -> np.ndarray:
        costs = self.costs(owners, codes)
        return costs.max(1, initial=0) if self.space.largest else costs.sum(1)

    def frame(self, owners: np.ndarray, codes: np.ndarray) -> pd.DataFrame:
        """Return candidates as rows. A column keeps its dtype, unless that cannot hold a new value."""
        owners = np.asarray(owners, np.intp)
        changed = self.changed(owners, codes)
        columns = {}
        for place in np.flatnonzero(changed.any(0)):
            lever, moved = self.space.levers[place], np.ascontiguousarray(changed[:, place])
            new = codes[moved, place]
            if lever.is_category and (pool := self._pool(lever)) is not None and (new < len(lever.levels)).all():
                picks = owners.copy()
                picks[moved] = len(self) + new.astype(np.intp)
                columns[lever.name] = pool.take(picks)
            else:
                columns[lever.name] = overwritten(self._arrays[lever.name].take(owners), moved, lever, new)
        arrays = (columns[name] if name in columns else values.take(owners) for name, values in self._arrays.items())
        # pandas would take a bare array of objects for text or for dates.
        kept = (pd.Series(v, dtype=object, copy=False) if v.dtype == object else v for v in arrays)
        frame = pd.DataFrame(dict(enumerate(kept)), copy=False)
        frame.index, frame.columns = self.rows.index.take(owners), self.rows.columns
        return frame

    def _pool(self, lever: Lever) -> Any:
        """Return a column's cells followed by all its levels, if its dtype holds them. Taking text beats writing it."""
        if lever.name not in self._pools:
            values, places = self._arrays[lever.name], np.arange(len(self) + len(lever.levels))
            spare = places >= len(self)
            pool = overwritten(values.take(places * ~spare), spare, lever, np.arange(float(len(lever.levels))))
            self._pools[lever.name] = pool if pool.dtype == values.dtype else None
        return self._pools[lever.name]

    @cached_property
    def _pools(self) -> dict[Any, Any]:
        return {}

    @cached_property
    def _arrays(self) -> dict[Any, Any]:
        return {name: array_of(column) for name, column in self.rows.items()}

    @cached_property
    def _limits(self) -> list[list[np.ndarray]]:
        return [
            [option.floor(self.own) if isinstance(option, AtLeast) else option.members(self.own) for option in options]
            for options in (clause.options for clause in self.space.clauses)
        ]


def _differ(own: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return (own != codes) & ~(np.isnan(own) & np.isnan(codes))


def _recomputed(
    formula: Formula, own: np.ndarray, codes: np.ndarray, stays: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a derived column's codes, and where one of its sources has changed."""
    touched = np.asarray(_differ(own[:, formula.sources], codes[:, formula.sources]).any(1)) & ~stays
    due = own[:, formula.column].copy()
    if touched.any():
        due[touched] = formula.compute(codes[touched])
    return due, touched
