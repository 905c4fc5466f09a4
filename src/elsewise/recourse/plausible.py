"""Plans that stay where the data is."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from elsewise.core.errors import InputError
from elsewise.recourse.cases import Cases
from elsewise.recourse.levers import Kind
from elsewise.recourse.search.asking import Aim
from elsewise.recourse.search.solvers import Search
from elsewise.recourse.search.stricter import Stricter
from elsewise.recourse.solution import Solution, Solver

NEIGHBOURS = 3
SHARE = 0.9
LEAST_VARIANCE = 0.05  # Added in every direction, so that columns which nearly repeat each other leave some room.
MOST_ROWS, FEWEST_ROWS = 2000, 20
MOST_LEVELS = 32  # Rarer categories share one place.
# On this grid float32 sums are exact, so that a distance does not depend on the batch that it is computed in.
RESOLUTION = 64
LIMIT = "elsewise: the limit of distance"


class Crowd:
    """Real rows, and how far a row is from its few nearest. Numbers are whitened, and another category counts 1."""

    def __init__(self, real: Cases) -> None:
        self.space, codes = real.space, np.ma.masked_invalid(real.own)
        for column, lever in enumerate(self.space.levers):
            codes[np.isin(real.own[:, column], lever.special), column] = np.ma.masked
        self.centre, spread = codes.mean(axis=0).filled(0), codes.std(axis=0).filled(0)
        self.spread = np.where(spread > 0, spread, 1)
        self.marks = [
            pd.Series(real.own[:, column]).value_counts().index[:MOST_LEVELS].to_numpy()
            if lever.kind is Kind.UNORDERED
            else lever.special
            for column, lever in enumerate(self.space.levers)
        ]
        self.gaps = np.isnan(real.own).any(axis=0)
        numbers = self._parts(real.own)[0]
        variances, axes = np.linalg.eigh(numbers.T @ numbers / len(numbers))
        self._whitening = axes * np.sqrt((1 + LEAST_VARIANCE) / (variances + LEAST_VARIANCE))
        points = self._points(real.own)
        self._real = np.vstack([-2 * points.T, (points**2).sum(axis=1)])
        self.radius = float(np.quantile(self._distances(real.own, skip=1), SHARE))

    def distances(self, frame: pd.DataFrame) -> np.ndarray:
        return self._distances(Cases.of(self.space, frame).own)

    def _distances(self, codes: np.ndarray, skip: int = 0) -> np.ndarray:
        points, nearest = self._points(codes), np.empty((len(codes), skip + NEIGHBOURS))
        for first in range(0, len(points), 128):
            block = points[first : first + 128]
            squares, rows = block @ self._real[:-1] + self._real[-1], np.arange(len(block))
            for rank in range(skip + NEIGHBOURS):
                places = squares.argmin(axis=1)
                nearest[first + rows, rank], squares[rows, places] = squares[rows, places], np.inf
        return np.sqrt(np.maximum(nearest[:, skip:] + (points**2).sum(axis=1, keepdims=True), 0)).mean(axis=1)

    def _points(self, codes: np.ndarray) -> np.ndarray:
        numbers, marks = self._parts(codes)
        points = np.hstack([numbers @ self._whitening, marks * 0.5**0.5])
        return (np.rint(points * RESOLUTION) / RESOLUTION).astype(np.float32)

    def _parts(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers in deviations, and marks for categories, special codes and missing cells."""
        marked = [codes[:, [column]] == marks for column, marks in enumerate(self.marks)]
        numbers = np.nan_to_num((codes - self.centre) / self.spread).clip(-1e3, 1e3)
        numbers[np.column_stack([marks.any(axis=1) for marks in marked])] = 0
        scaled = [lever.kind is not Kind.UNORDERED for lever in self.space.levers]
        return numbers[:, scaled], np.hstack([np.isnan(codes[:, self.gaps]), *marked])


@dataclass(frozen=True, eq=False)
class InCrowd:
    """An aim, within each row's own limit of distance. `unit` is a usual difference between two margins."""

    aim: Aim
    crowd: Crowd
    unit: float

    def margin(self, frame: pd.DataFrame) -> np.ndarray:
        margin, excess = self.aim.margin(frame.drop(columns=LIMIT)), self._excess(frame)
        # Outside the limit, going past the goal makes up for nothing.
        return np.where(excess > 0, np.minimum(margin, 0) - self.unit * (excess + 1e-3), margin)

    def met(self, frame: pd.DataFrame) -> np.ndarray:
        return self.aim.met(frame.drop(columns=LIMIT)) & (self._excess(frame) <= 0)

    def _excess(self, frame: pd.DataFrame) -> np.ndarray:
        return self.crowd.distances(frame) - frame[LIMIT].to_numpy()


class Plausible(Stricter):
    """A plan must end as near to real rows as most of those are to each other, or as its row is already."""

    def __init__(self, aim: Aim, data: pd.DataFrame, inner: Solver, data_cases: Cases, seed: int = 0) -> None:
        if len(data) < FEWEST_ROWS:
            raise InputError(
                f"The data has {len(data)} rows, too few to tell what is plausible. Give at least {FEWEST_ROWS}."
            )
        self.crowd = Crowd(Cases.of(data_cases.space, data.sample(min(len(data), MOST_ROWS), random_state=seed)))
        margins = aim.margin(data_cases.rows.iloc[:100])
        margins = margins[np.isfinite(margins)]
        unit = float(margins.std()) if len(margins) else 0.0
        self.about = {"neighbours": NEIGHBOURS, "share": SHARE, "distance": round(self.crowd.radius, 3)}
        super().__init__(inner, Search(InCrowd(aim, self.crowd, unit or 1.0), data_cases, seed))

    def solve(self, cases: Cases, seconds: float) -> Solution:
        # An aim sees only frames, so each row carries its limit along as a column that no model reads.
        limits = np.maximum(self.crowd.distances(cases.rows), self.crowd.radius)
        return super().solve(replace(cases, rows=cases.rows.assign(**{LIMIT: limits})), seconds)
