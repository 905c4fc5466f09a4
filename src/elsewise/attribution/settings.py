"""The methods' names and settings. Nothing here imports torch, so the command line's help can list them."""

import math
import operator
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from elsewise.core.errors import InputError, listing
from elsewise.core.seeds import checked_seed

# Each method, and the settings that it takes besides the seed.
METHODS: dict[str, tuple[str, ...]] = {
    "lrp": (),
    "integrated_gradients": ("steps",),
    "deeplift": (),
    "guided_backprop": (),
    "saliency": ("signed",),
    "smoothgrad": ("samples", "noise", "signed"),
    "grad_cam": ("layer", "signed"),
    "occlusion": ("window", "stride"),
    "lime": ("samples", "regions"),
    "shap": ("samples", "regions"),
}
# Curves cost some forty passes an image, so a report traces them for the first images only.
CURVE_IMAGES = 64


@dataclass(frozen=True, eq=False)
class Settings:
    """What the user chose. None leaves a setting to the method."""

    seed: int = 0
    steps: int | None = None
    samples: int | None = None
    noise: float | None = None
    signed: bool | None = None
    layer: str | None = None
    window: Any = None
    stride: Any = None
    regions: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", checked_seed(self.seed))
        for name, least in (("steps", 2), ("samples", 1)):
            if (value := getattr(self, name)) is not None:
                if not (isinstance(value, Integral) and least <= int(value) < 2**63):
                    raise InputError(f"{name}= is {value!r}. Give a whole number, {least} or above.")
                object.__setattr__(self, name, int(value))
        if self.noise is not None and not (isinstance(self.noise, Real) and 0 <= self.noise < math.inf):
            raise InputError(f"noise= is {self.noise!r}. Give a share of each image's range, such as 0.15.")

    @property
    def chosen(self) -> dict[str, Any]:
        given = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "seed"}
        return {name: value for name, value in given.items() if value is not None}

    def check(self, methods: list[str]) -> None:
        """Refuse an unknown method, and a setting that none of `methods` would use."""
        for method in methods:
            if not isinstance(method, str) or method not in METHODS:
                raise InputError(f"There is no method {method!r}. Choose from {listing(METHODS)}.")
        for name in self.chosen:
            takers = [method for method, taken in METHODS.items() if name in taken]
            if not set(takers) & set(methods):
                raise InputError(f"{name} is a setting of {listing(takers)}, not of {listing(methods)}. Leave it out.")


def per_axis(given: Any, name: str, most: tuple[int, ...]) -> tuple[int, ...]:
    """Return a whole number for each axis, from one number or one for each."""
    try:
        numbers = tuple(map(operator.index, given if isinstance(given, tuple | list) else [given]))
    except TypeError:
        numbers = ()
    numbers *= len(most) if len(numbers) == 1 else 1
    if len(numbers) != len(most) or not all(1 <= number <= limit for number, limit in zip(numbers, most)):
        raise InputError(
            f"{name}= is {given!r}. Give one whole number, or one for each of the {len(most)} axes, "
            f"from 1 up to {listing(most)}."
        )
    return numbers
