"""From the shared options to a classifier, or to a saved explainer."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from elsewise.cli.options import ModelOptions, class_names, names, numbers
from elsewise.core.errors import InputError
from elsewise.files.fits import Fit
from elsewise.files.models import open_classifier
from elsewise.maps.explainer import CounterfactualMaps, load
from elsewise.maps.fitted import load_fitted
from elsewise.nets.classifier import Classifier, Normalise


def classifier_for(network: str, model: ModelOptions) -> Classifier:
    given: dict[str, Any] = {"label": model.label, "threshold": model.threshold, "outputs": model.outputs}
    given["layers"] = model.layers and names(model.layers)
    given["classes"] = model.classes and class_names(model.classes)
    if model.mean is not None or model.std is not None:
        given["preprocess"] = Normalise(
            numbers(model.mean or "0", "--mean", float), numbers(model.std or "1", "--std", float)
        )
    classifier = open_classifier(network, model.weights, model.trust_pickle)
    if "preprocess" in given and classifier.preprocess is not None:
        raise InputError(f"{network} brings its own preprocessing. Leave out --mean and --std.")
    if model.weights is None and not network.startswith("hf:"):
        print("No --weights were given, so the network is used as its factory returns it.", file=sys.stderr)
    return replace(classifier, **{name: value for name, value in given.items() if value is not None})


def explainer_for(network: str, model: ModelOptions, using: Path) -> CounterfactualMaps:
    return load(using, classifier_as_fitted(network, model, load_fitted(using)), device=model.device)


def classifier_as_fitted(network: str, model: ModelOptions, fitted: Fit) -> Classifier:
    """Options of the fit that are not repeated are taken from it."""
    classifier, reading = classifier_for(network, model), fitted.anatomy.reading
    stored: dict[str, Any] = {"preprocess": fitted.normalise, "label": reading.label, "threshold": reading.threshold}
    missing = {name: value for name, value in stored.items() if getattr(classifier, name) is None}
    return replace(classifier, **missing)
