"""The greedy search on a linear head, and a bound on its edits. They are compiled on first use, and kept on disk.

`weights` are shaped (cells, classes, channels), or have one row for all cells after pooling. All sums are in float64.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy import ndarray

_BOUNDING_RIVALS = 8
Compiler = Callable[[Callable[..., Any]], Any]
_entry: Compiler = numba.njit(cache=True, nogil=True, error_model="numpy")
# These allocate nothing, so they do without numba's reference counts.
_BARE = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_inner: Compiler = numba.njit(**_BARE)
_summing: Compiler = numba.njit(fastmath={"reassoc", "contract"}, **_BARE)


@_entry
def walk(
    weights: ndarray, features: ndarray, sources: ndarray, targets: ndarray, logits: ndarray, bonus: ndarray,
    images: ndarray, steps: int, rounding: float,
    counts: ndarray, pairs: ndarray, odds: ndarray, close: ndarray, stuck: ndarray,
) -> None:  # fmt: skip
    """Make up to `steps` edits for each of `images`, and keep `logits` up to date. `bonus` may have no rows.

    The target's log-odds are concave in the features, so their tangent bounds what each edit reaches. It costs as much
    as one class, and only edits whose bound beats the best so far are worked out for all the classes.
    """
    (rows, classes, channels), cells, count = weights.shape, features.shape[1], sources.shape[1]
    by_channel, slopes, shares = np.empty((channels, count)), np.empty((rows, channels)), np.empty(classes)
    coming, leaving, tops = np.empty((rows, count)), np.empty(cells), np.empty(cells)
    came, left = np.empty((count if rows == 1 else 0, classes)), np.empty((cells, classes))
    after, rivals, no_bonus = np.empty(classes), np.empty(classes - 1, np.int64), np.zeros(count)
    for image in images:
        own, others, target, now = features[image], sources[image], targets[image], logits[image]
        _transpose(others, by_channel)
        came.fill(np.nan)
        left.fill(np.nan)
        for place in range(classes - 1):
            rivals[place] = place + (place >= target)
        for _ in range(min(steps, pairs.shape[1] - counts[image])):
            base, done = _log_odds(now, target, shares), counts[image]
            _project(weights, target, shares, own, by_channel, slopes, coming, leaving)
            for edit in range(done):
                leaving[pairs[image, edit, 0]] = np.inf
                for row in range(rows):
                    coming[row, pairs[image, edit, 1]] = -np.inf
            cell, source, top = done, done, -np.inf  # For a constant, numba would compile `_tried` again.
            for each in range(cells):
                extra = bonus[image, each] if len(bonus) else no_bonus
                tops[each], place = _largest(coming[each % rows], extra)
                if tops[each] - leaving[each] > top:
                    cell, source, top = each, place, tops[each] - leaving[each]
            if top == -np.inf:
                stuck[image] = True
                break
            # The edit with the highest bound sets the bar, a little low, so that an earlier one can still tie with it.
            best = _tried(weights, own, others, target, now, cell, source, -np.inf, rivals, came, left, after, shares)
            tie = 1e-12 * (1 + abs(now[target]) + abs(base) + abs(best))
            best += (bonus[image, cell, source] if len(bonus) else 0.0) - 1e3 * tie
            for each in range(cells):
                kept = base - leaving[each]
                if kept + tops[each] > best:
                    gains, extra = coming[each % rows], bonus[image, each] if len(bonus) else no_bonus
                    for other in range(count):
                        if kept + gains[other] + extra[other] > best:
                            bar = best + tie - extra[other]
                            got = _tried(weights, own, others, target, now, each, other, bar, rivals, came, left, after, shares)  # noqa: E501  # fmt: skip
                            if got > bar:
                                cell, source, best = each, other, got + extra[other]
            got = _tried(weights, own, others, target, now, cell, source, -np.inf, rivals, came, left, after, shares)
            pairs[image, done, 0], pairs[image, done, 1], odds[image, done], counts[image] = cell, source, got, done + 1
            top = -np.inf
            for each in range(classes):
                now[each], top = after[each], max(top, after[each])
            close[image] = now[target] >= top - rounding * (abs(top) + abs(now[target]))
            if close[image]:
                break


@_entry
def least_edits(
    weights: ndarray, features: ndarray, sources: ndarray, targets: ndarray, logits: ndarray, known: ndarray,
    rounding: float,
) -> ndarray:  # fmt: skip
    """Return for each image a count from 1 to `known` that no set of edits can beat. Near misses count as wins.

    Any few rivals give a true bound, so it takes those that are furthest ahead.
    """
    least, ahead = np.empty(len(known), np.int64), np.empty(logits.shape[1])
    no_bonus = np.zeros(len(ahead))
    for image in range(len(known)):
        target, now, least[image], short = targets[image], logits[image], 1, np.zeros(known[image])
        for each in range(len(ahead)):
            ahead[each] = now[each] - now[target]
        for _ in range(_BOUNDING_RIVALS):
            rival = _largest(ahead, no_bonus)[1]
            if least[image] == known[image] or ahead[rival] <= 0:
                break
            most, largest = most_gained(weights, features[image], sources[image], target, rival, known[image])
            slack = rounding * (abs(now[rival]) + abs(now[target]) + largest)
            for count in range(known[image]):
                short[count] = max(short[count], ahead[rival] - slack - most[count])
            while least[image] < known[image] and short[least[image]] > 0:
                least[image] += 1
            ahead[rival] = 0
    return least


@_entry
def most_gained(
    weights: ndarray, features: ndarray, sources: ndarray, target: int, rival: int, below: int
) -> tuple[ndarray, float]:
    """Return the most that each count of edits, from none, could gain on one rival; and the largest cell's part."""
    (rows, classes, channels), cells, count = weights.shape, len(features), len(sources)
    by_channel, slopes, shares = np.empty((channels, count)), np.empty((rows, channels)), np.zeros(classes)
    coming, leaving, shares[rival] = np.empty((rows, count)), np.empty(cells), 1
    _transpose(sources, by_channel)
    _project(weights, target, shares, features, by_channel, slopes, coming, leaving)
    of_cells, of_sources, largest = np.empty(cells), coming[0], 0.0
    for cell in range(cells):
        largest, of_cells[cell] = max(largest, abs(leaving[cell])), -leaving[cell]
        if rows > 1:  # Each cell with its best source, and each source with its best cell.
            gains, top = coming[cell], -np.inf
            for source in range(count):
                gain = gains[source] - leaving[cell]
                top, of_sources[source] = max(top, gain), max(of_sources[source], gain) if cell else gain
            of_cells[cell] = top
    most, by_cells, by_sources, no_bonus = np.zeros(below), 0.0, 0.0, np.zeros(max(cells, count))
    for edits in range(1, below):
        cell, source = _largest(of_cells, no_bonus)[1], _largest(of_sources, no_bonus)[1]
        by_cells, by_sources = by_cells + of_cells[cell], by_sources + of_sources[source]
        of_cells[cell] = of_sources[source] = -np.inf
        most[edits] = min(by_cells, by_sources) if rows > 1 else by_cells + by_sources
    return most, largest


