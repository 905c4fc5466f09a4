"""A fit from start to end: check the input, look at the images, train, and record what happened."""

import hashlib
import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from elsewise.core.progress import Progress
from elsewise.files.fits import blank_context, loader_sample
from elsewise.files.images import FileImages
from elsewise.files.spool import spooled
from elsewise.maps.batches import batch_size
from elsewise.maps.budget import Budget
from elsewise.maps.checkpoints import Checkpoints
from elsewise.maps.fitted import Fitted
from elsewise.maps.generators import find_generator
from elsewise.maps.orders import Order
from elsewise.maps.pool import MOST_IMAGES, make_pool
from elsewise.maps.recipes import suited
from elsewise.metrics.fragility import NO_HARMLESS_CHANGE, can_tell_noise
from elsewise.metrics.harmless import find_harmless
from elsewise.mri.covariates import compare_classes
from elsewise.nets.classifier import Normalise
from elsewise.nets.context import Context
from elsewise.nets.fingerprint import fingerprint, weights_digest
from elsewise.nets.inputs import Images
from elsewise.nets.network import Network
from elsewise.nets.survey import Survey, summarise_survey, survey_text, take_survey
from elsewise.nets.team_survey import shared_survey

# With a budget in minutes, reading and classifying stop at these shares of it. Training is several times
# slower than either, so it could not have used the images that are left out.
READING_SHARE, SURVEY_SHARE = 0.15, 0.3
HARMLESS_SHARE = 0.1  # For finding the harmless changes.
FEWEST_SURVEYED, FEWEST_SECONDS_READING = 128, 10.0
HELD_OUT_BATCHES = 8


def fit(
    network: Network, images: Images, context: Context, order: Order, checkpoints: Checkpoints, progress: Progress
) -> Fitted:
    classes, device = network.anatomy.classes, network.device
    order = replace(order, recipe=suited(order.recipe, network.anatomy.shape))
    wanted = None if order.targets is None else sorted({classes.find(target) for target in order.targets})
    picture_format = images.format if isinstance(images, FileImages) else None
    loader = loader_sample(network.classifier) if isinstance(images, FileImages) else None
    images = spooled(images)
    rows = survey_order(images, order.seed)
    checkpoints.open(order.checkpoint, _identity(network, images, context, rows, order, wanted), order.team)

    started = order.budget.seconds
    rows = rows[: checkpoints.last.facts["surveyed"]] if checkpoints.last else rows
    take = partial(
        _survey,
        network,
        images,
        context,
        budget=order.budget,
        wanted=wanted,
        checkpoints=checkpoints,
        progress=progress,
    )
    survey = shared_survey(order.team, network, images, context, rows, take)
    a_second = len(survey.rows) / order.team.size / max(order.budget.seconds - started, 1e-6)
    survey = replace(survey, values=replace(survey.values, free=images.affine(0) is not None))
    surveyed = summarise_survey(survey, images, classes)
    shared = f", in {order.team.size} processes" if order.team.size > 1 else ""
    progress.say(f"Working on {device}{shared}. The outputs are read as {network.reading}.\n{survey_text(surveyed)}")
    covariates = compare_classes(images.columns, images.subjects, survey.rows, survey.predicted, classes.names)
    for remark in covariates["remarks"] if covariates else ():
        progress.say(remark)
    pool = make_pool(images, context, survey, classes, wanted, held_out_count(network))
    passes = a_second * HARMLESS_SHARE * 60 * (order.budget.minutes or math.inf)
    pool = replace(pool, harmless=order.team.led(lambda: find_harmless(network, images, context, survey, passes)))
    mark = order.team.led(lambda: fingerprint(network, survey.values, blank_context(context)))
    checkpoints.expect({"predictions": pool.known, "preprocessing": np.round(mark.preprocessed, 3).tolist()})

    generator, outcome = find_generator(network, pool, order, passes, len(survey.rows), checkpoints, progress)
    record: dict[str, Any] = {
        "survey": surveyed,
        "covariates": covariates,
        "seed": order.seed,
        "device": device.type,
        "processes": order.team.size,
        "seconds": round(order.team.agreed(order.budget.seconds), 1),
        **outcome,
    }
    record["doubts"] += [] if can_tell_noise(pool.harmless) else [NO_HARMLESS_CHANGE]
    for doubt in record["doubts"]:
        progress.say(doubt)
    preprocess = network.classifier.preprocess
    normalise = preprocess if isinstance(preprocess, Normalise) else None
    targets = tuple(pool.known[place] for place in pool.targets)
    return Fitted(
        order.recipe,
        pool.known,
        targets,
        pool.harmless,
        record,
        generator,
        anatomy=network.anatomy,
        values=survey.values,
        fingerprint=mark,
        blank_context=blank_context(context),
        pictures=picture_format,
        loader=loader,
        normalise=normalise,
    )


def survey_order(images: Images, seed: int) -> np.ndarray:
    """Return the rows in the order in which a fit looks at them, and a refit again."""
    return np.random.default_rng(seed).permutation(len(images))[:MOST_IMAGES]


def held_out_count(network: Network) -> int:
    return HELD_OUT_BATCHES * batch_size(network.anatomy.shape, network.device)


def _identity(
    network: Network, images: Images, context: Context, rows: np.ndarray, order: Order, wanted: list[int] | None
) -> dict[str, Any]:
    sample = images.read_checked(rows[: max(8, 2**19 // math.prod(images.layout.shape))])
    return {
        "weights": weights_digest(network.classifier.net),
        "classifier": network.anatomy.stored(),
        "images": [len(images), _digest(sample)],
        "context": [_digest(values) for values in context.tensors],
        "recipe": order.recipe.stored(),
        "minutes": order.budget.minutes,
        "steps": order.budget.steps,
        "seed": order.seed,
        "targets": wanted,
    }


def _digest(values: torch.Tensor) -> str:
    return hashlib.sha256(values.double().numpy().tobytes()).hexdigest()


def _survey(
    network: Network,
    images: Images,
    context: Context,
    rows: np.ndarray,
    budget: Budget,
    wanted: list[int] | None,
    checkpoints: Checkpoints,
    progress: Progress,
) -> Survey:
    """Read the images, so that a bad one is named early, and then classify them."""
    if checkpoints.last:
        return take_survey(network, images, context, rows, progress)
    read = 0
    with progress.task("Reading") as show:
        for part in images.chunks(rows):
            if read >= FEWEST_SURVEYED and budget.seconds > FEWEST_SECONDS_READING and budget.has_spent(READING_SHARE):
                break
            images.read_checked(part)
            read += len(part)
            show(read / len(rows), "")

    def enough(predicted: np.ndarray) -> bool:
        if len(predicted) < read and (len(predicted) < FEWEST_SURVEYED or not budget.has_spent(SURVEY_SHARE)):
            return False
        seen = set(np.unique(predicted).tolist())
        return len(seen) > 1 and seen.issuperset(wanted or ())

    return take_survey(network, images, context, rows, progress, enough)
