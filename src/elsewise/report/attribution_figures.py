"""Attribution maps as pictures."""

import io
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from elsewise.attribution.answer import AttributionAnswer
from elsewise.nets.inputs import Layout
from elsewise.report.figures import MOST_IN_NOTEBOOK
from elsewise.report.pixels import fitted_into, picture, signed, strongest_slice

# A few extreme pixels would leave the rest of a gradient's map too pale to read.
FULL_COLOUR_QUANTILE = 0.995
SHADOW = 0.15


def panels(answers: Sequence[AttributionAnswer], row: int) -> tuple[list[np.ndarray], int | None]:
    """Return one image and its map in each answer, as RGB; of volumes, the slice that the maps weigh most."""
    layout = Layout(tuple(answers[0].inputs.shape[1:]))
    image = layout.to_standard(answers[0].inputs[row : row + 1])[0].float()
    image = (image - image.min()) / (image.max() - image.min() or 1)
    maps = [_scaled(layout.to_standard(answer.maps[row : row + 1])[0]) for answer in answers]
    cut = None
    if image.ndim == 4:
        cut = strongest_slice(torch.cat([each / (each.abs().sum() or 1) for each in maps]))
        image, maps = image[:, cut], [each[:, cut] for each in maps]
    shown = picture(image)
    # The image shows faintly through each map, or a coarse one could not be placed.
    shade = 1 - SHADOW * shown.mean(2, keepdims=True) / 255
    return [shown, *((signed(each) * shade).astype(np.uint8) for each in maps)], cut


def _scaled(values: Tensor) -> Tensor:
    pixels = values.float().nan_to_num(0, 0, 0).sum(0, keepdim=True)
    sizes = pixels.abs()[pixels != 0]
    return pixels / float(np.quantile(sizes.numpy(), FULL_COLOUR_QUANTILE)) if len(sizes) else pixels


def sheet(answers: Sequence[AttributionAnswer]) -> bytes:
    """Return a PNG with a column for each of the first images, and a row for each answer."""
    first = answers[0]
    count, side, gap, left, line = min(len(first), MOST_IN_NOTEBOOK), 84, 6, 112, 14
    # Under a lone answer there is room to say how far its sums miss.
    gaps = first.gap if len(answers) == 1 else None
    bottom = line + (1 + len(answers)) * (side + gap)
    page = Image.new("RGB", (left + max(2, count) * (side + gap), bottom + 2 * line), "white")
    pen = ImageDraw.Draw(page)
    for place, title in enumerate(["input", *(answer.method for answer in answers)]):
        pen.text((2, line // 2 + place * (side + gap) + side // 2), title, "black")
    for row in range(count):
        x, (pictures, cut) = left + row * (side + gap), panels(answers, row)
        for place, pixels in enumerate(pictures):
            page.paste(fitted_into(pixels, side), (x, line + place * (side + gap)))
        pen.text((x, 0), f"{first.classes[first.target[row]][:10]}: {first.probability[row]:.2f}", "black")
        notes = [*([] if gaps is None else [f"gap {gaps[row]:.2g}"]), *([] if cut is None else [f"slice {cut}"])]
        pen.text((x, bottom - gap // 2), "\n".join(notes), "black")
    if count < len(first):
        pen.text((2, bottom), f"The first {count} of {len(first):,}", "grey")
    buffer = io.BytesIO()
    page.save(buffer, "PNG")
    return buffer.getvalue()
