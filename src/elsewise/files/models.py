"""Building the network that a command line names."""

from pathlib import Path

from torch import nn

from elsewise.core.errors import InputError
from elsewise.files.factories import built_by, look_up, names_code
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
    if not names_code(spec):
        raise InputError(
            f"{spec!r} does not name a network. Give file.py:factory, package.module:factory or hf:NAME, "
            "and the weights with --weights."
        )
    built = look_up(spec, "network")[1]
    return as_classifier(built if isinstance(built, nn.Module | Classifier) else built_by(built, spec, "network"))
