"""Rows as plain numbers, for the peers that take no Pipeline: a code for each column, or a one-hot group."""

import numpy as np
import pandas as pd


class Encoding:
    """Lays out the columns in the order given."""

    def __init__(self, columns):
        self.columns = columns
        self.owners = [column for column in columns for _ in (column.levels if column.unordered else [0])]
        self.places = [[place for place, owner in enumerate(self.owners) if owner is column] for column in columns]

    def encode(self, rows):
        parts = []
        for column in self.columns:
            codes = column.codes(rows[column.name])[:, None]
            parts.append(codes == np.arange(len(column.levels)) if column.unordered else codes)
        return np.hstack(parts).astype(float)

    def decode(self, features):
        table = {}
        for column, places in zip(self.columns, self.places):
            # The rounding only drops a solver's tolerance: each peer is asked for whole numbers.
            codes = features[:, places].argmax(1) if column.unordered else np.rint(features[:, places[0]]).astype(int)
            table[column.name] = codes if column.levels is None else [column.levels[code] for code in codes]
        return pd.DataFrame(table)
