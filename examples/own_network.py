"""A factory for the command line, for a network that needs more than `--size`, `--mean` and `--std`.

elsewise inspect examples/own_network.py:build elsewise-demo/inputs --weights elsewise-demo/classifier.safetensors
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import elsewise as ew
from elsewise.datasets import digits

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def load(path: Path) -> np.ndarray:
    """Pad a picture to a square rather than stretch it. Answers are drawn on what this returns."""
    with Image.open(path) as picture:
        square = ImageOps.pad(picture.convert("L"), (28, 28), color=0)
    return np.asarray(square, np.float32)[None] / 255


def build() -> ew.Classifier:
    return ew.Classifier(digits.build(), classes=NAMES, load=load)
