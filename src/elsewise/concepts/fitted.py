"""What a fit of concepts leaves behind, and how it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from elsewise.concepts.layers import Layer, Pooling
from elsewise.concepts.passes import Pass
from elsewise.concepts.sets import FEWEST_IMAGES
from elsewise.concepts.thumbnails import Row
from elsewise.concepts.vectors import Method, Separator, balanced_accuracy, held_out_likeness
from elsewise.core.errors import InputError, listing
from elsewise.files.fits import Fit, Storage
from elsewise.nets.context import Context
from elsewise.nets.fingerprint import alike, pattern_for, precision_of, some_values
from elsewise.nets.network import Network
from elsewise.nets.values import Values

STORAGE = Storage("concepts", 1, "features.safetensors")


@dataclass(frozen=True, eq=False)
class Concept:
    """A concept, as rows of the fit's features: its examples, and then its counter-examples."""

    name: str
    against: str
    rows: np.ndarray
    examples: int

    @property
    def others(self) -> int:
        return len(self.rows) - self.examples

    @property
    def is_example(self) -> np.ndarray:
        return np.arange(len(self.rows)) < self.examples


@dataclass(frozen=True, eq=False)
class Vector:
    """One concept at one layer."""

    step: Tensor  # Along the concept vector, from the counter-examples to the examples.
    origin: Tensor  # The counter-examples' mean.
    held_out: Tensor  # The likeness of each of the concept's rows.
    accuracy: float


@dataclass(frozen=True)
class Fitted(Fit):
    """The features of each distinct image, from which follow the vectors of concepts and of random sets alike."""

    method: Method
    pooling: Pooling
    seed: int
    layers: tuple[Layer, ...]
    concepts: tuple[Concept, ...]
    features: tuple[Tensor, ...]  # For each layer, shaped (images, width), less their centre.
    centres: tuple[Tensor, ...]
    digests: Tensor
    layer_marks: Sequence[list[float]]  # What each layer makes of the test pattern.
    notes: tuple[str, ...]
    # For each concept, some of the fit's images by a title, ranked at its clearest layer. They are never stored.
    galleries: dict[str, dict[str, Row]] = field(default_factory=dict)

    @property
    def concept_names(self) -> list[str]:
        return [concept.name for concept in self.concepts]

    @property
    def layer_names(self) -> list[str]:
        return [layer.name for layer in self.layers]

    @cached_property
    def vectors(self) -> list[list[Vector]]:
        """By concept and layer."""
        return [[self._vector(concept, features) for features in self.features] for concept in self.concepts]

    def _vector(self, concept: Concept, features: Tensor) -> Vector:
        own, labels = features[concept.rows], concept.is_example
        separator = Separator(self.method, features, concept.rows, labels)
        step = separator.steps(labels[None])[0].float() @ own
        held_out = held_out_likeness(separator, own, self.seed)
        return Vector(step, own[concept.examples :].mean(0), held_out, balanced_accuracy(held_out, labels))

    def check_classifier(self, network: Network, what: str) -> None:
        """Its layers must be the same too. In a Sequential, one module more or less gives their names to others."""
        super().check_classifier(network, what)
        modules = dict(network.classifier.net.named_modules())
        if missing := [layer.module for layer in self.layers if layer.module not in modules]:
            raise InputError(f"{what} was fitted at the layer {missing[0]!r}, and none is called so now. Fit again.")
        marks = layer_marks(network, self.layers, self.values, self.blank_context)
        for layer, now, stored in zip(self.layers, marks, self.layer_marks):
            if not alike(now, stored, 20 * precision_of(network)):
                raise InputError(f"{what} was fitted at the layer {layer.name!r}, which is another one now. Fit again.")

    def compared(self, names: Sequence[str]) -> Self:
        known = {concept.name: concept.rows[: concept.examples] for concept in self.concepts}
        chosen = {name: known[one_of(name, list(known), "concept")] for name in names or known}
        return replace(self, concepts=among_themselves(chosen), galleries={})


def layer_marks(network: Network, layers: Sequence[Layer], values: Values, blank: Context) -> list[list[float]]:
    seen = Pass(network, layers, pattern_for(network, values), blank, traced=False)
    return [some_values(features) for features in seen.features]


def clearest_layer(vectors: Sequence[Vector]) -> int:
    """Return the place of the deepest of the layers that tell a concept best."""
    return max(range(len(vectors)), key=lambda place: (vectors[place].accuracy, place))


def among_themselves(examples: dict[str, np.ndarray]) -> tuple[Concept, ...]:
    """Return concepts whose counter-examples are the examples of the others."""
    concepts = []
    for name, own in examples.items():
        others = {other: rows for other, rows in examples.items() if other != name}
        if not others:
            raise InputError(f"{name!r} cannot be compared with itself alone. Name at least two concepts.")
        counter = np.setdiff1d(np.concatenate(list(others.values())), own)
        if len(counter) < FEWEST_IMAGES:
            raise InputError(f"{listing(others)} and {name} hold the same images. Give each concept its own.")
        concepts.append(Concept(name, listing(others), np.concatenate([own, counter]), len(own)))
    return tuple(concepts)


def one_of(name: str, names: list[str], kind: str) -> str:
    if name not in names:
        raise InputError(f"The fit has no {kind} {name!r}. Choose from {listing(map(repr, names))}.")
    return name


def save_fitted(fitted: Fitted, folder: Path, overwrite: bool) -> None:
    own = {
        "recipe": {"method": fitted.method, "pooling": fitted.pooling, "seed": fitted.seed},
        "layers": [layer.stored() for layer in fitted.layers],
        "concepts": [
            {"name": each.name, "against": each.against, "examples": each.examples} for each in fitted.concepts
        ],
        "layer_marks": fitted.layer_marks,
        "notes": fitted.notes,
    }
    rows = [torch.from_numpy(concept.rows) for concept in fitted.concepts]
    groups = {"features": fitted.features, "centres": fitted.centres, "rows": rows}
    tensors = {f"{group}/{place}": values for group, each in groups.items() for place, values in enumerate(each)}
    STORAGE.save(fitted, own, tensors | {"digests": fitted.digests}, folder, overwrite)


def load_fitted(folder: Path) -> Fitted:
    with STORAGE.reading(folder) as (manifest, tensors, shared):
        layers = tuple(map(Layer.from_stored, manifest["layers"]))
        concepts = (Concept(**each, rows=tensors[f"rows/{n}"].numpy()) for n, each in enumerate(manifest["concepts"]))
        return Fitted(
            **manifest["recipe"],
            layers=layers,
            concepts=tuple(concepts),
            features=tuple(tensors[f"features/{place}"] for place in range(len(layers))),
            centres=tuple(tensors[f"centres/{place}"] for place in range(len(layers))),
            digests=tensors["digests"],
            layer_marks=manifest.get("layer_marks", ()),
            notes=tuple(manifest["notes"]),
            **shared,
        )
