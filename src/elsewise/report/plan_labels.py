"""The columns that say which row of the input a plan is for."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from elsewise.report.plan_findings import Findings, column_kinds
from elsewise.report.plan_tables import free_name

_ID = re.compile(r"(?:^|[\W_])id$|[a-z](?:Id|ID)$|(?:^|[\W_])I[dD]$")
_ROWS_THAT_SHOW_AN_ID = 20


class Labeller:
    """Gives each row its place from 0, its index under `index_name` if there is one, and the table's own id."""

    def __init__(self, index_name: str | None) -> None:
        self._index_name, self._count = index_name, 0
        self._id: Hashable | None = None

    def labels(self, findings: Findings, rows: pd.DataFrame, written: pd.DataFrame) -> dict[str, pd.Series]:
        """Take the next run of rows, typed and as they are written."""
        if not self._count:
            self._id = _id_column(rows, findings)
        own = [] if self._index_name is None else [(self._index_name, pd.Series(written.index.to_flat_index()))]
        if self._id is not None:
            own.append((str(self._id), written[self._id].reset_index(drop=True)))
        labels = {"row": pd.Series(np.arange(len(rows)) + self._count)}
        for name, values in own:
            labels[free_name(name, {*labels, *findings.details}, "input_")] = values
        self._count += len(rows)
        return labels


def _id_column(rows: pd.DataFrame, findings: Findings) -> Hashable | None:
    """Return the first column that is called an id, or else one that no plan depends on and that never repeats."""
    if named := [name for name in rows if _ID.search(str(name))]:
        return named[0]
    kinds = column_kinds(findings.about)
    for name, cells in rows.items() if len(rows) >= _ROWS_THAT_SHOW_AN_ID else ():
        if str(name) not in kinds and pd.api.types.infer_dtype(cells) in ("string", "integer") and cells.is_unique:
            return name
    return None
