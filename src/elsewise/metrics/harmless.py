"""Finding the changes that a classifier's decisions on real images survive."""

import math

import numpy as np
import torch
from torch import Tensor

from elsewise.metrics.changes import Change, ladders
from elsewise.metrics.fragility import Check, lead
from elsewise.nets.context import Context
from elsewise.nets.inputs import Images
from elsewise.nets.network import Network
from elsewise.nets.rows import in_turn
from elsewise.nets.survey import Survey

FEWEST_TRIED, MOST_TRIED = 20, 512
PASSES_A_KIND = 5 / 3
# Images on the border between two classes flip under anything, and say nothing about a change.
BORDERLINE_SHARE = 0.08
MOST_FLIPPED, MOST_FLIPPED_IN_A_CLASS = 0.01, 0.05
# Shifts undo noise best, and what one way costs a real image the others seldom do, so the check forgives it.
MOST_FLIPPED_BY_A_SHIFT = 0.025


def find_harmless(
    network: Network, images: Images, context: Context, survey: Survey, passes: float = math.inf
) -> tuple[Change, ...]:
    """Return the strongest form of each kind of change that the surveyed images' decisions survive.

    `passes` is about how many images there is time to classify.
    """
    size = images.layout.shape[1:]
    pixels = 2**21 if network.device.type == "cpu" and len(size) == 2 else 2**23
    each = PASSES_A_KIND * len(ladders(size))
    # With the classes in turn, so that a change that harms a rare one shows.
    places = in_turn(survey.predicted)[
        : max(FEWEST_TRIED, int(min(MOST_TRIED, pixels / math.prod(size), passes / each)))
    ]
    rows, classes = survey.rows[places], torch.from_numpy(survey.predicted[places])
    check = Check(network, survey.values, ())

    def leads(part: np.ndarray, change: Change | None) -> Tensor:
        unit = survey.values.to_unit(images.read(rows[part]).to(network.device))
        logits = check.logits(change(unit) if change else unit, context[rows[part]]).cpu()
        return lead(logits, classes[part, None] == torch.arange(logits.shape[1]))

    plain = torch.cat([leads(part, None) for part in images.chunks(np.arange(len(rows)), network.batch_size)])
    clear = np.sort(np.concatenate([_clear(plain, classes == k) for k in classes.unique()]))
    members = classes[clear].bincount()

    def survived(change: Change) -> bool:
        flipped = torch.zeros_like(members)
        most = len(clear) * (MOST_FLIPPED_BY_A_SHIFT if change.shifts else MOST_FLIPPED)
        for part in images.chunks(clear, min(network.batch_size, max(4, len(clear) // 4))):
            flipped += classes[part][~(leads(part, change) > 0)].bincount(minlength=len(members))
            if flipped.sum() > most or (flipped > 1 + MOST_FLIPPED_IN_A_CLASS * members).any():
                return False
        return True

    return tuple(filter(None, (next(filter(survived, ladder), None) for ladder in ladders(size))))


def _clear(leads: Tensor, members: Tensor) -> np.ndarray:
    places = members.nonzero()[:, 0]
    return places[leads[places].argsort(stable=True)][round(BORDERLINE_SHARE * len(places)) :].numpy()
