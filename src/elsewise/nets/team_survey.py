"""A survey of which each process of a team reads and classifies its share."""

from collections.abc import Callable

import numpy as np

from elsewise.core.errors import InputError
from elsewise.core.progress import Progress
from elsewise.nets.context import Context
from elsewise.nets.inputs import Images
from elsewise.nets.network import Network
from elsewise.nets.survey import Survey, level_sample, take_survey
from elsewise.nets.team import Team
from elsewise.nets.values import Values, find_levels


def shared_survey(
    team: Team, network: Network, images: Images, context: Context, rows: np.ndarray, take: Callable[..., Survey]
) -> Survey:
    """Return the same survey of the first of `rows` to all. `take` surveys some rows, and may stop early."""
    if team.size == 1:
        return take(rows)
    if len(rows) < team.size:
        raise InputError(f"{team.size} processes cannot share {len(rows)} images. Start fewer, or add images.")
    # In turns, so that the shares make up the start of `rows` wherever the clock stops them.
    parts = [take(rows[team.rank :: team.size])]
    rows = rows[: team.size * max(team.everyones(len(parts[0].rows)))]
    if len(behind := rows[team.rank :: team.size][len(parts[0].rows) :]):
        parts.append(take_survey(network, images, context, behind, Progress(False)))
    predicted, ranges = np.empty(len(rows), np.int64), []
    for rank, (theirs, labels) in enumerate(team.everyones((parts, images.labels))):
        predicted[rank :: team.size] = np.concatenate([part.predicted for part in theirs])
        ranges += [part.values for part in theirs]
        images.labels.update(labels)  # A Dataset shows its labels only as it is read.
    low, high = np.min([v.low for v in ranges], 0).tolist(), np.max([v.high for v in ranges], 0).tolist()
    levels = team.led(lambda: find_levels(level_sample(images, rows)))
    return Survey(rows, predicted, Values(tuple(low), tuple(high), levels))
