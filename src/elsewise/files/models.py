"""Building the network that a command line names."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from torch import nn

from elsewise.core.errors import InputError, explained
from elsewise.files.huggingface import huggingface_classifier
from elsewise.files.weights import load_weights
from elsewise.nets.classifier import Classifier, as_classifier
from elsewise.nets.freezing import private_state


def open_classifier(spec: str, weights: Path | None = None, trust_pickle: bool = False) -> Classifier:
    """Return the classifier that `file.py:factory`, `package.module:factory` or `hf:NAME` means."""
    with private_state():
        classifier = huggingface_classifier(spec[3:]) if spec.startswith("hf:") else _from_factory(spec)
        if weights is not None:
            load_weights(classifier.net, weights, trust_pickle)
    return classifier


def _from_factory(spec: str) -> Classifier:
    place, _, name = spec.rpartition(":")
    if not place or not name.isidentifier():
        raise InputError(
            f"{spec!r} does not name a network. Give file.py:factory, package.module:factory or hf:NAME, "
            "and the weights with --weights."
        )
    with explained(f"{place} cannot be imported", "Check its name, and that it runs in this environment."):
        module = _import(place)
    if not hasattr(module, name):
        raise InputError(f"{place} has nothing called {name!r}. Name a function or class that builds the network.")
    built = getattr(module, name)
    if not isinstance(built, nn.Module | Classifier):
        with explained(f"Calling {spec} failed", "It must take no arguments and return the network."):
            built = built()
    return as_classifier(built)


def _import(place: str) -> ModuleType:
    if not place.endswith(".py"):
        sys.path.append(str(Path.cwd()))
        return importlib.import_module(place)
    path = Path(place).expanduser().resolve(strict=True)
    sys.path.insert(0, str(path.parent))  # As when it is run, so that it finds its neighbours.
    spec = importlib.util.spec_from_file_location(f"elsewise_factory_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