@_inner
def _tried(
    weights: ndarray, features: ndarray, sources: ndarray, target: int, logits: ndarray, cell: int, source: int,
    bar: float, rivals: ndarray, came: ndarray, left: ndarray, after: ndarray, shares: ndarray,
) -> float:  # fmt: skip
    """Return the log-odds after an edit, with its logits in `after`; or −inf once one rival keeps them below `bar`.

    `came` and `left` remember what sources and cells add to each class, and are NaN where that is not yet known.
    """
    row = cell if len(weights) > 1 else 0
    for place in range(-1, len(rivals)):
        each = target if place < 0 else rivals[place]
        if math.isnan(left[cell, each]):
            left[cell, each] = _dot(weights[row, each], features[cell])
        coming = came[source, each] if len(came) else np.nan
        if math.isnan(coming):
            coming = _dot(weights[row, each], sources[source])
            if len(came):
                came[source, each] = coming
        after[each] = logits[each] + (coming - left[cell, each])
        if place >= 0 and after[target] - after[each] <= bar:
            rivals[0], rivals[place] = each, rivals[0]  # It is likely to rule out the next edit too.
            return -np.inf
    return _log_odds(after, target, shares)


@_inner
def _log_odds(logits: ndarray, target: int, shares: ndarray) -> float:
    """Return the target's log-odds, with each rival's share of the odds against it in `shares`."""
    top, total = -np.inf, 0.0
    for each in range(len(logits)):
        if each != target:
            top = max(top, logits[each])
    for each in range(len(logits)):
        shares[each] = 0.0 if each == target else math.exp(logits[each] - top)
        total += shares[each]
    for each in range(len(logits)):
        shares[each] /= total
    return logits[target] - top - math.log(total)


@_summing
def _project(
    weights: ndarray, target: int, shares: ndarray, features: ndarray, by_channel: ndarray,
    slopes: ndarray, coming: ndarray, leaving: ndarray,
) -> None:  # fmt: skip
    """Find what each source and each cell adds to the target's lead over a mixture of its rivals."""
    rows, classes, channels = weights.shape
    for row in range(rows):
        slope, sums = slopes[row], coming[row]
        for channel in range(channels):
            slope[channel] = weights[row, target, channel]
        for each in range(classes):
            share = shares[each]
            if share > 0:
                for channel in range(channels):
                    slope[channel] -= share * weights[row, each, channel]
        for source in range(len(sums)):
            sums[source] = 0
        for first in range(0, channels - 3, 4):  # Four at a time, since storing the sums is the slow part.
            a, b, c, d = by_channel[first], by_channel[first + 1], by_channel[first + 2], by_channel[first + 3]
            p, q, r, s = slope[first], slope[first + 1], slope[first + 2], slope[first + 3]
            for source in range(len(sums)):
                sums[source] += p * a[source] + q * b[source] + r * c[source] + s * d[source]
        for channel in range(channels - channels % 4, channels):
            for source in range(len(sums)):
                sums[source] += slope[channel] * by_channel[channel, source]
    for cell in range(len(features)):
        leaving[cell] = _dot(slopes[cell % rows], features[cell])


@_summing
def _dot(left: ndarray, right: ndarray) -> float:
    total = 0.0
    for place in range(len(left)):
        total += left[place] * right[place]
    return total


@_inner
def _largest(values: ndarray, extra: ndarray) -> tuple[float, int]:
    top, where = -np.inf, 0
    for place in range(len(values)):
        if values[place] + extra[place] > top:
            top, where = values[place] + extra[place], place
    return top, where


@_inner
def _transpose(values: ndarray, into: ndarray) -> None:
    for first in range(0, len(values), 16):  # In strips that stay in the cache.
        strip = values[first : first + 16]
        for column in range(values.shape[1]):
            line = into[column, first : first + 16]
            for row in range(len(strip)):
                line[row] = strip[row, column]
