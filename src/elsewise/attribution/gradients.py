"""The methods that take one backward pass for each version of the image."""

import torch

from elsewise.attribution.operations import Kind
from elsewise.attribution.question import Drawn, Question
from elsewise.attribution.rules import Guided, Relevance
from elsewise.attribution.settings import Settings

SAMPLES, NOISE = 32, 0.15


def saliency(question: Question, settings: Settings) -> Drawn:
    gradient = question.gradient(question.images, ends_in_images=True)
    return Drawn(gradient if settings.signed else gradient.abs(), settings={"signed": bool(settings.signed)})


def guided_backprop(question: Question, _settings: Settings) -> Drawn:
    rules = Guided(question.scorer.operations[Kind.RELU] > 0)
    return Drawn(question.gradient(question.images, rules, ends_in_images=True))


def lrp(question: Question, _settings: Settings) -> Drawn:
    maps = question.gradient(question.images, Relevance(), ends_in_images=True) * question.images
    return Drawn(maps, start=maps.new_zeros(len(maps)))


def smoothgrad(question: Question, settings: Settings) -> Drawn:
    images, samples = question.images, settings.samples or SAMPLES
    noise = NOISE if settings.noise is None else float(settings.noise)
    axes = tuple(range(1, images.ndim))
    deviation = noise * (images.amax(axes, keepdim=True) - images.amin(axes, keepdim=True))
    random, total = torch.Generator().manual_seed(settings.seed), torch.zeros_like(images)
    for run in question.runs(samples):
        # Every image gets the same draws, made one by one, so that its batch cannot change them.
        draws = torch.stack([torch.randn(1, *images.shape[1:], generator=random) for _ in range(samples)[run]])
        gradients = question.gradient(torch.addcmul(images, deviation, draws.to(images)).flatten(0, 1))
        total += (gradients if settings.signed else gradients.abs()).unflatten(0, (-1, len(images))).sum(0)
    used = {"samples": samples, "noise": noise, "signed": bool(settings.signed), "seed": settings.seed}
    return Drawn(total / samples, settings=used)
