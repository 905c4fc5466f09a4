"""The values that images can take: their range, and the levels of 8- and 16-bit data."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import torch
from torch import Tensor

from elsewise.core.errors import InputError

_FEWEST_LEVELS = 64
_SLACK = 0.02  # Of a level: what float32 makes of a normalised 16-bit value stays within it.


@dataclass(frozen=True)
class Levels:
    """In each channel, the values `origin + n / per_unit` for whole `n`."""

    origin: tuple[float, ...]
    per_unit: tuple[float, ...]

    def hold(self, batch: Tensor) -> Tensor:
        """Say of each image whether all its values are levels."""
        counts = self._counts(batch)
        return (counts - counts.round()).abs().flatten(1).amax(1) <= _SLACK

    def rounded(self, batch: Tensor, original: Tensor) -> Tensor:
        """Round to the nearest level; a value on the level of `original` becomes exactly that value."""
        counts = self._counts(batch).round()
        values = counts / by_channel(self.per_unit, batch) + by_channel(self.origin, batch)
        return torch.where(counts == self._counts(original).round(), original, values)

    def _counts(self, batch: Tensor) -> Tensor:
        return (batch - by_channel(self.origin, batch)) * by_channel(self.per_unit, batch)


EIGHT_BITS, SIXTEEN_BITS, WHOLE_NUMBERS = (Levels((0.0,), (per_unit,)) for per_unit in (255.0, 65535.0, 1.0))


@dataclass(frozen=True)
class Values:
    """The range of each channel in the fitting images, and their levels if they have any."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    levels: Levels | None
    free: bool = False  # Counterfactuals of scans are written as floats, so they keep to no levels.

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        levels = stored["levels"] and Levels(*(tuple(stored["levels"][key]) for key in ("origin", "per_unit")))
        return cls(tuple(stored["low"]), tuple(stored["high"]), levels, stored.get("free", False))

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    def span(self, like: Tensor) -> Tensor:
        return by_channel(tuple(high - low or 1.0 for low, high in zip(self.low, self.high)), like)

    def to_unit(self, batch: Tensor) -> Tensor:
        """Return images with the range scaled to [0, 1], where all fitting happens."""
        return (batch - by_channel(self.low, batch)) / self.span(batch)

    def from_unit(self, batch: Tensor) -> Tensor:
        return torch.addcmul(by_channel(self.low, batch), batch, self.span(batch))

    def check_scale(self, lows: Tensor, highs: Tensor) -> None:
        """Refuse images on another scale, given the least and the greatest value of each."""
        low, high = min(self.low), max(self.high)
        beyond = float(torch.maximum(low - lows, highs - high).median()) > (high - low) / 2
        # One image may well be dark, but many together are not.
        cramped = 0 < float(highs.max() - lows.min()) < (high - low) / (12 if len(lows) >= 8 else 100)
        if beyond or cramped:
            raise InputError(
                f"These images hold values from {lows.min():.4g} to {highs.max():.4g}, but those of the fit held "
                f"{low:.4g} to {high:.4g}. Bring them to the same scale: pictures are read as [0, 1], and arrays "
                "as they are."
            )

    def settled(self, edited: Tensor, original: Tensor, whole: bool = False) -> Tensor:
        """Return `edited` as it could be stored: in range, and on the levels that its original is on.

        A value that was out of range may stay where it was. `whole` says that the originals are integers.
        """
        low, high = by_channel(self.low, edited), by_channel(self.high, edited)
        edited = edited.clamp(torch.minimum(low, original), torch.maximum(high, original))
        if self.free and not whole:
            return edited
        pending = torch.ones(len(edited), dtype=torch.bool, device=edited.device)
        pictures = _picture_levels(min(self.low), max(self.high))
        for levels in [WHOLE_NUMBERS] if whole else filter(None, dict.fromkeys([self.levels, *pictures])):
            on = pending & levels.hold(original)
            edited = torch.where(on.view(-1, *[1] * (edited.ndim - 1)), levels.rounded(edited, original), edited)
            if not (pending := pending & ~on).any():
                break
        return edited


def find_levels(sample: Tensor) -> Levels | None:
    """Return the levels that some images are on, even if they were normalised afterwards."""
    low, high = float(sample.min()), float(sample.max())
    for levels in [WHOLE_NUMBERS] if high - low >= _FEWEST_LEVELS else _picture_levels(low, high):
        if levels.hold(sample).all():
            return levels
    origins, per_units = [], []
    for channel in sample.unbind(1):
        seen = channel.flatten()[: 2**20].unique().double()
        if not _FEWEST_LEVELS <= len(seen) <= 2**16:
            return None
        steps = (seen.diff() / seen.diff().min()).round().sum()
        origins.append(float(seen[0]))
        per_units.append(float(steps / (seen[-1] - seen[0])))
    levels = Levels(tuple(origins), tuple(per_units))
    coarse = max(per_units) * float(sample.abs().max()) < 2**17  # Or else they are float32's own steps.
    return levels if coarse and levels.hold(sample).all() else None


def _picture_levels(low: float, high: float) -> list[Levels]:
    """Return the depths that a picture file in this range can have. Tiny floats would pass for all black."""
    depths = (EIGHT_BITS, SIXTEEN_BITS) if low >= 0 and high <= 1 else ()
    return [levels for levels in depths if (high - low) * levels.per_unit[0] >= 4]


def by_channel(values: tuple[float, ...], like: Tensor) -> Tensor:
    """Return one number for each channel, or one for all, shaped to combine with a batch."""
    # From the CPU's pageable memory this does not wait for the GPU's queue.
    shaped = torch.tensor(values, dtype=like.dtype).view(-1, *[1] * (like.ndim - 2))
    return shaped.to(like.device, non_blocking=True)
