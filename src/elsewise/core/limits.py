"""Limits of size. Past them we refuse at once, rather than run out of memory later."""

import math
from collections.abc import Sequence

from elsewise.core.errors import InputError, dimensions

# One input, as the classifier takes it: a colour picture of 2,048² or a volume of 256³.
MOST_VALUES_PER_INPUT = 2**24
# One answer held in memory: 2 GB of counterfactuals and as much of maps. The command line streams instead.
MOST_VALUES_PER_ANSWER = 2**29
# A table that is held in memory whole, such as 8 million rows of 25 columns. The rows to explain stream instead.
MOST_CELLS_PER_TABLE = 200_000_000
# The features that a fit of concepts keeps: 2 GB, or 19,000 images at four layers of ResNet-50.
MOST_CONCEPT_FEATURES = 2**29
# Raw columns whose reasons are found by calling the model on mixtures of rows.
MOST_COLUMNS_MIXED = 2_000
# The edits that one image's swaps are chosen from: 20 distractors on a grid of 36², or one on a grid of 17³.
MOST_SWAP_PAIRS = 2**25
# A picture file that is then resized. Phones take 108 million, and Pillow itself stops at 179 million.
MOST_PIXELS = 150_000_000
# A NIfTI file that is then prepared or resampled: a whole head at 0.4 mm.
MOST_VOXELS = 2**28
# What a NIfTI file holds before its voxels, and after them.
MOST_BYTES_BESIDE_VOXELS = 2**26
# A manifest or a list of names, which is read whole: 5 million lines of 100 characters.
MOST_TEXT_BYTES = 2**29
# A compressed file may unpack to so many bytes, or to so many times its own size if that is more. Real ones shrink
# 2 to 30 times, a CSV file of one repeated row about 300 times, and a decompression bomb 1,000 times.
MOST_UNPACKED = {".csv.gz": (2**26, 500), ".xlsx": (2**26, 100), ".npz": (2**30, 100)}


def check_size(shape: Sequence[int], what: object = "An image") -> None:
    """Refuse an input that is too large. Readers call it on a file's header, before they unpack the rest."""
    if math.prod(shape) > MOST_VALUES_PER_INPUT:
        raise InputError(
            f"{what} is {dimensions(shape)}, past the limit of {MOST_VALUES_PER_INPUT:,} values. "
            "Reduce it to the size that the classifier takes, with --size or load=."
        )
