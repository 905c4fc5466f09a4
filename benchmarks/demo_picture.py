"""Draw the README's picture from the folder that `elsewise demo` wrote."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from safetensors.torch import load_file

import elsewise as ew
from elsewise.datasets.digits import build
from elsewise.report.figures import panels

SIDE, GAP, TOP = 42, 16, 48

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path)
    parser.add_argument("picture", type=Path)
    given = parser.parse_args()

    net = build()
    net.load_state_dict(load_file(given.demo / "classifier.safetensors"))
    answer = ew.load(given.demo / "digits.maps", net).explain(given.demo / "inputs", "all")
    drawn = [[panels(answer, 10 * digit + target, 1.0) for target in range(10)] for digit in range(10)]
    blocks = {
        "input": np.vstack([row[0].input for row in drawn]),
        "counterfactual for each target": np.vstack(
            [np.hstack([cell.counterfactual for cell in row]) for row in drawn]
        ),
        "its map: orange adds ink, blue removes it": np.vstack(
            [np.hstack([cell.map for cell in row]) for row in drawn]
        ),
    }
    sheet = Image.new("RGB", (21 * SIDE + 4 * GAP, TOP + 10 * SIDE + GAP), "white")
    pen, font, left = ImageDraw.Draw(sheet), ImageFont.load_default(15), GAP
    for title, pixels in blocks.items():
        columns = pixels.shape[1] // 28
        sheet.paste(Image.fromarray(pixels).resize((columns * SIDE, 10 * SIDE), Image.Resampling.BICUBIC), (left, TOP))
        pen.text((left + columns * SIDE / 2, 14), title, "black", font, "mm")
        for target in range(columns if columns > 1 else 0):
            pen.text((left + (target + 0.5) * SIDE, 36), str(target), "dimgrey", font, "mm")
        left += columns * SIDE + GAP
    sheet.save(given.picture, optimize=True)
