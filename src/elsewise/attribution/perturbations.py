"""The methods that hide parts of the image behind the baseline: occlusion, LIME and SHAP."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from captum.attr import KernelShap, Lime, Occlusion
from torch import Tensor

from elsewise.attribution.question import Drawn, Question
from elsewise.attribution.settings import Settings, per_axis
from elsewise.core.errors import InputError, dimensions
from elsewise.nets.inputs import as_tensor

CELLS_PER_AXIS = {2: 7, 3: 4}
FEWEST_SAMPLES, SAMPLES_PER_REGION, MOST_REGIONS = 512, 8, 4096


def occlusion(question: Question, settings: Settings) -> Drawn:
    channels, size = question.images.shape[1], tuple(question.images.shape[2:])
    usual = [math.ceil(side / CELLS_PER_AXIS[len(size)]) for side in size]
    window = per_axis(usual if settings.window is None else settings.window, "window", size)
    halves = [math.ceil(side / 2) for side in window]
    stride = per_axis(halves if settings.stride is None else settings.stride, "stride", window)
    maps = Occlusion(question.score).attribute(
        question.images,
        (channels, *window),
        (channels, *stride),
        question.baseline,
        perturbations_per_eval=question.copies,
    )
    return Drawn(maps, settings={"window": list(window), "stride": list(stride)})


def lime(question: Question, settings: Settings) -> Drawn:
    regions, count = _regions(question, settings.regions)
    samples = _samples(settings, count)
    weights = torch.stack([_fitted(Lime, one, regions, samples, settings.seed) for one in _each(question)])
    used = {"regions": count, "samples": samples, "seed": settings.seed}
    return Drawn(weights[:, regions[0]].expand_as(question.images), settings=used)


def shap(question: Question, settings: Settings) -> Drawn:
    regions, count = _regions(question, settings.regions)
    samples = settings.samples if settings.samples and 2**count <= settings.samples else _samples(settings, count)
    values = torch.stack([_shapley(one, regions, count, samples, settings.seed) for one in _each(question)])
    used = {"regions": count, "samples": samples, "seed": settings.seed}
    # A region's value is shared among its entries, so that the map has the sum of the values.
    shares = values / (regions.flatten().bincount() * question.images.shape[1])
    return Drawn(shares[:, regions[0]].expand_as(question.images), question.score(question.baseline), used)


def _regions(question: Question, given: Any) -> tuple[Tensor, int]:
    """Return each pixel's region, shaped (1, 1, *size) and numbered from zero, and the number of regions."""
    size = tuple(question.images.shape[2:])
    if isinstance(given, Tensor | np.ndarray):
        labels = as_tensor(given).double()
        if labels.shape[-len(size) :] != size or labels.numel() != math.prod(size) or labels.frac().any():
            raise InputError(
                f"regions= is shaped {dimensions(labels.shape)}. Give whole numbers shaped {dimensions(size)}, "
                "one for each pixel, or the number of cells along an axis."
            )
    else:
        usual = [min(side, CELLS_PER_AXIS[len(size)]) for side in size]
        labels = torch.zeros(())
        for side, cells in zip(size, per_axis(usual if given is None else given, "regions", size)):
            labels = labels[..., None] * cells + torch.arange(side) * cells // side
    found, numbers = labels.unique(return_inverse=True)
    if len(found) > MOST_REGIONS:
        raise InputError(f"{len(found):,} regions are past the limit of {MOST_REGIONS:,}. Give fewer, larger ones.")
    return numbers.view(1, 1, *size).to(question.images.device), len(found)


def _samples(settings: Settings, regions: int) -> int:
    samples = settings.samples or max(FEWEST_SAMPLES, SAMPLES_PER_REGION * regions)
    if samples < 2 * regions:
        raise InputError(
            f"{samples} samples cannot tell {regions} regions apart. Give at least {2 * regions}, or fewer regions."
        )
    return samples


def _each(question: Question) -> Iterator[Question]:
    return (question[row : row + 1] for row in range(len(question)))


def _fitted(method: Callable[..., Any], one: Question, regions: Tensor, samples: int, seed: int) -> Tensor:
    """Return the weights of the linear model that `method` fits to the regions of one image."""
    # captum draws from the global generator, which is ours for now. No image's draws depend on another's.
    torch.default_generator.manual_seed(seed)
    fit = method(one.score)
    options = {"n_samples": samples, "perturbations_per_eval": one.copies, "return_input_shape": False}
    weights = fit.attribute(one.images, one.baseline, feature_mask=regions, **options)
    vars(fit).clear()  # It refers to itself, and would keep the image until cycles are next collected.
    return weights.flatten().to(one.images)


def _shapley(one: Question, regions: Tensor, count: int, samples: int, seed: int) -> Tensor:
    # A region that equals the baseline is worth exactly nothing, and sampling would only give it noise.
    players = regions[(one.images != one.baseline).any(1, keepdim=True)].unique()
    values, numbers = one.images.new_zeros(count), regions.new_zeros(count)
    numbers[players] = torch.arange(len(players), device=players.device)
    if 2 ** len(players) > samples:
        values[players] = _fitted(_kernel_shap, one, numbers[regions], samples, seed)
    elif len(players):
        values[players] = _exact_shapley(one, numbers[regions], len(players))[0]
    return values


def _kernel_shap(score: Callable[[Tensor], Tensor]) -> Any:
    method = KernelShap(score)
    method.interpretable_model = _LeastSquares()
    return method


class _LeastSquares:
    """Kernel SHAP weighs two samples a million times more than the rest, which is too much for float32."""

    def fit(self, loader: Any) -> None:
        shown, scores, weights = (part.double().cpu() for part in loader.dataset.tensors)
        design, roots = torch.nn.functional.pad(shown, (0, 1), value=1), weights.sqrt()[:, None]
        self._solution = torch.linalg.pinv(design * roots) @ (scores[:, None] * roots)

    def representation(self) -> Tensor:
        return self._solution[:-1, 0]


def _exact_shapley(question: Question, regions: Tensor, count: int) -> Tensor:
    device = regions.device
    shown = (torch.arange(2**count, device=device)[:, None] >> torch.arange(count, device=device) & 1).bool()
    versions = (
        torch.where(shown[run][:, regions], question.images, question.baseline) for run in question.runs(len(shown))
    )
    scores = torch.cat([question.score(batch.flatten(0, 1)) for batch in versions]).view(len(shown), -1)
    # The chance that a region joins just after a given set of k others.
    chance = torch.tensor([1 / (count * math.comb(count - 1, k)) for k in range(count)] + [0], dtype=torch.float64)
    sizes = shown.sum(1, keepdim=True).cpu()
    return (scores.double().cpu().T @ torch.where(shown.cpu(), chance[sizes - 1], -chance[sizes])).to(question.images)
