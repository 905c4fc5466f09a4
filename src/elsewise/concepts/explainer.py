"""`TCAV`: learn concepts from examples once, then ask of any class whether the network relies on them."""

import copy
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from elsewise.concepts import asking, fitting
from elsewise.concepts.answer import ConceptAnswer
from elsewise.concepts.fitted import Fitted, load_fitted, one_of, save_fitted
from elsewise.concepts.layers import POOLINGS, Pooling
from elsewise.concepts.sets import beside_pictures, check_scale, is_pictures, open_sets
from elsewise.concepts.targets import Targets
from elsewise.concepts.vectors import METHODS, Method
from elsewise.core.errors import InputError, listing
from elsewise.core.progress import Progress
from elsewise.core.seeds import checked_seed
from elsewise.files.further import read_context
from elsewise.files.images import PictureFormat
from elsewise.files.spool import spooled
from elsewise.nets.classifier import Classifier, as_classifier
from elsewise.nets.freezing import private_state, uncompiled
from elsewise.nets.network import Network, running

Size = int | tuple[int, int]
PathLike = str | os.PathLike[str]
LEAST_ALPHA = 1e-4  # A lower level would take millions of random sets.


class TCAV:
    """Tests whether a frozen classifier relies on concepts that are given by examples.

    Args:
        net: A `torch.nn.Module` or a `Classifier`. It is never changed.
        layers: Names of modules. The default is the `Classifier`'s, or else those found by running the network.
        method: Concept vectors are differences of `means`, or the normals of a linear `classifier`.
        pooling: `auto` pools a wide layer into coarse cells, `none` keeps every place, and `global` keeps none.
        device: Where to compute. The default is a GPU if there is one.
    """

    def __init__(
        self,
        net: nn.Module | Classifier,
        layers: str | Sequence[str] | None = None,
        *,
        method: Method = "means",
        pooling: Pooling = "auto",
        device: str | torch.device | None = None,
    ) -> None:
        for name, given, choices in (("method", method, METHODS), ("pooling", pooling, POOLINGS)):
            if given not in choices:
                raise InputError(f"The {name} cannot be {given!r}. Choose from {listing(choices)}.")
        self.classifier, self.method, self.pooling = as_classifier(net), method, pooling
        self._layers = self.classifier.layers if layers is None else _layer_names(layers)
        self._wanted_device = device
        self._device: torch.device | None = None
        self._fitted: Fitted | None = None

    @property
    def fitted(self) -> Fitted:
        if self._fitted is None:
            raise InputError("These concepts have not been fitted. Call fit(concepts, random=images) first.")
        return self._fitted

    @property
    def concepts(self) -> list[str]:
        return self.fitted.concept_names

    @property
    def layers(self) -> list[str]:
        return self.fitted.layer_names

    def fit(
        self,
        concepts: Mapping[str, Any] | PathLike,
        random: Any = None,
        *,
        against: Mapping[str, Any] | None = None,
        seed: int = 0,
        context: Any = None,
        size: Size | None = None,
        channels: int | None = None,
        progress: bool = True,
    ) -> Self:
        """Learn concepts. Each set of images is a tensor, an array, a Dataset, or a folder, manifest or array file.

        Args:
            concepts: Examples by the concept's name, or a folder with a subfolder for each, and maybe one `random`.
            random: Varied images that show no concept in particular. Without any, concepts are compared.
            against: For some concepts, counter-examples of their own, in place of the random images.
            context: The network's further inputs, by the name of each concept, `random` and `not <concept>`; or
                the names of the manifests' columns.
            size: The side, or the height and width, to which picture files are resized.
            channels: Whether picture files are read as grey (1) or colour (3), if the network takes both.
        """
        plan, seed = fitting.Plan.of(concepts, random, against), checked_seed(seed)
        recipe = fitting.Recipe(self._layers, self.method, self.pooling, seed)
        with private_state(seed), uncompiled():
            sets = open_sets(plan.sources, self.classifier, PictureFormat.of(size, channels), context, seed)
            self._fitted, self._device = fitting.fit(
                self.classifier, self._wanted_device, sets, plan, recipe, Progress(progress)
            )
        _warn(self.fitted.notes)
        return self

    def explain(
        self,
        images: Any,
        target: Any = None,
        *,
        alpha: float = 0.05,
        context: Any = None,
        size: Size | None = None,
        progress: bool = True,
    ) -> ConceptAnswer:
        """Score and test every concept at every layer.

        Args:
            images: Inputs of the class in question, in any form that `fit` takes.
            target: A class by number or name. For an audit of many, each on its own images: one for each image,
                `"labels"`, or None for the predicted one. For each of many on all the images: a set, or `"all"`.
            alpha: The chance that any concept which means nothing is called significant anywhere in the table.
            context: The network's further inputs, one row for each image; or the names of a manifest's columns.
        """
        check_alpha(alpha)
        fitted, device = self.fitted, self._device
        assert device is not None
        with private_state(), uncompiled():
            source = fitted.opened(images, self.classifier, size, "These concepts")
            from_pictures = is_pictures(source)
            source = spooled(source)
            further = read_context(context, source, fitted.blank_context.columns)
            fitted.anatomy.check_context(further)
            lows, highs = source.extremes()
            own, usual = (float(lows.min()), float(highs.max())), (fitted.values.low[0], fitted.values.high[0])
            check_scale(*own, *usual, "the fit")
            targets = Targets.of(target, source, fitted.anatomy.classes)
            with running(self.classifier, device):
                network = Network(self.classifier, fitted.anatomy, device)
                fitted.check_classifier(network, "This TCAV")  # The network may have been trained on since.
                answer = asking.answer(fitted, network, source, further, targets, float(alpha), Progress(progress))
        if fitted.pictures:
            answer.notes.extend(beside_pictures(*own, "the inputs"))
        elif from_pictures:
            answer.notes.extend(beside_pictures(*usual, "the fit"))
        _warn(note for note in answer.notes if note not in fitted.notes)
        return answer

    def compared(self, *names: str) -> Self:
        """Return a TCAV that tests each concept named, or each of all, against the others. No image is run again."""
        other = copy.copy(self)
        other._fitted = self.fitted.compared(names)
        return other

    def vector(self, concept: str, layer: str) -> Tensor:
        """Return a concept vector of length one, shaped like the layer's output for one image."""
        row = self.concepts.index(one_of(concept, self.concepts, "concept"))
        column = self.layers.index(one_of(layer, self.layers, "layer"))
        with private_state():
            step = self.fitted.vectors[row][column].step
            return self.fitted.layers[column].spread(step / (step.norm() or 1))

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a folder that `elsewise.load` opens. `overwrite` replaces an earlier one, and nothing else."""
        save_fitted(self.fitted, Path(folder).expanduser(), overwrite)


def load(folder: PathLike, net: nn.Module | Classifier, *, device: str | torch.device | None = None) -> TCAV:
    """Open saved concepts with the classifier that they were fitted to."""
    with private_state(), uncompiled():
        fitted = load_fitted(Path(folder).expanduser())
        modules = [layer.module for layer in fitted.layers]
        tcav = TCAV(net, modules, method=fitted.method, pooling=fitted.pooling, device=device)
        tcav._fitted, tcav._device = fitted.adopted(tcav.classifier, device, str(folder))
    return tcav


def _layer_names(layers: Any) -> list[str]:
    names = list(layers) if isinstance(layers, Iterable) and not isinstance(layers, str) else [layers]
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(
            "layers= takes the names of modules as net.named_modules() gives them, such as ['layer4'] or ['0']. "
            "Leave it out to have them chosen."
        )
    return names


def check_alpha(alpha: float) -> None:
    if not (isinstance(alpha, Real) and LEAST_ALPHA <= float(alpha) < 1):
        raise InputError(f"alpha is {alpha!r}. Give a probability from {LEAST_ALPHA:g} up, such as 0.05.")


def _warn(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=3)
