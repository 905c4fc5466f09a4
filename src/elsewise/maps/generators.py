"""Finding a fit's generator: measured where the images are aligned volumes and that serves, and otherwise trained."""

from dataclasses import asdict
from typing import Any

import torch
from torch import nn

from elsewise.core.progress import Progress
from elsewise.maps.checkpoints import Checkpoints
from elsewise.maps.morphometry.measuring import Measured, measure_cohort
from elsewise.maps.orders import Order
from elsewise.maps.pool import Pool
from elsewise.maps.selection import Marks
from elsewise.maps.trainer import Trainer
from elsewise.nets.network import Network

GOOD_VALIDITY, SERVING_VALIDITY = 0.9, 0.75
MOST_UNREALISM = 0.7
ENOUGH_SCANS = 60
LEAST_HEEDED = 0.6  # Below it, the measurement has missed whatever the classifier goes by.


def find_generator(
    network: Network,
    pool: Pool,
    order: Order,
    passes: float,
    surveyed: int,
    checkpoints: Checkpoints,
    progress: Progress,
) -> tuple[nn.Module, dict[str, Any]]:
    """Return the generator, and its part of the fit's record."""
    measured = measure_cohort(network, pool, order, passes, progress) if order.recipe.morphometry else None
    if measured:
        progress.say(f"Measured {measured.scans:,} aligned scans: {measured.validity:.0%} of held-out maps are valid.")
        if measured.validity >= SERVING_VALIDITY or order.team.agreed(order.budget.has_spent(1)):
            return measured.generator, {"steps": 0, "exams": [], **_measured_record(measured)}
        progress.say("That is too few, so a network is trained as well, and the better of the two is kept.")
    trainer = Trainer(network, order.recipe, pool, order.budget, order.seed, order.team)
    generator, course = trainer.train(surveyed, checkpoints, progress)
    marks, training = course.best_marks, {"steps": course.step, "exams": course.marks}
    assert marks is not None
    if measured and not _outdoes(marks, measured):
        return measured.generator, training | _measured_record(measured)
    return generator, training | {"measured": None, "held_out": asdict(marks), "doubts": _doubts(marks, network.device)}


def _outdoes(marks: Marks, measured: Measured) -> bool:
    """A trained network has learnt to please the classifier, and a measurement has not, so it must win clearly."""
    may_be_noise = marks.unrealism > MOST_UNREALISM
    return marks.validity > measured.validity + 0.1 and not (may_be_noise and measured.heeded > LEAST_HEEDED)


def _measured_record(measured: Measured) -> dict[str, Any]:
    cure = "More scans may help. The classifier may also rely on something that the classes' scans do not share."
    few = (
        f"Only {measured.scans} scans were measured, and {measured.tried} maps tried. So few show only the plainest "
        f"differences, and say little of how often a map is valid. Fit on at least {ENOUGH_SCANS} if you can."
    )
    return {
        "measured": measured.scans,
        "held_out": {
            "step": 0,
            "images": measured.tried,
            "validity": measured.validity,
            "unrealism": None,
            "size": None,
        },
        "doubts": _few_valid(measured.validity, cure) + ([few] if measured.scans < ENOUGH_SCANS else []),
    }


def _few_valid(validity: float, cure: str) -> list[str]:
    few = f"Only {validity:.0%} of held-out maps reached their target and held there. {cure}"
    return [few] if validity < GOOD_VALIDITY else []


def _doubts(marks: Marks, device: torch.device) -> list[str]:
    """Return what a reader of these maps must be told."""
    cure = "Fit for longer" + (
        ", on a GPU if the images are large." if device.type == "cpu" else ", or on more images."
    )
    doubts = _few_valid(marks.validity, cure)
    if marks.unrealism > MOST_UNREALISM:
        doubts.append(
            "The fit could not confirm that its counterfactuals look more like real images of their target than the "
            f"inputs do, so a map that flips the classifier may be noise. Look at the pictures. {cure}"
        )
    return doubts
