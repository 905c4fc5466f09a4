"""Limits of size. Past them we refuse at once, rather than run out of memory later."""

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
