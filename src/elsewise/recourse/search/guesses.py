"""Candidates that need no local model. They cross a margin's flat parts, and find changes that only pay together."""

import numpy as np

from elsewise.recourse.search.menus import Menu


def strangers(menu: Menu, data: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Return real rows projected on the actions, then random moves and corners, each in some of the columns."""
    shape = (count, len(menu.own))
    codes = data[np.resize(random.permutation(len(data)), count)]
    wild = np.arange(count) % 3 == 2
    with np.errstate(invalid="ignore"):
        ends = np.where(menu.scaled, np.clip(random.uniform(-1, 2, shape), 0, 1), random.random(shape))
        codes[wild] = menu.snapped(menu.low + ends * (menu.high - menu.low))[wild]
    kept = random.random(shape) < random.uniform(0.2, 1.8, (count, 1))
    return _few_enough(menu, np.where(kept, menu.projected(codes), menu.own), random)


def mutants(menu: Menu, parents: np.ndarray, below: float, count: int, random: np.random.Generator) -> np.ndarray:
    """Return parents with some changes cut back, and others added from the menu or from another parent."""
    cheap = np.flatnonzero(menu.cost < below)
    if not len(parents) or not len(cheap):
        return parents[:0]
    shape, rows = (count, len(menu.own)), np.arange(count)
    picks = random.integers(len(parents), size=(2, count))
    codes, mates = parents.take(picks[0], axis=0), parents.take(picks[1], axis=0)
    crossed = (random.random(shape) < 0.5) & (random.random((count, 1)) < 0.3)
    codes = np.where(crossed, mates, codes)
    sizes = np.maximum(menu.changed(codes).sum(axis=1, keepdims=True), 1)
    cut = random.random(shape) < np.maximum(1 / sizes, random.random((count, 1)) ** 2)
    shares = np.where(cut, random.uniform(-0.5, 1, shape).clip(0), 1.0)
    shares *= np.where(random.random(shape) < 0.3, np.exp(random.normal(size=shape) * random.random((count, 1)) / 2), 1)
    codes = menu.blended(codes, shares)
    # Each column is as likely as the next, however many values it has.
    _, starts, lengths = np.unique(menu.column[cheap], return_index=True, return_counts=True)
    for chance in (0.6, 0.2):
        columns = random.integers(len(starts), size=count)
        moves, added = cheap[starts[columns] + random.integers(lengths[columns])], random.random(count) < chance
        codes[rows[added], menu.column[moves[added]]] = menu.value[moves[added]]
    return _few_enough(menu, codes, random)


def _few_enough(menu: Menu, codes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    if menu.space.most_changes is None:
        return codes
    counted = menu.changed(codes) & menu.space.counted
    turns = np.where(counted, random.random(codes.shape), 2).argsort(axis=1).argsort(axis=1)
    return np.where(counted & (turns >= menu.space.most_changes), menu.own, codes)
