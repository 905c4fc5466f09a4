"""Attribution maps as pictures."""

import io
from collections.abc import Sequence
from functools import partial

import numpy as np
from PIL import Image, ImageDraw
from torch import Tensor

from elsewise.attribution.answer import AttributionAnswer
from elsewise.nets.inputs import Layout
from elsewise.report.figures import CARD_SIDE, MOST_IN_NOTEBOOK, NOT_FOR_DIAGNOSIS, tile
from elsewise.report.pixels import grey_window, picture, signed
from elsewise.report.planes import place_text, strongest_place, three_planes

# A few extreme pixels would leave the rest of a gradient's map too pale to read.
FULL_COLOUR_QUANTILE = 0.995
SHADOW = 0.15


def panels(
    answers: Sequence[AttributionAnswer], row: int, side: int = CARD_SIDE
) -> tuple[list[np.ndarray], str | None]:
    """Return one image and its map in each answer, as RGB; and of volumes, where their three planes meet."""
    layout = Layout(tuple(answers[0].inputs.shape[1:]))
    image = layout.to_standard(answers[0].inputs[row : row + 1])[0].float()
    image = (image - image.min()) / (image.max() - image.min() or 1)
    maps = [_scaled(layout.to_standard(answer.maps[row : row + 1])[0]) for answer in answers]
    if image.ndim == 4:
        at = strongest_place(sum(each[0].abs() / (each.abs().sum() or 1) for each in maps))
        grey, affine = image.mean(0), None if answers[0].affines is None else answers[0].affines[row]
        draw = partial(three_planes, grey, affine, at=at, window=grey_window(grey), scale=1.0, side=side, stacked=True)
        return [draw(), *(draw(each[0]) for each in maps)], place_text(at, affine)
    shown = picture(image)
    # The image shows faintly through each map, or a coarse one could not be placed.
    shade = 1 - SHADOW * shown.mean(2, keepdims=True) / 255
    return [shown, *((signed(each) * shade).astype(np.uint8) for each in maps)], None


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
    columns = [panels(answers, row, side) for row in range(count)]
    is_volume = any(where for _, where in columns)
    tall = gap + (max(len(pictures[0]) for pictures, _ in columns) if is_volume else side)
    bottom = line + (1 + len(answers)) * tall
    page = Image.new("RGB", (left + max(2, count) * (side + gap), bottom + 2 * line), "white")
    pen = ImageDraw.Draw(page)
    for place, title in enumerate(["input", *(answer.method for answer in answers)]):
        pen.text((2, line // 2 + place * tall + (tall - gap) // 2), title, "black")
    for row, (pictures, where) in enumerate(columns):
        x = left + row * (side + gap)
        for place, pixels in enumerate(pictures):
            page.paste(tile(pixels, side, is_volume), (x, line + place * tall))
        pen.text((x, 0), f"{first.classes[first.target[row]][:10]}: {first.probability[row]:.2f}", "black")
        notes = [*([] if gaps is None else [f"gap {gaps[row]:.2g}"]), *filter(None, [where])]
        pen.text((x, bottom - gap // 2), "\n".join(notes), "black")
    if count < len(first):
        pen.text((2, bottom), f"The first {count} of {len(first):,}", "grey")
    if is_volume:
        pen.text((2, bottom + line), NOT_FOR_DIAGNOSIS, "grey")
    buffer = io.BytesIO()
    page.save(buffer, "PNG")
    return buffer.getvalue()
