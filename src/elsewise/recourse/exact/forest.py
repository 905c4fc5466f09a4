"""A head of trees as the kernels take it: distinct tests on cells of columns, and nodes that point to them."""

from dataclasses import dataclass

import numpy as np

from elsewise.recourse.exact.kernels.layout import TEST
from elsewise.recourse.exact.partitions import Partition, partition_of
from elsewise.recourse.space import Space
from elsewise.tables.structure import Structure, Trees


@dataclass(frozen=True, eq=False)
class Forest:
    trees: int
    links: np.ndarray
    leaves: np.ndarray
    tests: np.ndarray
    nodes: np.ndarray  # One of the head's nodes for each test.
    flipped: np.ndarray
    partitions: dict[int, Partition]
    patterns: np.ndarray
    words: int
    depth: int

    @classmethod
    def empty(cls, conditions: int) -> "Forest":
        nothing, leaves = np.zeros(0, bool), np.zeros((0, conditions))
        return cls(0, np.zeros(0, np.int32), leaves, np.zeros(0, TEST), np.zeros(0, int), nothing, {}, nothing, 0, 0)


def forest_of(structure: Structure, trees: Trees, weights: np.ndarray, space: Space, varies: np.ndarray) -> Forest:
    """`weights` (conditions, scores) turn the leaves into gains, and `varies` marks the levers that may change."""
    inner, outer = np.flatnonzero(trees.feature >= 0), np.flatnonzero(trees.feature < 0)
    keys = np.stack([part[inner] for part in (trees.missing_left, trees.table, trees.threshold, trees.feature)])
    order = np.lexsort(keys)
    fresh = np.ones(len(order), bool)
    fresh[1:] = (keys[:, order[1:]] != keys[:, order[:-1]]).any(axis=0)
    nodes, test_of = inner[order[fresh]], np.empty(len(inner), np.intp)
    test_of[order] = np.cumsum(fresh) - 1

    tests, flipped = np.zeros(len(nodes), TEST), np.zeros(len(nodes), bool)
    partitions, patterns, filled, words = {}, [np.zeros(0, bool)], 0, 0
    for place, lever in enumerate(space.levers):
        own = np.flatnonzero(np.isin(trees.feature[nodes], structure.features.get(lever.name, ())))
        if not len(own):
            continue
        partition = partition_of(lever, structure, trees, nodes[own]) if varies[place] else Partition.whole(len(own))
        partitions[place], flipped[own] = partition, partition.flipped
        tests["column"][own], tests["shared_cut"][own] = place, partition.cuts
        if partition.patterns is not None:
            cells = len(partition.starts)
            each = (cells + 2) // 64 + 2
            tests["first_pattern"][own] = filled + cells * np.arange(len(own))
            tests["first_word"][own] = words + each * np.arange(len(own))
            patterns.append(partition.patterns.ravel())
            filled, words = filled + cells * len(own), words + each * len(own)

    address = np.empty(len(trees.feature), np.int32)
    address[inner], address[outer] = len(trees.roots) + 3 * np.arange(len(inner)), ~np.arange(len(outer))
    left, right, flip = address[trees.left[inner]], address[trees.right[inner]], flipped[test_of]
    body = np.stack([test_of, np.where(flip, right, left), np.where(flip, left, right)], axis=1)
    links = np.concatenate([address[trees.roots], body.ravel()]).astype(np.int32)
    leaves = np.ascontiguousarray(trees.value[outer] @ weights.T)
    return Forest(
        len(trees.roots),
        links,
        leaves,
        tests,
        nodes,
        flipped,
        partitions,
        np.concatenate(patterns),
        words,
        _depth(trees),
    )


def _depth(trees: Trees) -> int:
    depth, level = 0, trees.roots
    while len(level := level[trees.feature[level] >= 0]):
        depth, level = depth + 1, np.concatenate([trees.left[level], trees.right[level]])
    return depth
