"""Swaps as pictures: numbered boxes, which have one colour in the image and in its distractor."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from elsewise.files.pictures import png_bytes
from elsewise.nets.inputs import Layout
from elsewise.report.figures import MOST_IN_NOTEBOOK, NOT_FOR_DIAGNOSIS
from elsewise.report.pixels import fitted_into, grey_window, picture
from elsewise.report.planes import place_text, three_planes
from elsewise.swaps.answer import SwapAnswer
from elsewise.swaps.boxes import Box

SIDE, CROP_SIDE, PLANE_SIDE = 184, 64, 112
MOST_DISTRACTORS, MOST_VOLUME_EDITS = 10, 3
# Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ("#e69f00", "#56b4e9", "#f0e442", "#cc79a7", "#009e73", "#d55e00")
_TINT = 0.4


@dataclass(frozen=True)
class Panel:
    caption: str
    pixels: np.ndarray


def colour_of(number: int) -> str:
    return COLOURS[(number - 1) % len(COLOURS)]


def panels(answer: SwapAnswer, row: int, side: int = SIDE) -> list[Panel]:
    """Return the image, its first distractors and the composite. A volume shows its first edits one by one."""
    image, composite, others = _shown(answer, row)
    numbered = list(enumerate(answer.edits[row], 1))
    if image.ndim == 4:
        affine = None if answer.affines is None else answer.affines[row].numpy()
        planes, drawn = partial(_planes, window=grey_window(image.mean(0)), affine=affine), []
        for number, edit in numbered[:MOST_VOLUME_EDITS]:
            box, source = answer.box(edit.cell), answer.box(edit.source)
            drawn.append(Panel(f"{number}: {place_text(_middle(box), affine)}", planes(image, box)))
            name = answer.distractors[row][edit.distractor].name
            drawn.append(Panel(f"{number}: from {name}", planes(others[edit.distractor], source)))
        if not numbered:
            return [Panel("image", planes(image, tuple((0, side) for side in image.shape[1:]), tint=0))]
        return [*drawn, Panel("composite", planes(composite, answer.box(numbered[0][1].cell), tint=0))]
    drawn = [Panel("image", _boxed(image, [(n, answer.box(edit.cell)) for n, edit in numbered], side))]
    for place, other in list(others.items())[:MOST_DISTRACTORS]:
        boxes = [(n, answer.box(edit.source)) for n, edit in numbered if edit.distractor == place]
        drawn.append(Panel(f"from {answer.distractors[row][place].name}", _boxed(other, boxes, side)))
    return [*drawn, Panel("composite", _boxed(composite, [], side))] if numbered else drawn


def crops(answer: SwapAnswer, row: int, place: int) -> list[np.ndarray]:
    """Return what one edit takes away and what it brings, each with its surroundings."""
    (image, _, others), edit, drawn = _shown(answer, row), answer.edits[row][place], []
    for whole, box in ((image, answer.box(edit.cell)), (others[edit.distractor], answer.box(edit.source))):
        if whole.ndim == 4:
            affine = None if answer.affines is None else answer.affines[row].numpy()
            drawn.append(_planes(whole, box, grey_window(image.mean(0)), affine, side=CROP_SIDE))
            continue
        margins = [end - start for start, end in box]
        padded = torch.nn.functional.pad(whole, (margins[1], margins[1], margins[0], margins[0]), value=0.5)
        around = padded[(slice(None), *(slice(start, end + 2 * m) for (start, end), m in zip(box, margins)))]
        drawn.append(_boxed(around, [(0, tuple((m, 2 * m) for m in margins))], CROP_SIDE))
    return drawn


def sheet(answer: SwapAnswer) -> bytes:
    """Return a PNG with the panels of the first images, two images abreast if they are narrow."""
    shown, gap, line = answer[:MOST_IN_NOTEBOOK], 6, 15
    cards = [panels(shown, row, 140) for row in range(len(shown))]
    tall, wide = (gap + max([0, *(p.pixels.shape[axis] for card in cards for p in card)]) for axis in (0, 1))
    longest = max([3, *map(len, cards)])
    abreast, card_size = 2 if longest == 3 else 1, (longest * wide + 2 * gap, tall + 2 * line)
    page = Image.new("RGB", (abreast * card_size[0], -(-len(cards) // abreast) * card_size[1] + line), "white")
    pen = ImageDraw.Draw(page)
    for row, card in enumerate(cards):
        x, y = row % abreast * card_size[0], row // abreast * card_size[1]
        pen.text((x, y + 2), _title(shown, row), "black")
        for place, panel in enumerate(card):
            page.paste(Image.fromarray(panel.pixels), (x + place * wide, y + line))
            pen.text((x + place * wide, y + line + tall - gap), panel.caption[: wide // 6], "grey")
    remarks = [f"The first {len(shown)} of {len(answer):,}"] * (len(shown) < len(answer))
    pen.text((0, page.height - line), ". ".join(remarks + [NOT_FOR_DIAGNOSIS] * (len(answer.grid) == 3)), "grey")
    return png_bytes(np.asarray(page))


def _title(answer: SwapAnswer, row: int) -> str:
    if not answer.edits[row]:
        return f"{answer.names[row]}: {answer.status[row]}"
    was, now = (answer.classes[each[row]][:20] for each in (answer.predicted, answer.target))
    change = f"{answer.probability_before[row]:.2f} to {answer.probability_after[row]:.2f}"
    pasted = "flips too" if answer.picture_flips[row] else "does not flip"
    return f"{was} as {now} ({answer.status[row]}): {change}. The composite {pasted}."


def _shown(answer: SwapAnswer, row: int) -> tuple[Tensor, Tensor, dict[int, Tensor]]:
    """Return the image, its composite and its distractors, on one scale from 0 to 1."""
    layout = Layout(tuple(answer.inputs.shape[1:]))
    own = [layout.to_standard(each[row : row + 1])[0] for each in (answer.inputs, answer.composites)]
    every = torch.stack([each.float() for each in (*own, *(d.image for d in answer.distractors[row].values()))])
    every = every.nan_to_num(0, 0, 0)
    image, composite, *others = (every - every.min()) / (every.max() - every.min() or 1)
    return image, composite, dict(zip(answer.distractors[row], others))


def _boxed(image: Tensor, boxes: Iterable[tuple[int, Box]], side: int) -> np.ndarray:
    """Boxes with the number 0 get no label."""
    drawn = fitted_into(picture(image), side)
    pen, font = ImageDraw.Draw(drawn), ImageFont.load_default(11)
    down, across = drawn.height / image.shape[1], drawn.width / image.shape[2]
    for number, ((top, bottom), (left, right)) in reversed(list(boxes)):
        x, y, colour = left * across, top * down, colour_of(number or 1)
        pen.rectangle((x, y, max(x, right * across - 1), max(y, bottom * down - 1)), outline=colour, width=2)
        if number:
            pen.rectangle((x, y, x + 2 + font.getlength(str(number)), y + 11), colour)
            pen.text((x + 1, y - 1), str(number), "black", font)
    return np.asarray(drawn)


def _middle(box: Box) -> list[int]:
    return [(start + end - 1) // 2 for start, end in box]


def _planes(
    volume: Tensor,
    box: Box,
    window: tuple[float, float],
    affine: np.ndarray | None,
    tint: float = _TINT,
    side: int = PLANE_SIDE,
) -> np.ndarray:
    inside = np.zeros(volume.shape[1:], np.float32)
    inside[tuple(slice(*ends) for ends in box)] = tint
    return three_planes(
        volume.mean(0), affine, inside, at=_middle(box), window=window, scale=1, side=side, stacked=True
    )
