"""Counterfactual maps as pictures."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image, ImageDraw
from torch import Tensor

from elsewise.maps.answer import MapAnswer
from elsewise.nets.inputs import Layout
from elsewise.report.pixels import fitted_into, grey_window, picture, signed, strongest_channel
from elsewise.report.planes import place_text, strongest_place, three_planes

MOST_IN_NOTEBOOK = 10
CELL_SIDE, CARD_SIDE = 104, 224  # As the style sheet shows volumes, so that their letters stay sharp.
NOT_FOR_DIAGNOSIS = "Not for diagnosis"


@dataclass(frozen=True)
class Panels:
    """One answer as three RGB arrays. A volume shows three planes, and its map lies over the input."""

    input: np.ndarray
    map: np.ndarray
    counterfactual: np.ndarray
    place: str | None  # Where the planes meet.


def map_scale(answer: MapAnswer) -> float:
    """Return the change that gets full colour: one for a whole page, so that maps can be compared."""
    return float(answer.maps.abs().max()) or 1.0


def place_of(answer: MapAnswer, row: int) -> tuple[int, ...] | None:
    """Return the voxel where a volume changed most."""
    change = _standard(answer.maps, row)[0]
    return strongest_place(strongest_channel(change)) if change.ndim == 4 else None


def common_place(answer: MapAnswer) -> tuple[int, ...] | None:
    """Return where to cut several answers about one volume, so that they can be compared."""
    return place_of(answer, int(answer.maps.abs().flatten(1).sum(1).argmax()))


def panels(answer: MapAnswer, row: int, scale: float, at: Sequence[int] | None = None, side: int = CARD_SIDE) -> Panels:
    values, change = answer.explainer.fitted.values, _standard(answer.maps, row)[0]
    before, after = (values.to_unit(_standard(part, row))[0] for part in (answer.inputs, answer.counterfactuals))
    if (at := at or place_of(answer, row)) is None:
        return Panels(picture(before), signed(change / scale), picture(after), None)
    affine = None if answer.affines is None else answer.affines[row]
    before, after = before.mean(0), after.mean(0)
    draw = partial(three_planes, at=at, window=grey_window(before), scale=scale, side=side, stacked=True)
    laid_over = draw(before, affine, strongest_channel(change))
    return Panels(draw(before, affine), laid_over, draw(after, affine), place_text(at, affine))


def _standard(images: Tensor, row: int) -> Tensor:
    return Layout(tuple(images.shape[1:])).to_standard(images[row : row + 1]).float()


def tile(pixels: np.ndarray, side: int, is_volume: bool) -> Image.Image:
    """Return a panel for a notebook. Three planes were drawn at their size."""
    return Image.fromarray(pixels) if is_volume else fitted_into(pixels, side)


def answer_picture(answer: MapAnswer) -> bytes:
    """Return a PNG with a column for each of the first rows: input, map and counterfactual."""
    shown = answer[:MOST_IN_NOTEBOOK]
    side, gap, left, line, scale = 96, 6, 84, 14, map_scale(shown)
    columns = [panels(shown, row, scale, side=side) for row in range(len(shown))]
    is_volume = any(drawn.place for drawn in columns)
    tall = gap + (max(len(drawn.map) for drawn in columns) if is_volume else side)
    sheet = Image.new("RGB", (left + max(2, len(shown)) * (side + gap), 3 * tall + 4 * line + gap), "white")
    pen = ImageDraw.Draw(sheet)
    for place, title in enumerate(["input", "decisive part" if answer.whole else "map", "counterfactual"]):
        pen.text((2, line + place * tall + (tall - gap) // 2), title, "black")
    for row, drawn in enumerate(columns):
        x = left + row * (side + gap)
        for place, pixels in enumerate([drawn.input, drawn.map, drawn.counterfactual]):
            sheet.paste(tile(pixels, side, is_volume), (x, line + place * tall))
        own, target, y = int(shown.predicted_before[row]), int(shown.target[row]), line + 3 * tall
        pen.text((x, 0), f"{shown.classes[own][:12]}: {shown.probabilities_before[row, own]:.2f}", "black")
        pen.text((x, y), f"{shown.classes[target][:12]}: {shown.probabilities_after[row, target]:.2f}", "black")
        pen.text((x, y + line), shown.status[row], "black")
    notes = [f"The first {len(shown)} of {len(answer):,}"] * (len(shown) < len(answer))
    pen.text((left, sheet.height - line), ". ".join(notes + [NOT_FOR_DIAGNOSIS] * is_volume), "grey")
    buffer = io.BytesIO()
    sheet.save(buffer, "PNG")
    return buffer.getvalue()
