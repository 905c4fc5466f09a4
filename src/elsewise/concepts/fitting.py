"""A fit: pass each distinct image through the network once, and keep its features."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elsewise.concepts.choosing import choose_layers
from elsewise.concepts.fitted import Concept, Fitted, among_themselves, clearest_layer, layer_marks
from elsewise.concepts.layers import Layer, Pooling
from elsewise.concepts.passes import Pass, batch_size
from elsewise.concepts.sets import RANDOM, ImageSet, check_apart, counter_name, in_folder
from elsewise.concepts.thumbnails import Row, Thumbnails
from elsewise.concepts.vectors import Method
from elsewise.core.errors import InputError, listing
from elsewise.core.limits import MOST_CONCEPT_FEATURES
from elsewise.core.progress import Progress
from elsewise.files.cohorts import Cohort
from elsewise.files.fits import blank_context, loader_sample
from elsewise.files.images import FileImages
from elsewise.nets.classifier import Classifier, Normalise
from elsewise.nets.context import Context
from elsewise.nets.examination import glanced, needs_pairs
from elsewise.nets.fingerprint import fingerprint, weights_digest
from elsewise.nets.network import Network, running
from elsewise.nets.values import Values


@dataclass(frozen=True)
class Plan:
    """Each set's source by its name; and for each concept, the set that it is tested against, if not the others."""

    sources: dict[str, Any]
    counters: dict[str, str | None]

    @classmethod
    def of(cls, concepts: Any, random: Any, against: Mapping[str, Any] | None) -> "Plan":
        if isinstance(concepts, str | os.PathLike):
            concepts, random = in_folder(concepts, random)
        if not isinstance(concepts, Mapping) or not concepts or not all(isinstance(n, str) and n for n in concepts):
            raise InputError("No concepts were named. Give a dict such as {'striped': images}, or a folder of folders.")
        if isinstance(random, Mapping):
            raise InputError("random= takes one pool of images, from which the random sets are drawn. Join yours.")
        against = {} if against is None else against
        if not isinstance(against, Mapping) or not set(against) <= set(concepts):
            raise InputError(f"against= takes counter-examples by their concept's name: one of {listing(concepts)}.")
        usual = None if random is None else RANDOM
        counters = {name: counter_name(name) if name in against else usual for name in concepts}
        if None in counters.values() and (len(concepts) == 1 or against):
            lone = next(name for name, counter in counters.items() if counter is None)
            raise InputError(f"There is nothing to test {lone!r} against. Give random= (--random): varied images.")
        others = {RANDOM: random} if RANDOM in counters.values() else {}
        others |= {counter_name(name): source for name, source in against.items()}
        if taken := set(others) & set(concepts):
            raise InputError(f"A concept cannot be called {min(taken)!r}, which names counter-examples. Rename it.")
        return cls(others | dict(concepts), counters)


@dataclass(frozen=True)
class Recipe:
    layers: Sequence[str] | None
    method: Method
    pooling: Pooling
    seed: int


def _arranged(plan: Plan, sets: dict[str, ImageSet]) -> tuple[tuple[Concept, ...], dict[int, int]]:
    """Return the concepts, and the row of features that each distinct image will get, by its digest."""
    places: dict[int, int] = {}
    rows = {name: np.array([places.setdefault(d, len(places)) for d in each.digests]) for name, each in sets.items()}
    concepts = []
    for name, counter in plan.counters.items():
        if counter is None:
            return among_themselves(rows), places
        check_apart(sets[name], sets[counter])
        concepts.append(Concept(name, counter, np.concatenate([rows[name], rows[counter]]), len(rows[name])))
    return tuple(concepts), places


