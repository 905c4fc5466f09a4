"""Counterfactual maps as pictures."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from elsewise.maps.answer import MapAnswer
from elsewise.nets.inputs import Layout
from elsewise.report.pixels import fitted_into, picture, signed, strongest_slice

MOST_IN_NOTEBOOK = 10


@dataclass(frozen=True)
class Panels:
    """One answer as three RGB arrays. A volume shows the slice that changed most."""

    input: np.ndarray
    map: np.ndarray
    counterfactual: np.ndarray
    slice: int | None


def map_scale(answer: MapAnswer) -> float:
    """Return the change that gets full colour: one for a whole page, so that maps can be compared."""
    return float(answer.maps.abs().max()) or 1.0


def panels(answer: MapAnswer, row: int, scale: float, cut: int | None = None) -> Panels:
    layout, values = Layout(tuple(answer.inputs.shape[1:])), answer.explainer.fitted.values
    before, change, after = (
        layout.to_standard(part[row : row + 1]).float() for part in (answer.inputs, answer.maps, answer.counterfactuals)
    )
    shown = [values.to_unit(before)[0], change[0], values.to_unit(after)[0]]
    if change.ndim == 5:
        cut = strongest_slice(change[0]) if cut is None else cut
        shown = [volume[:, cut] for volume in shown]
    return Panels(picture(shown[0]), signed(shown[1] / scale), picture(shown[2]), cut)


def answer_picture(answer: MapAnswer) -> bytes:
    """Return a PNG with a column for each of the first rows: input, map and counterfactual."""
    shown = answer[:MOST_IN_NOTEBOOK]
    side, gap, left, line, scale = 96, 6, 84, 14, map_scale(shown)
    sheet = Image.new("RGB", (left + max(2, len(shown)) * (side + gap), 3 * (side + gap) + 4 * line + gap), "white")
    pen = ImageDraw.Draw(sheet)
    for place, title in enumerate(["input", "decisive part" if answer.whole else "map", "counterfactual"]):
        pen.text((2, line + place * (side + gap) + side // 2), title, "black")
    for row in range(len(shown)):
        x, drawn = left + row * (side + gap), panels(shown, row, scale)
        for place, pixels in enumerate([drawn.input, drawn.map, drawn.counterfactual]):
            sheet.paste(fitted_into(pixels, side), (x, line + place * (side + gap)))
        own, target, y = int(shown.predicted_before[row]), int(shown.target[row]), line + 3 * (side + gap)
        pen.text((x, 0), f"{shown.classes[own][:12]}: {shown.probabilities_before[row, own]:.2f}", "black")
        pen.text((x, y), f"{shown.classes[target][:12]}: {shown.probabilities_after[row, target]:.2f}", "black")
        pen.text((x, y + line), shown.status[row], "black")
    if len(shown) < len(answer):
        pen.text((left, sheet.height - line), f"The first {len(shown)} of {len(answer):,}", "grey")
    buffer = io.BytesIO()
    sheet.save(buffer, "PNG")
    return buffer.getvalue()
