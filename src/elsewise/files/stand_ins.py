"""Made-up images of a shape that a network takes, for looking at it without any data."""

from collections.abc import Sequence

import torch
from torch import nn

from elsewise.core.errors import InputError
from elsewise.files.images import loaded_pattern
from elsewise.nets.classifier import Classifier
from elsewise.nets.examination import accepts
from elsewise.nets.inputs import ArrayImages, Images

USUAL_SIDES = {2: (224, 32, 28, 64, 96, 128, 256, 299, 384), 3: (32, 48, 64, 96, 128)}


def stand_in_images(classifier: Classifier, shape: Sequence[int] | None, size: tuple[int, int] | None) -> Images:
    """Return noise of that shape, or of the first usual shape that the network accepts."""
    if shape is None and (pattern := loaded_pattern(classifier)) is not None:
        shape = pattern.shape
    if shape is not None:
        if min(shape) < 1:
            raise InputError(f"An input cannot be shaped {list(shape)}. Give channels first, as in 3x224x224.")
        ArrayImages(torch.zeros(()).expand(2, *shape))  # Refuses a size past the limit before it takes memory.
        return ArrayImages(torch.rand(2, *shape))
    first = next((m for m in classifier.net.modules() if isinstance(m, nn.Conv2d | nn.Conv3d)), None)
    dims = 3 if isinstance(first, nn.Conv3d) else 2
    for sides in [size] if size else [(side,) * dims for side in USUAL_SIDES[dims]]:
        for channels in dict.fromkeys([first.in_channels if first else 3, 3, 1]):
            if accepts(classifier, (images := torch.rand(2, channels, *sides))):
                return ArrayImages(images)
    raise InputError("The network takes none of the usual shapes. Give some images, or --shape, as in 3x224x224.")