def fit(
    classifier: Classifier,
    device: str | torch.device | None,
    sets: dict[str, ImageSet],
    plan: Plan,
    recipe: Recipe,
    progress: Progress,
) -> tuple[Fitted, torch.device]:
    (concepts, places), first = _arranged(plan, sets), next(iter(sets.values()))
    pair, context = first.images.read(first.rows[[0, -1]]), first.context[first.rows[[0, -1]]]
    values = Values((min(each.low for each in sets.values()),), (max(each.high for each in sets.values()),), None)
    blank = blank_context(Context.joined([each.context for each in sets.values()]))
    network, _ = glanced(classifier, first.images, pair, first.context, device)
    weights = weights_digest(classifier.net)  # Before it runs, since some networks then write to their buffers.
    with running(classifier, network.device):
        anatomy = replace(network.anatomy, needs_pairs=needs_pairs(network.runner, pair, context))
        network = Network(classifier, anatomy, network.device)
        layers = choose_layers(network, pair, context, recipe.layers, recipe.pooling)
        mark = replace(fingerprint(network, values, blank), weights=weights)
        marks = layer_marks(network, layers, values, blank)
        features = _features(network, layers, sets, places, progress)
    centres = tuple(each.mean(0) for each in features)
    for each, centre in zip(features, centres):
        each -= centre  # No vector depends on it, and float32 products lose less without it.
    files = [each.source for each in sets.values() if isinstance(each.source, FileImages)]
    cohort = Cohort.of(files[0] if files else first.source, bool(files) and classifier.load is not None)
    fitted = Fitted(
        method=recipe.method,
        pooling=recipe.pooling,
        seed=recipe.seed,
        layers=layers,
        concepts=concepts,
        features=features,
        centres=centres,
        digests=torch.tensor(list(places)),
        layer_marks=marks,
        notes=tuple(note for each in sets.values() for note in each.notes),
        anatomy=anatomy,
        values=values,
        fingerprint=mark,
        blank_context=blank,
        pictures=next((each.format for each in files if each.format), None),
        loader=loader_sample(classifier) if files else None,
        normalise=classifier.preprocess if isinstance(classifier.preprocess, Normalise) else None,
        cohort=replace(cohort, subjects=frozenset(), files=frozenset()),
    )
    fitted.galleries.update(_galleries(fitted, sets, plan))
    return fitted, network.device


def _features(
    network: Network, layers: tuple[Layer, ...], sets: dict[str, ImageSet], places: dict[int, int], progress: Progress
) -> tuple[Tensor, ...]:
    if (size := len(places) * sum(layer.width for layer in layers)) > MOST_CONCEPT_FEATURES:
        raise InputError(
            f"{len(places):,} images at these layers have {size:,} features, past the limit of "
            f"{MOST_CONCEPT_FEATURES:,}. Fit fewer concepts at a time, name fewer layers, or pool more (--pooling)."
        )
    features, done = tuple(torch.empty(len(places), layer.width) for layer in layers), 0
    with progress.task("Learning concepts") as show:
        for each in sets.values():
            unseen = each.rows[[places[digest] >= done for digest in each.digests]]
            for rows in each.images.chunks(unseen, batch_size(network)):
                seen = Pass(network, layers, each.images.read(rows), each.context[rows], traced=False)
                network.reading.check(seen.scores)
                for layer, kept, new in zip(layers, features, seen.features):
                    if not new.sum().isfinite():
                        raise InputError(f"The layer {layer.name!r} holds NaN or infinite values. Name other layers.")
                    kept[done : done + len(rows)] = new
                done += len(rows)
                show(done / len(places), "")
    return features


def _galleries(fitted: Fitted, sets: dict[str, ImageSet], plan: Plan) -> dict[str, dict[str, Row]]:
    thumbnails, galleries = {name: Thumbnails(each.images) for name, each in sets.items()}, {}
    for concept, vectors in zip(fitted.concepts, fitted.vectors):
        own, others = vectors[clearest_layer(vectors)].held_out.split([concept.examples, concept.others])
        rows = thumbnails[concept.name].ends(sets[concept.name].rows, own)
        galleries[concept.name] = dict(zip(("Examples most like it", "Examples least like it"), rows))
        if counter := plan.counters[concept.name]:
            rows = thumbnails[counter].ends(sets[counter].rows, others)
            galleries[concept.name] |= zip(("Counter-examples most like it", "Counter-examples least like it"), rows)
    return galleries
