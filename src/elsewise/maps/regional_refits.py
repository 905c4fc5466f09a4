"""The maps that explainers fitted on resampled subjects draw for the same questions."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from elsewise.core.errors import InputError
from elsewise.files.masks import Masks
from elsewise.maps.answer import MapAnswer
from elsewise.maps.explainer import CounterfactualMaps
from elsewise.maps.targets import Questions
from elsewise.mri.regions_intervals import FEWEST_REFITS
from elsewise.nets.rows import joined


def checked_refits(refits: Any, maps: CounterfactualMaps) -> list[CounterfactualMaps]:
    if refits is None:
        return []
    cure = "Pass maps.refits(images), with the images that the maps were fitted on."
    given: list[Any] = list(refits) if isinstance(refits, Iterable) else [refits]
    if not all(isinstance(refit, CounterfactualMaps) for refit in given):
        raise InputError(f"refits= takes explainers that were fitted again on resampled subjects. {cure}")
    if len(given) < FEWEST_REFITS:
        used_up = "" if given else " An iterator serves once, so keep it in a list to use it again."
        raise InputError(f"An interval needs at least {FEWEST_REFITS} refits, and there are {len(given)}.{used_up}")
    if len({id(each.fitted) for each in (maps, *given)}) <= len(given):
        raise InputError(f"refits= repeats an explainer, which would make the intervals too narrow. {cure}")
    ours = maps.fitted.anatomy
    if any((refit.fitted.anatomy.shape, refit.classes) != (ours.shape, ours.names) for refit in given):
        raise InputError(f"Some of the refits are of another classifier. {cure}")
    return given


def answerable(refit: CounterfactualMaps, answer: MapAnswer) -> np.ndarray:
    """Return the rows whose classes the refit knows. A resample may have lost a small class."""
    lost = sorted(set(range(len(refit.classes))) - set(refit.targets))
    knows_start = np.isin(answer.predicted_before.numpy(), refit.fitted.known)
    return np.flatnonzero(knows_start & (answer.mixture[:, lost] == 0).all(1).numpy())


def asked_again(refit: CounterfactualMaps, answer: MapAnswer) -> MapAnswer:
    with refit.sitting(answer.images, answer.context, within=Masks.of_answer(answer.within)) as sitting:
        # Most of an answer's cost is the test for fragility, and the spread between refits does not need it.
        sitting = replace(sitting, editor=replace(sitting.editor, harmless=()))
        return joined(list(sitting.answers(Questions(np.arange(len(answer)), answer.mixture))))
