"""Images and signed maps as pixels to look at."""

import io
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from elsewise.maps.answer import MapAnswer
from elsewise.nets.inputs import Layout

# Blue and orange, which colour-blind readers can tell apart.
DARKER, UNCHANGED, BRIGHTER = (33, 102, 172), (247, 247, 247), (214, 96, 0)
MOST_SIDE = 256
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


def panels(answer: MapAnswer, row: int, scale: float) -> Panels:
    layout, values = Layout(tuple(answer.inputs.shape[1:])), answer.explainer.fitted.values
    before, change, after = (
        layout.to_standard(part[row : row + 1]).float() for part in (answer.inputs, answer.maps, answer.counterfactuals)
    )
    shown = [values.to_unit(before)[0], change[0], values.to_unit(after)[0]]
    cut = None
    if change.ndim == 5:
        totals = change[0].abs().sum((0, 2, 3))
        cut = int(totals.argmax()) if totals.any() else len(totals) // 2
        shown = [volume[:, cut] for volume in shown]
    return Panels(_picture(shown[0]), _signed(shown[1] / scale), _picture(shown[2]), cut)


def _picture(image: Tensor) -> np.ndarray:
    return _pixels(255 * (image if len(image) == 3 else image.mean(0).expand(3, -1, -1)).movedim(0, -1))


def _signed(change: Tensor) -> np.ndarray:
    # The channel that changed most, because a change of hue cancels in the mean.
    strongest = change.gather(0, change.abs().argmax(0, keepdim=True))[0, ..., None].clamp(-1, 1)
    darker, unchanged, brighter = torch.tensor([DARKER, UNCHANGED, BRIGHTER], dtype=torch.float32)
    return _pixels(unchanged + strongest.abs() * (torch.where(strongest > 0, brighter, darker) - unchanged))


def _pixels(values: Tensor) -> np.ndarray:
    picture = Image.fromarray(values.round().clamp(0, 255).byte().numpy())
    picture.thumbnail((MOST_SIDE, MOST_SIDE))
    return np.asarray(picture)


def answer_picture(answer: MapAnswer) -> bytes:
    """Return a PNG with a column for each of the first rows: input, map and counterfactual."""
    shown = answer[:MOST_IN_NOTEBOOK]
    side, gap, left, line, scale = 96, 6, 84, 14, map_scale(shown)
    sheet = Image.new("RGB", (left + max(2, len(shown)) * (side + gap), 3 * (side + gap) + 4 * line + gap), "white")
    pen = ImageDraw.Draw(sheet)
    for place, title in enumerate(["input", "map", "counterfactual"]):
        pen.text((2, line + place * (side + gap) + side // 2), title, "black")
    for row in range(len(shown)):
        x, drawn = left + row * (side + gap), panels(shown, row, scale)
        for place, pixels in enumerate([drawn.input, drawn.map, drawn.counterfactual]):
            zoom = side / max(pixels.shape[:2])
            size = (max(1, round(pixels.shape[1] * zoom)), max(1, round(pixels.shape[0] * zoom)))
            sheet.paste(
                Image.fromarray(pixels).resize(size, Image.Resampling.NEAREST), (x, line + place * (side + gap))
            )
        own, target, y = int(shown.predicted_before[row]), int(shown.target[row]), line + 3 * (side + gap)
        pen.text((x, 0), f"{shown.classes[own][:12]}: {shown.probabilities_before[row, own]:.2f}", "black")
        pen.text((x, y), f"{shown.classes[target][:12]}: {shown.probabilities_after[row, target]:.2f}", "black")
        pen.text((x, y + line), shown.status[row], "black")
    if len(shown) < len(answer):
        pen.text((left, sheet.height - line), f"The first {len(shown)} of {len(answer):,}", "grey")
    buffer = io.BytesIO()
    sheet.save(buffer, "PNG")
    return buffer.getvalue()
