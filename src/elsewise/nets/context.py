"""A network's further inputs, such as age: one for each image, and held fixed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor

from elsewise.core.errors import InputError
from elsewise.nets.inputs import as_tensor


@dataclass(frozen=True)
class Context:
    """What the network is called with after the images. It is empty for most networks."""

    positional: tuple[Tensor, ...] = ()
    named: Mapping[str, Tensor] = field(default_factory=dict)
    columns: tuple[str, ...] = ()  # The manifest's columns that it was read from, each with any coding.

    @classmethod
    def of(cls, given: Any, count: int) -> "Context":
        """Read an array, a tuple of arrays (positional arguments) or a dict of them (keywords)."""
        if given is None or isinstance(given, Context):
            return cls() if given is None else given
        if isinstance(given, Mapping):
            context = cls(named={name: as_tensor(values) for name, values in given.items()})
        else:
            context = cls(tuple(map(as_tensor, given if isinstance(given, tuple) else (given,))))
        for values in context.tensors:
            if values.shape[:1] != (count,):
                raise InputError(
                    f"context= is shaped {tuple(values.shape)}, but there are {count} images. "
                    "Give one row for each image."
                )
            if not values.isfinite().all():
                raise InputError("context= holds NaN or infinite values. Fill them in.")
        return context

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        positional = tuple(map(torch.cat, zip(*(part.positional for part in parts))))
        named = {name: torch.cat([part.named[name] for part in parts]) for name in parts[0].named}
        return cls(positional, named, parts[0].columns)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (*self.positional, *self.named.values())

    @property
    def shapes(self) -> dict[str, list[int]]:
        """The shape of one row of each argument, by its place or name."""
        arguments = [*enumerate(self.positional), *self.named.items()]
        return {str(name): list(values.shape[1:]) for name, values in arguments}

    def __getitem__(self, rows: Any) -> Self:
        return self.each(lambda values: values[rows.cpu() if isinstance(rows, Tensor) else rows])

    def to(self, device: torch.device, dtype: torch.dtype) -> Self:
        return self.each(lambda values: values.to(device, dtype if values.is_floating_point() else None))

    def each(self, change: Callable[[Tensor], Tensor]) -> Self:
        named = {name: change(values) for name, values in self.named.items()}
        return type(self)(tuple(map(change, self.positional)), named, self.columns)
