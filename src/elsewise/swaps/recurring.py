"""The swaps that recur over a class. They are grouped by their features, since a part may lie anywhere in a picture."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

ALIKE = 0.5  # The least cosine, both of what leaves and of what comes.
MOST_EDITS, MOST_GROUPS = 3000, 5  # For each pair of classes.


@dataclass(frozen=True)
class Recurrence:
    """Edits that lead from one class to another, and look alike."""

    predicted: int
    target: int
    edits: list[tuple[int, int]]  # One for each image that has any: its row, and the edit's place. Typical ones first.
    among: int  # The flipped images of this pair of classes that were compared.


def recurring(looks: Sequence[Tensor], pairs: Sequence[tuple[int, int]]) -> list[Recurrence]:
    edits: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
    for row, (look, pair) in enumerate(zip(looks, pairs)):
        if len(look) and len(edits[pair]) < MOST_EDITS:
            edits[pair] += [(row, place) for place in range(len(look))]
    found = [
        Recurrence(*pair, group, len({row for row, _ in members}))
        for pair, members in edits.items()
        for group in _groups(members, torch.stack([looks[row][place] for row, place in members]))
    ]
    return sorted(found, key=lambda each: -len(each.edits))


def _groups(edits: list[tuple[int, int]], looks: Tensor) -> Iterator[list[tuple[int, int]]]:
    """Take the edit that has a like one in most images, set all that are like it aside, and go on."""
    alike = torch.minimum(*(side @ side.T for side in looks.unbind(1)))
    images = torch.tensor([row for row, _ in edits]).unique(return_inverse=True)[1]
    for _ in range(MOST_GROUPS):
        nearest = torch.zeros(len(edits), int(images.max()) + 1)
        nearest.scatter_reduce_(1, images.expand_as(alike), alike, "amax")
        # The mean cosine is below one, so it only breaks ties.
        centre = int(((nearest >= ALIKE).sum(1) + nearest.mean(1)).argmax())
        near = [place for place in alike[centre].argsort(descending=True).tolist() if alike[centre, place] >= ALIKE]
        firsts: dict[int, tuple[int, int]] = {}
        for place in near:
            firsts.setdefault(edits[place][0], edits[place])
        if len(firsts) < 2:
            return
        yield list(firsts.values())
        alike[near], alike[:, near] = 0, 0
