"""Telling whether a classifier is the one that something was fitted to."""

import hashlib
import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from elsewise.core.errors import InputError, explained
from elsewise.nets.context import Context
from elsewise.nets.examination import label_of
from elsewise.nets.network import Network
from elsewise.nets.values import Values

_KEPT = 48


@dataclass(frozen=True)
class Fingerprint:
    """A digest of the weights, and what the preprocessing and the network make of a test pattern.

    The pattern stands in for code, which cannot be compared.
    """

    weights: str
    preprocessed: list[float]
    scores: list[float]

    def stored(self) -> dict[str, Any]:
        return asdict(self)


def weights_digest(net: nn.Module) -> str:
    """Return a digest of the weights and buffers, whatever their names, order and device."""
    parts = []
    for value in net.state_dict().values():
        if isinstance(value, Tensor) and value.is_floating_point():
            flat = value.detach().cpu().contiguous().flatten()
            parts.append(hashlib.sha256(flat.view(torch.uint8).numpy().data).digest())
    return hashlib.sha256(b"".join(sorted(parts))).hexdigest()


def fingerprint(network: Network, values: Values, blank: Context) -> Fingerprint:
    """`blank` is one row of context that holds nobody's data."""
    pattern = pattern_for(network, values)
    prepared = network.runner.prepared(pattern)
    logits = network.reading.logits(network.scores(pattern, blank))
    return Fingerprint(weights_digest(network.classifier.net), some_values(prepared), some_values(logits))


def check_fingerprint(stored: Fingerprint, network: Network, values: Values, blank: Context, what: str) -> None:
    """Refuse a classifier other than the one that `what` was fitted to."""
    classifier, reading = network.classifier, network.reading
    cure = "Use the classifier of the fit, or fit again."
    if weights_digest(classifier.net) != stored.weights:
        raise InputError(f"{what} was fitted to a classifier with other weights. {cure}")
    label = label_of(classifier, reading.outputs) if reading.outputs > 1 else 0
    threshold = 0.5 if classifier.threshold is None else classifier.threshold
    if (label, threshold, classifier.outputs or reading.kind) != (reading.label, reading.threshold, reading.kind):
        raise InputError(f"{what} was fitted with the outputs read as {reading}. Give the same label and threshold.")
    with explained(f"{what} does not suit this classifier", cure):
        now = fingerprint(network, values, blank)
    precision = precision_of(network)
    if not alike(now.preprocessed, stored.preprocessed, precision):
        raise InputError(f"{what} was fitted with other preprocessing. Give the same mean, deviation and preprocess=.")
    if not alike(now.scores, stored.scores, 20 * precision):
        raise InputError(f"{what} was fitted to a classifier with the same weights but other scores. {cure}")


def pattern_for(network: Network, values: Values) -> Tensor:
    """Return the test pattern as a batch of one image."""
    return values.from_unit(torch.from_numpy(wavy_pattern(network.anatomy.shape))[None])


def precision_of(network: Network) -> float:
    return max(1e-4, 4 * torch.finfo(network.runner.dtype).eps)


def wavy_pattern(shape: tuple[int, ...]) -> np.ndarray:
    """Return values in [0, 1] from a formula, since random generators differ between releases."""
    places = np.arange(math.prod(shape), dtype=np.float64)
    return ((np.sin(0.37 * places) + np.sin(0.011 * places) + 2) / 4).astype(np.float32).reshape(shape)


def some_values(values: Tensor) -> list[float]:
    """Return a few evenly spread values, to be compared by `alike`."""
    flat = values.detach().cpu().flatten().float().nan_to_num(0, 0, 0)
    return flat[np.linspace(0, len(flat) - 1, min(_KEPT, len(flat))).astype(int)].tolist()


def alike(now: list[float], stored: list[float], tolerance: float) -> bool:
    """Say whether two lists differ by no more than a share of their largest value."""
    if len(now) != len(stored):
        return False
    return bool(np.abs(np.subtract(now, stored)).max() <= tolerance * max(np.abs(stored).max(), 0.05))
