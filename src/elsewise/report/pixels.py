"""Images and signed maps as pixels to look at."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from elsewise.report.rendering import NEGATIVE, POSITIVE, ZERO

MOST_SIDE = 256


def picture(image: Tensor) -> np.ndarray:
    """Return an image in [0, 1], shaped (C, H, W), as RGB."""
    return _pixels(255 * (image if len(image) == 3 else image.mean(0).expand(3, -1, -1)).movedim(0, -1))


def signed(values: Tensor) -> np.ndarray:
    """Return a map in [−1, 1], shaped (C, H, W), as RGB."""
    strongest = strongest_channel(values)[..., None].clamp(-1, 1)
    negative, zero, positive = torch.tensor([NEGATIVE, ZERO, POSITIVE], dtype=torch.float32)
    return _pixels(zero + strongest.abs() * (torch.where(strongest > 0, positive, negative) - zero))


def overlaid(grey: Tensor, heat: Tensor) -> np.ndarray:
    """Return amounts, shaped (H, W), in colour over a pale picture in [0, 1]."""
    pale = (150 + 105 * grey.clamp(0, 1))[..., None].expand(-1, -1, 3)
    return _pixels(pale.lerp(torch.tensor(POSITIVE, dtype=torch.float32), (heat / heat.max())[..., None]))


def strongest_channel(values: Tensor) -> Tensor:
    """Return at each place the channel that is furthest from zero, because a change of hue cancels in the mean."""
    return values.gather(0, values.abs().argmax(0, keepdim=True))[0] if len(values) > 1 else values[0]


def grey_window(volume: Tensor) -> tuple[float, float]:
    """Return the values to show as black and white. A few bright vessels would leave a scan too dark."""
    low, high = float(volume.min()), float(volume.max())
    return low, float(np.quantile(volume[volume > low].numpy(), 0.998)) if high > low else high


def fitted_into(pixels: np.ndarray, side: int) -> Image.Image:
    """Return a picture whose longer side is `side`, with its pixels left sharp."""
    zoom = side / max(pixels.shape[:2])
    size = (max(1, round(pixels.shape[1] * zoom)), max(1, round(pixels.shape[0] * zoom)))
    return Image.fromarray(pixels).resize(size, Image.Resampling.NEAREST)


def _pixels(values: Tensor) -> np.ndarray:
    small = Image.fromarray(values.round().clamp(0, 255).byte().numpy())
    small.thumbnail((MOST_SIDE, MOST_SIDE))
    return np.asarray(small)
