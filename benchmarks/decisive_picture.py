"""Draw the picture of docs/trust.md from the shipped digits."""

import argparse
from pathlib import Path

import torch
from PIL import Image, ImageDraw, ImageFont

import elsewise as ew
from elsewise.datasets import digits
from elsewise.datasets.shortcut import Shortcut, build, by_place
from elsewise.report.figures import panels
from elsewise.report.pixels import fitted_into

SIDE, GAP, LEFT, SHOWN = 84, 4, 120, 4

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--steps", type=int, default=800)
    given = parser.parse_args()

    images, labels = digits.load_digits()
    images, labels, shortcut = images[labels < 4], labels[labels < 4], Shortcut(by_place(4, 28, 3), backdrop=0.0)
    marked = shortcut.plant(images, labels).images
    nets = {
        "Reads the mark": shortcut.train_reader(lambda: build(4, 28), images[SHOWN:], 400),
        "Reads the digit": shortcut.train_ignorer(lambda: build(4, 28), images[SHOWN:], labels[SHOWN:], 600),
    }
    block, font = SHOWN * (SIDE + GAP) + 20, ImageFont.load_default(15)
    sheet = Image.new("RGB", (LEFT + 2 * block - 20, 24 + 4 * (SIDE + GAP)), "white")
    pen = ImageDraw.Draw(sheet)
    for row, title in enumerate(["input", "counterfactual", "whole map", "decisive part"]):
        pen.text((4, 24 + row * (SIDE + GAP) + SIDE // 2 - 8), title, "black", font)
    for place, (title, net) in enumerate(nets.items()):
        maps = ew.CounterfactualMaps(net).fit(marked[SHOWN:], steps=given.steps)
        parts = maps.decisive(maps.explain(marked[:SHOWN], (torch.arange(SHOWN) + 2) % 4))
        pen.text((LEFT + place * block, 2), title, "black", font)
        for column in range(SHOWN):
            whole, part = panels(parts.whole, column, 1.0), panels(parts, column, 1.0)
            for row, pixels in enumerate([whole.input, whole.counterfactual, whole.map, part.map]):
                corner = LEFT + place * block + column * (SIDE + GAP), 24 + row * (SIDE + GAP)
                sheet.paste(fitted_into(pixels, SIDE), corner)
    sheet.save(given.picture, optimize=True)
