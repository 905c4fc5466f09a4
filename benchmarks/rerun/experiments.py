"""What each kind of job does. Each returns its figures, and leaves its pictures in the job's folder."""

import time

import torch
from torch.utils.data import TensorDataset

import elsewise as ew
from elsewise.datasets.shapes import CLASSES, FACTORS
from rerun import pictures
from rerun.data import OTHER_FACTORS, load_digits, load_scenes
from rerun.scoring import DIRECTIONS, PAIR, RED, Lean, score, unclipped_mean
from vagan import fit_vagan

REFERENCE_DIGITS = 20_000


def fit_figures(fits, started):
    """CPU time well below the seconds shows that a fit shared its core, and so did not get its budget."""
    records = [maps.fitted.record for maps in fits]
    return {key: sum(record[key] for record in records) for key in ("steps", "seconds")} | {
        "cpu_seconds": time.process_time() - started
    }


def on_shapes(job):
    scenes, started = load_scenes(job.settings), time.process_time()
    maps = ew.CounterfactualMaps(scenes.classifier, job.recipe).fit(scenes.train, **job.budget())
    figures = fit_figures([maps], started) | score(scenes, maps.explain, DIRECTIONS)
    some = scenes.test[:64] / 255
    figures["unclipped_mean"] = unclipped_mean(maps, some.flatten(0, 1), torch.arange(len(CLASSES)).repeat(len(some)))
    # As in the paper, a red cylinder; and a large one, whose hue neither floor nor wall has.
    factor = dict(zip(OTHER_FACTORS, scenes.test_factors.T))
    plain = torch.isin(torch.stack([factor["floor_hue"], factor["wall_hue"]]), torch.tensor([0, 1, 3, 6])).sum(0) == 0
    shown = scenes.test[(len(FACTORS["scale"]) * (2 * (factor["shape"] == 1) + plain) + factor["scale"]).argmax(), RED]
    pictures.as_every_class(maps, shown[None] / 255).save(job.folder / "figure-4.png")
    pictures.slides(maps, shown / 255).save(job.folder / "figure-s1.png")
    pictures.examples(scenes, maps.explain, PAIR).save(job.folder / "table-1.png")
    return figures


def vagan_on_shapes(job):
    scenes, started = load_scenes(job.settings), time.process_time()
    models = {
        target: fit_vagan(
            scenes.classifier, scenes.train, scenes.labels, source, target, job.recipe, **job.budget(len(PAIR), target)
        )
        for source, target in PAIR
    }
    return fit_figures(models.values(), started) | shown_and_scored(
        job, scenes, lambda images, target: models[target].explain(images, target), PAIR
    )


def attribution_on_shapes(job):
    scenes = load_scenes(job.settings)
    method = ew.Attribution(scenes.classifier, method=job.row)
    figures = shown_and_scored(job, scenes, lambda images, target: method.explain(images, target=target), DIRECTIONS)
    return figures | {"mode": None}  # It is taken over 8-bit levels, and an attribution has no such unit.


def shown_and_scored(job, scenes, ask, directions):
    pictures.examples(scenes, ask, PAIR).save(job.folder / "table-1.png")
    return score(scenes, ask, directions)


def on_digits(job):
    (classifier, train, (images, labels)), started = load_digits(job.settings), time.process_time()
    maps = ew.CounterfactualMaps(classifier, job.recipe).fit(train[0][: job.settings.scale.fit_digits], **job.budget())
    figures, answers, lean = fit_figures([maps], started), [], Lean()
    # The seed is not the job's, so that every job has the same targets and the same feature network.
    reference = TensorDataset(*(part[:REFERENCE_DIGITS] for part in train))
    figures |= ew.evaluate(maps, TensorDataset(images, labels), reference=reference, watch=answers.append)
    lean.add(torch.cat([answer.maps for answer in answers]))
    predicted = torch.cat([answer.predicted_before for answer in answers])
    figures["accuracy"] = float((predicted == labels).float().mean())
    figures["unclipped_mean"] = unclipped_mean(maps, images[:200], predicted[:200])
    pictures.as_every_class(maps, images[:3]).save(job.folder / "figure-5.png")
    return figures | lean.figures()
