"""The user's network, with what we cannot find out by running it."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from elsewise.core.errors import InputError, listing
from elsewise.core.scores import KINDS, Kind


@dataclass(frozen=True, eq=False)
class Classifier:
    """A trained network and how to use it. It is accepted wherever a bare network is.

    Args:
        net: Takes a batch shaped (N, C, H, W) or (N, C, D, H, W) to class scores.
        classes: A name for each output.
        layers: Names of the modules to tap, in place of those that are found by running the network.
        load: Takes a file's path to one image. Inputs and answers live in the space that it returns.
        preprocess: The differentiable rest of the way from such images to the network's input.
        label: The output of a multi-label network to explain, as the classes `absent` and `present`.
        threshold: The probability above which that label, or a network's only output, is present.
        outputs: What the scores are, where running the network cannot tell.
    """

    net: nn.Module
    _: KW_ONLY
    classes: Sequence[str] | None = None
    layers: Sequence[str] | None = None
    load: Callable[[Path], Any] | None = None
    preprocess: Callable[[Tensor], Tensor] | None = None
    label: int | str | None = None
    threshold: float | None = None
    outputs: Kind | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.net, nn.Module):
            raise InputError(f"The network is a {type(self.net).__name__}. Give a torch.nn.Module.")
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise InputError(f"The threshold is {self.threshold}. Give a probability between 0 and 1.")
        if self.outputs is not None and self.outputs not in KINDS:
            raise InputError(f"Outputs cannot be {self.outputs!r}. Choose from {listing(KINDS)}.")
        if isinstance(self.classes, str) or isinstance(self.layers, str):
            raise InputError("classes= and layers= take a list of names. Put the name in square brackets.")

    @property
    def output_names(self) -> list[str] | None:
        """The names that the user gave, or those that a Hugging Face model carries."""
        names = self.classes if self.classes is not None else self.configured("id2label")
        if names is None:
            return None
        return [str(names[key]) for key in sorted(names, key=int)] if isinstance(names, dict) else list(map(str, names))

    def configured(self, setting: str) -> Any:
        """Return a setting of a Hugging Face model, or None."""
        return getattr(getattr(self.net, "config", None), setting, None)


@dataclass(frozen=True)
class Normalise:
    """The usual `preprocess=`: subtract a mean and divide by a deviation, one or one for each channel."""

    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)

    def __post_init__(self) -> None:
        for name in ("mean", "std"):
            values = torch.as_tensor(getattr(self, name), dtype=torch.float64).flatten()
            if not values.isfinite().all() or (name == "std" and (values <= 0).any()):
                raise InputError(f"The {name} is {values.tolist()}. Give finite numbers, and a std above zero.")
            object.__setattr__(self, name, tuple(values.tolist()))

    def __call__(self, images: Tensor) -> Tensor:
        images = images if images.is_floating_point() else images.float()
        if {len(self.mean), len(self.std)} - {1, images.shape[1]}:
            raise ValueError(f"{self} needs one number, or one for each of the {images.shape[1]} channels")
        mean, std = (images.new_tensor(v).view(-1, *[1] * (images.ndim - 2)) for v in (self.mean, self.std))
        return (images - mean) / std


def as_classifier(net: nn.Module | Classifier) -> Classifier:
    return net if isinstance(net, Classifier) else Classifier(net)
