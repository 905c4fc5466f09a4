"""A fit: pass each distinct image through the network once, and keep its features."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elsewise.concepts.fitted import Concept, Fitted, among_themselves
from elsewise.concepts.layers import Layer, Pooling, choose_layers
from elsewise.concepts.passes import Pass, batch_size
from elsewise.concepts.sets import RANDOM, ImageSet, check_apart, counter_name, subfolders
from elsewise.concepts.thumbnails import Row, Thumbnails
from elsewise.concepts.vectors import Method
from elsewise.core.errors import InputError, listing
from elsewise.core.limits import MOST_CONCEPT_FEATURES
from elsewise.core.progress import Progress
from elsewise.files.cohorts import Cohort
from elsewise.files.fits import blank_context, loader_sample
from elsewise.files.images import FileImages
from elsewise.nets.classifier import Normalise
from elsewise.nets.context import Context
from elsewise.nets.fingerprint import fingerprint
from elsewise.nets.network import Network
from elsewise.nets.values import Values


@dataclass(frozen=True)
class Plan:
    """Each set's source by its name; and for each concept, the set that it is tested against, if not the others."""

    sources: dict[str, Any]
    counters: dict[str, str | None]

    @classmethod
    def of(cls, concepts: Any, random: Any, against: Mapping[str, Any] | None) -> "Plan":
        if isinstance(concepts, str | os.PathLike):
            concepts = subfolders(concepts)
            inside = concepts.pop(RANDOM, None)
            random = inside if random is None else random
            if isinstance(random, str | os.PathLike):
                concepts = {name: path for name, path in concepts.items() if not same_place(path, random)}
        if not isinstance(concepts, Mapping) or not concepts or not all(isinstance(n, str) and n for n in concepts):
            raise InputError("No concepts were named. Give a dict such as {'striped': images}, or a folder of folders.")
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


def same_place(one: str | os.PathLike[str], other: str | os.PathLike[str]) -> bool:
    return Path(one).expanduser().resolve() == Path(other).expanduser().resolve()


def arranged(plan: Plan, sets: dict[str, ImageSet]) -> tuple[tuple[Concept, ...], dict[int, int]]:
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
    network: Network,
    sets: dict[str, ImageSet],
    concepts: tuple[Concept, ...],
    places: dict[int, int],
    *,
    layer_names: Any,
    method: Method,
    pooling: Pooling,
    seed: int,
    progress: Progress,
) -> Fitted:
    classifier, first = network.classifier, next(iter(sets.values()))
    pair = first.rows[:2]
    layers = choose_layers(network, first.images.read(pair), first.context[pair], layer_names, pooling)
    if (size := len(places) * sum(layer.width for layer in layers)) > MOST_CONCEPT_FEATURES:
        raise InputError(
            f"{len(places):,} images at these layers have {size:,} features, past the limit of "
            f"{MOST_CONCEPT_FEATURES:,}. Fit fewer concepts at a time, name fewer layers, or pool more (--pooling)."
        )
    features = _features(network, layers, sets, places, progress)
    centres = tuple(each.mean(0) for each in features)
    for each, centre in zip(features, centres):
        each -= centre  # No vector depends on it, and float32 products lose less without it.
    values = Values((min(each.low for each in sets.values()),), (max(each.high for each in sets.values()),), None)
    blank = blank_context(Context.joined([each.context for each in sets.values()]))
    files = [each.source for each in sets.values() if isinstance(each.source, FileImages)]
    cohort = Cohort.of(files[0] if files else first.source, bool(files) and classifier.load is not None)
    fitted = Fitted(
        method,
        pooling,
        seed,
        layers,
        concepts,
        features,
        centres,
        torch.tensor(list(places)),
        tuple(note for each in sets.values() for note in each.notes),
        anatomy=network.anatomy,
        values=values,
        fingerprint=fingerprint(network, values, blank),
        blank_context=blank,
        pictures=next((each.format for each in files if each.format), None),
        loader=loader_sample(classifier) if files else None,
        normalise=classifier.preprocess if isinstance(classifier.preprocess, Normalise) else None,
        cohort=replace(cohort, subjects=frozenset(), files=frozenset()),
    )
    fitted.galleries.update(_galleries(fitted, sets))
    return fitted


def _features(
    network: Network, layers: tuple[Layer, ...], sets: dict[str, ImageSet], places: dict[int, int], progress: Progress
) -> tuple[Tensor, ...]:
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


def _galleries(fitted: Fitted, sets: dict[str, ImageSet]) -> dict[str, tuple[str, dict[str, Row]]]:
    """Return each concept's telling images, at the deepest of the layers that tell it best."""
    thumbnails, galleries = {name: Thumbnails(each.images) for name, each in sets.items()}, {}
    for concept, vectors in zip(fitted.concepts, fitted.vectors):
        best = max(range(len(vectors)), key=lambda place: (vectors[place].accuracy, place))
        own, others = vectors[best].held_out.split([concept.examples, concept.others])
        rows = dict(
            zip(("Clearest examples", "Least clear"), thumbnails[concept.name].ends(sets[concept.name].rows, own))
        )
        if concept.against in sets and concept.against not in {each.name for each in fitted.concepts}:
            ends = thumbnails[concept.against].ends(sets[concept.against].rows, others)
            rows |= dict(zip(("Counter-examples most like it", "Least like it"), ends))
        galleries[concept.name] = fitted.layers[best].name, rows
    return galleries
