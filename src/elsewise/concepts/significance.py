"""The permutation test. It deals a concept's examples and counter-examples anew into two sets of the same sizes.

If the concept means nothing, its own labelling is just one more such deal, and its rank among them is uniform.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, count, islice

import numpy as np

FEWEST_DEALS = 2000
DEALS_PAST_THRESHOLD = 10  # So that a corrected level is not only within reach, but finely resolved.
_AT_ONCE = 500
_TIE = 1e-9


def deals_needed(concepts: int, alpha: float) -> int:
    return max(FEWEST_DEALS, math.ceil(DEALS_PAST_THRESHOLD * concepts / alpha))


def shuffled(is_example: np.ndarray, deals: int, random: np.random.Generator) -> np.ndarray:
    return random.permuted(np.tile(is_example, (deals, 1)), axis=1)


def labellings(examples: int, others: int, deals: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield `deals` labellings in runs, or all that there are if those are fewer. The true one comes first."""
    true = np.arange(examples + others) < examples
    if math.comb(len(true), examples) <= deals:
        every = combinations(range(len(true)), examples)
        while chosen := list(islice(every, _AT_ONCE)):
            labels = np.zeros((len(chosen), len(true)), bool)
            np.put_along_axis(labels, np.array(chosen), True, 1)
            yield labels
        return
    yield true[None]
    for start in range(1, deals, _AT_ONCE):
        yield shuffled(true, min(_AT_ONCE, deals - start), random)


@dataclass(frozen=True)
class Ranks:
    """For each of a concept's tests."""

    p_value: np.ndarray
    p_of_all: np.ndarray  # Corrected for all the concept's tests.
    chance: np.ndarray  # The size of effect that 95% of the deals stay within.


def ranks(effects: np.ndarray) -> Ranks:
    """Rank the first row of `effects`, shaped (labellings, tests), among all rows, on both sides."""
    sizes = np.abs(effects)
    # Each test's own scale, to which the true labelling adds as any other does, so the test stays exact.
    scaled = sizes / np.maximum(np.sqrt(np.square(sizes).mean(0)), np.finfo(float).tiny)
    own = scaled[0] * (1 - _TIE)
    largest = scaled.max(1, keepdims=True)
    return Ranks((scaled >= own).mean(0), (largest >= own).mean(0), np.quantile(sizes, 0.95, axis=0))


def shortfall(name: str, examples: int, others: int, tests: int, alpha: float) -> str | None:
    """Say how many images are needed, if there are too few deals for a p-value to survive correction."""

    def enough(one: int, other: int) -> bool:
        # With sets of one size, each deal ties with its mirror image.
        return math.comb(one + other, one) >= (1 + (one == other)) * tests / alpha

    if enough(examples, others):
        return None
    more_examples = next(number for number in count(examples) if enough(number, others))
    more_others = next(number for number in count(others) if enough(examples, number))
    return (
        f"{name!r} has too few images to count on significance at {alpha:g} over {tests:,} test{'s' * (tests > 1)}: "
        f"{examples} examples and {others} counter-examples. It needs at least {more_examples} examples, or "
        f"{more_others} counter-examples. For good power, give 30 and 100."
    )
