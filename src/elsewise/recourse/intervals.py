"""Estimates with their 95% confidence intervals. What the sample is too small to tell is NaN."""

from typing import NamedTuple

import numpy as np
from scipy.stats import binom, norm

LEVEL = 0.95
_TAILS = np.array([1 - LEVEL, 1 + LEVEL]) / 2
_Z = float(norm.ppf(_TAILS[1]))
_RESAMPLES = 999
_FEWEST_RESAMPLED, _MOST_RESAMPLED = 5, 2_000


class Estimate(NamedTuple):
    value: float = np.nan
    low: float = np.nan
    high: float = np.nan

    def less(self, other: "Estimate") -> "Estimate":
        """Return the difference between two separate groups. For two Wilson intervals, this is Newcombe's."""
        gap = self.value - other.value
        below = np.hypot(self.value - self.low, other.high - other.value)
        above = np.hypot(self.high - self.value, other.value - other.low)
        return Estimate(gap, gap - below, gap + above)


def share(count: int, among: int) -> Estimate:
    """Wilson's interval."""
    if not among:
        return Estimate()
    middle = (count + _Z**2 / 2) / (among + _Z**2)
    reach = _Z * np.sqrt(count * (among - count) / among + _Z**2 / 4) / (among + _Z**2)
    return Estimate(count / among, middle - reach if count else 0.0, middle + reach if count < among else 1.0)


def quantile(ascending: np.ndarray, level: float) -> Estimate:
    """The interval runs between two of the values, and holds for any distribution."""
    if not len(ascending):
        return Estimate()
    places = binom.ppf(_TAILS, len(ascending), level).astype(int) - [1, 0]
    ends = (ascending[place] if 0 <= place < len(ascending) else np.nan for place in places)
    return Estimate(np.quantile(ascending, level), *ends)


def mean(costs: np.ndarray, seed: int) -> Estimate:
    """A studentised bootstrap, since costs are skewed; for many costs, the normal interval that it tends to."""
    if len(costs) < _FEWEST_RESAMPLED:
        return Estimate(costs.mean()) if len(costs) else Estimate()
    centre, spread = costs.mean(), costs.std(ddof=1)
    if np.ptp(costs) == 0:
        return Estimate(centre, centre, centre)
    if len(costs) > _MOST_RESAMPLED:
        ends = np.array([_Z, -_Z]) / np.sqrt(len(costs))
    else:
        resamples = np.random.default_rng(seed).choice(costs, (_RESAMPLES, len(costs)))
        spreads = np.where(np.ptp(resamples, axis=1) > 0, resamples.std(1, ddof=1), 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            ends = np.nanquantile((resamples.mean(1) - centre) / spreads, _TAILS[::-1], method="nearest")
    low, high = centre - ends * spread
    return Estimate(centre, max(low, 0.0), high if np.isfinite(high) else np.nan)
