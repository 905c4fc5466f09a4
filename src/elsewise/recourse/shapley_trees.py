"""The compiled loop for exact interventional Shapley values of trees, by raw column.

A mixture of a row and a reference row reaches a leaf if the columns on which the reference strays from the leaf's path
come from the row, and those on which the row strays come from the reference. That game has a closed form in the two
sets' sizes. Rows that stray on the same columns share their values, so the work does not grow as rows times references.
"""

from math import comb

import numba
import numpy as np

from elsewise.tables.structure import Trees

MOST_COLUMNS_ON_A_PATH = 63  # The columns on which a row strays are the bits of one integer.
_MOST_COLUMNS_TABLED = 16


def depth_of(trees: Trees) -> int:
    nodes, depth = trees.roots, 0
    while len(nodes := nodes[trees.feature[nodes] >= 0]):
        nodes, depth = np.concatenate([trees.left[nodes], trees.right[nodes]]), depth + 1
    return depth


def tree_values(
    trees: Trees, leaves: np.ndarray, owners: np.ndarray, depth: int, features: np.ndarray, values: np.ndarray
) -> float:
    """Add to `values` (columns, rows), and return the reference's mean. `features` has the rows, then the reference."""
    sizes = range(min(depth, len(values)) + 1)
    # Of `own` and `other` columns in a random order, the chance that a given one of the first kind comes last of its
    # kind, and before all of the other kind.
    chances = np.array([[own and 1 / (own * comb(own + other, own)) for other in sizes] for own in sizes], float)
    # One set of types, so that the loop is compiled once for all libraries.
    links = (np.array(part, np.int64) for part in (trees.roots, trees.feature, trees.left, trees.right, trees.table))
    sides = (
        np.array(trees.threshold, float),
        np.array(trees.missing_left, bool),
        np.array(trees.tables, bool, order="C"),
    )
    return _walk(*links, *sides, leaves, owners, depth, chances, features, values)


@numba.njit(cache=True, nogil=True)
def _walk(
    roots: np.ndarray,
    feature: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    table: np.ndarray,
    threshold: np.ndarray,
    missing_left: np.ndarray,
    tables: np.ndarray,
    leaves: np.ndarray,
    owners: np.ndarray,
    depth: int,
    chances: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
) -> float:
    rows, everyone = values.shape[1], features.shape[1]
    strays = np.zeros((depth + 1, everyone), np.int64)
    path, lengths = np.zeros(depth + 1, np.int64), np.zeros(depth + 1, np.int64)  # Distinct columns; how many by level.
    nodes, visits = np.zeros(depth + 1, np.int64), np.zeros(depth + 1, np.int64)
    seen = np.full(1 << _MOST_COLUMNS_TABLED, -1, np.int64)
    patterns, counts, kinds = np.zeros(everyone, np.int64), np.zeros(everyone, np.int64), np.zeros(everyone, np.int64)
    shares = np.zeros((len(chances), rows))
    baseline = 0.0
    for root in roots:
        level, nodes[0], visits[0] = 0, root, 0
        while level >= 0:
            node, length = nodes[level], lengths[level]
            if feature[node] >= 0 and visits[level] < 2:
                goes_left, slot = visits[level] == 0, 0
                path[length] = owners[feature[node]]
                while path[slot] != path[length]:
                    slot += 1
                cells, before, after, bit = features[feature[node]], strays[level], strays[level + 1], 1 << slot
                if table[node] < 0:
                    _split(cells, threshold[node], missing_left[node], goes_left, bit, before, after)
                else:
                    _look_up(cells, tables[table[node]], missing_left[node], goes_left, bit, before, after)
                visits[level] += 1
                level += 1
                nodes[level], visits[level] = left[node] if goes_left else right[node], 0
                lengths[level] = max(length, slot + 1)
                continue
            if feature[node] < 0 and leaves[node] != 0:
                ours = _distinct(strays[level, :rows], length, seen, patterns, counts, kinds)
                theirs = _distinct(strays[level, rows:], length, seen, patterns[rows:], counts[rows:], kinds[rows:])
                others, often = patterns[rows : rows + theirs], counts[rows : rows + theirs]
                worth = leaves[node] / (everyone - rows)
                for other in range(theirs):
                    baseline += worth * often[other] * (others[other] == 0)
                _share_out(patterns[:ours], others, often, length, chances, shares)
                for slot in range(length):
                    total, share = values[path[slot]], shares[slot]
                    for row in range(rows):
                        total[row] += worth * share[np.uint64(kinds[row])]
            level -= 1
    return baseline


@numba.njit
def _split(
    cells: np.ndarray, threshold: float, missing_left: bool, left: bool, bit: int, before: np.ndarray, after: np.ndarray
) -> None:
    for row in range(len(cells)):
        goes_left = (cells[row] <= threshold) | (missing_left & np.isnan(cells[row]))
        after[row] = before[row] | (bit if goes_left != left else 0)


@numba.njit
def _look_up(
    cells: np.ndarray,
    table: np.ndarray,
    missing_left: bool,
    left: bool,
    bit: int,
    before: np.ndarray,
    after: np.ndarray,
) -> None:
    for row in range(len(cells)):
        cell = cells[row]
        known = 0 <= cell < len(table) - 1 and cell == np.floor(cell)
        goes_left = missing_left if np.isnan(cell) else table[int(cell) if known else len(table) - 1]
        after[row] = before[row] | (bit if goes_left != left else 0)


@numba.njit
def _distinct(
    strays: np.ndarray, length: int, seen: np.ndarray, patterns: np.ndarray, counts: np.ndarray, kinds: np.ndarray
) -> int:
    """Fill in the distinct patterns, how often each occurs and which each row has, and return how many there are."""
    if length > _MOST_COLUMNS_TABLED:
        for row in range(len(strays)):
            patterns[row], counts[row], kinds[row] = strays[row], 1, row
        return len(strays)
    found = 0
    for row in range(len(strays)):
        pattern = np.uint64(strays[row])
        if seen[pattern] < 0:
            seen[pattern], patterns[found], counts[found] = found, strays[row], 0
            found += 1
        kinds[row] = seen[pattern]
        counts[np.uint64(seen[pattern])] += 1
    for kind in range(found):
        seen[patterns[kind]] = -1
    return found


@numba.njit
def _share_out(
    ours: np.ndarray, theirs: np.ndarray, counts: np.ndarray, length: int, chances: np.ndarray, shares: np.ndarray
) -> None:
    for kind in range(len(ours)):
        own, loss = ours[kind], 0.0
        for slot in range(length):
            shares[slot, kind] = 0.0
        # In deep trees most leaves are out of every mixture's reach, and this test runs on vectors.
        reached = False
        for other in range(len(theirs)):
            reached |= own & theirs[other] == 0
        if not reached:
            continue
        from_reference = _count_bits(own)
        for other in range(len(theirs)):
            if own & theirs[other] == 0:
                from_row = _count_bits(theirs[other])
                loss += counts[other] * chances[from_reference, from_row]
                for slot in range(length):
                    shares[slot, kind] += (
                        (theirs[other] >> slot & 1) * counts[other] * chances[from_row, from_reference]
                    )
        for slot in range(length):
            shares[slot, kind] -= (own >> slot & 1) * loss


@numba.njit
def _count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits, count = bits & (bits - 1), count + 1
    return count
