"""The part of a fit that measures aligned volumes, and tries the result on held-out ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F

from elsewise.core.progress import Progress
from elsewise.maps.answering import Asked, draw
from elsewise.maps.budget import Budget
from elsewise.maps.editing import Editor
from elsewise.maps.morphometry.estimation import estimate
from elsewise.maps.morphometry.generator import MorphGenerator
from elsewise.maps.morphometry.norms import Norms
from elsewise.maps.morphometry.register import Register, find_norms, find_poses, find_template
from elsewise.maps.morphometry.registration import Registrar
from elsewise.maps.orders import Order
from elsewise.maps.pool import Pool
from elsewise.metrics.fragility import FIRM, lead
from elsewise.nets.devices import CPU
from elsewise.nets.network import Network
from elsewise.nets.team import ALONE

SHORTEST_SIDE, MOST_CLASSES = 12, 12
FEWEST_SCANS, MOST_SCANS = 20, 2000
FEWEST_TRIED, PASSES_A_TRY = 8, 7
LEAST_GAIN = 0.05  # Of the way to the border between the classes.


@dataclass(frozen=True)
class Measured:
    """A generator, how many scans it was measured on, and how it did on others."""

    generator: MorphGenerator
    scans: int
    tried: int
    validity: float
    heeded: float  # The share of the maps that moved the classifier towards their target, if not all the way.


def measure_cohort(network: Network, pool: Pool, order: Order, passes: float, progress: Progress) -> Measured | None:
    """Return None unless there are enough aligned volumes. There is time to classify about `passes` of them."""
    size, team = pool.images.layout.shape[1:], order.team
    if (
        len(size) != 3
        or min(size) < SHORTEST_SIDE
        or len(pool.known) > MOST_CLASSES
        or pool.counts.sum() < FEWEST_SCANS
    ):
        return None
    rows, classes = pool.first(MOST_SCANS).in_turn()
    if (frame := team.led(lambda: find_template(pool, rows, network.device))) is None:
        return None
    poses = find_poses(
        pool, rows, Registrar(*(part.to(network.device) for part in frame)), order.budget, team, progress
    )
    rows, classes = rows[: len(poses.field)], classes[: len(poses.field)]

    def measured() -> dict[str, torch.Tensor]:
        register = Register(pool, rows, find_norms(pool, rows, *frame, poses), poses)
        return MorphGenerator(
            register.norms, estimate(register, np.arange(len(rows)), classes, order.seed)
        ).state_dict()

    generator = MorphGenerator.from_stored(team.led(measured))
    known = torch.tensor(pool.known, device=network.device)
    editor = Editor(network, generator.to(network.device), order.recipe, pool.values, known, pool.harmless)
    tried = int(min(len(pool.held_out), max(FEWEST_TRIED, team.agreed(passes) * team.size / PASSES_A_TRY)))
    outcomes = chain.from_iterable(team.everyones([_tried(editor, pool, place) for place in team.share(range(tried))]))
    return Measured(generator.cpu(), len(rows), tried, *np.mean(list(outcomes), 0).tolist())


def remeasured(
    norms: Norms, pool: Pool, resamples: list[Pool], device: torch.device, seed: int
) -> Iterator[MorphGenerator]:
    """Yield a generator for each resample of the pool. Each scan is registered once, to the same template."""
    rows, classes = pool.in_turn()
    poses = find_poses(pool, rows, norms.to(device).registrar, Budget(None, None), ALONE, Progress(False))
    register = Register(pool, rows, norms.to(CPU), poses)
    for number, resample in enumerate(resamples):
        draws = np.bincount(np.concatenate(resample.members), minlength=len(pool.images))[rows]
        places = np.repeat(np.arange(len(rows)), draws)
        yield MorphGenerator(norms, estimate(register, places, classes[places], seed + number))


def _tried(editor: Editor, pool: Pool, place: int) -> tuple[bool, bool]:
    """Ask for a held-out scan in another class, as a user would. Say whether it got there, and whether nearer."""
    rows, own, device = pool.held_out[place : place + 1], pool.held_out_classes[place], editor.network.device
    others = [target for target in pool.targets if target != own] or [own]
    weights = F.one_hot(editor.known[[others[place % len(others)]]], editor.network.reading.classes).float()
    asked = Asked(pool.images.read(rows).to(device), pool.context[rows], weights, False, None)
    before, drawn = draw(editor, asked)
    leads = [lead(editor.network.reading.logits(scores), asked.wanted) for scores in (before, drawn.scores)]
    return bool(drawn.grades == FIRM), bool(leads[1] > leads[0] + LEAST_GAIN * leads[0].abs())
