"""Fitting again on resampled subjects, which shows how much of a map is the luck of the cohort."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from torch import nn

from elsewise.core.errors import InputError
from elsewise.core.progress import Progress
from elsewise.maps.budget import Budget
from elsewise.maps.checkpoints import Checkpoints
from elsewise.maps.fitted import Fitted
from elsewise.maps.fitting import held_out_count, survey_order
from elsewise.maps.morphometry.generator import MorphGenerator
from elsewise.maps.morphometry.measuring import remeasured
from elsewise.maps.pool import Pool, make_pool
from elsewise.maps.trainer import Trainer
from elsewise.nets.context import Context
from elsewise.nets.inputs import Images
from elsewise.nets.network import Network
from elsewise.nets.survey import take_survey

MOST_DRAWS = 1000


def refit(
    fitted: Fitted, network: Network, images: Images, context: Context, count: int, seed: int, progress: Progress
) -> list[Fitted]:
    """Return `count` fits, each on as many subjects as the first had, drawn with replacement."""
    rows = survey_order(images, fitted.record["seed"])
    survey = take_survey(network, images, context, rows[: fitted.record["survey"]["looked_at"]], progress)
    pool = make_pool(images, context, survey, fitted.anatomy.classes, fitted.targets, held_out_count(network))
    if pool.known != fitted.known:
        raise InputError(
            "The classifier sorts these images into other classes than those of the fit. Give those images."
        )
    pool, random = replace(pool, values=fitted.values, harmless=fitted.harmless), np.random.default_rng(seed)
    if isinstance(fitted.generator, MorphGenerator):
        pool = pool.first(fitted.record["measured"])
    resamples = [_resampled(pool, random) for _ in range(count)]
    if isinstance(fitted.generator, MorphGenerator):
        generators: Iterator[nn.Module] = remeasured(fitted.generator.norms, pool, resamples, network.device, seed)
    else:
        generators = (_retrained(fitted, network, each, seed + 1 + number) for number, each in enumerate(resamples))
    refits = []
    with progress.task("Refitting") as show:
        for generator in generators:
            refits.append(replace(fitted, generator=generator))
            show(len(refits) / count, "")
    return refits


def _resampled(pool: Pool, random: np.random.Generator) -> Pool:
    """Draw subjects, each with all its scans, until every class has some."""
    rows = np.concatenate(pool.members)
    owners = np.unique(np.array(pool.images.subjects)[rows] if pool.images.subjects else rows, return_inverse=True)[1]
    for _ in range(MOST_DRAWS):
        subjects = owners.max() + 1
        draws = np.bincount(random.integers(subjects, size=subjects), minlength=subjects)[owners]
        members = tuple(map(np.repeat, pool.members, np.split(draws, np.cumsum(pool.counts)[:-1])))
        if all(map(len, members)):
            return replace(pool, members=members)
    raise InputError("Too many classes have only a subject or two to resample them. Add subjects to those classes.")


def _retrained(fitted: Fitted, network: Network, pool: Pool, seed: int) -> nn.Module:
    trainer = Trainer(network, fitted.recipe, pool, Budget(None, max(1, fitted.record["steps"])), seed)
    return trainer.train(0, Checkpoints(), Progress(False))[0]
