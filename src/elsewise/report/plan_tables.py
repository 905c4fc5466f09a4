"""The tables of a results folder: the plans as rows, their details, and the alternatives."""

from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from elsewise.files.sheet_writers import Writer, writer_for
from elsewise.files.sheets import Sheet
from elsewise.report.plan_findings import REASON_COLUMNS, Findings

_BESIDE_A_PLAN = ("status", "cost")
BESIDE_AN_ALTERNATIVE = ("row", "rank", "status", "cost", "sentence")


class PlanTables(ExitStack):
    """Writes in the format of `sheet`, or else as CSV. The files are whole once the `with` block has ended."""

    def __init__(self, folder: Path, sheet: Sheet | None = None, with_reasons: bool = True) -> None:
        super().__init__()
        self._folder, self._sheet = folder, sheet
        self._left_out = set() if with_reasons else {name for pair in REASON_COLUMNS for name in pair}
        self._writers: dict[str, Writer] = {}
        self._count = 0
        self.summary: dict[str, Any] = {"files": {}, "columns": {}}

    def add(
        self,
        findings: Findings,
        planned: pd.DataFrame,
        alternatives: pd.DataFrame,
        labels: dict[str, pd.Series],
        mark: str = ".",
    ) -> None:
        """`planned` and `alternatives` are rows with their plans' values, and `mark` is the decimal mark."""
        header = list(planned.columns if self._sheet is None else self._sheet.header)
        taken = {str(name).strip() for name in header}
        self.summary["columns"] = {name: free_name(name, taken) for name in _BESIDE_A_PLAN}
        ours = {free_name(name, taken): findings.details[name] for name in _BESIDE_A_PLAN}
        self._write("plans", planned, header, ours, mark)
        details = {name: values for name, values in findings.details.items() if name not in self._left_out}
        self._write("details", pd.DataFrame(labels), list(labels), details, mark)
        if len(alternatives):
            further = findings.alternatives | {"row": [self._count + row for row in findings.alternatives["row"]]}
            ours = {free_name(name, taken): further[name] for name in BESIDE_AN_ALTERNATIVE}
            self._write("alternatives", alternatives, header, ours, mark)
        self._count += len(planned)

    def _write(self, table: str, frame: pd.DataFrame, header: list[Any], ours: dict[str, Any], mark: str) -> None:
        if table not in self._writers:
            name = self.summary["files"][table] = table + (self._sheet.ending if self._sheet else ".csv")
            self._writers[table] = writer_for(self._folder / name, (*header, *ours), self._sheet)
            self.callback(self._writers[table].close)
        self._writers[table].add(pd.concat([frame.reset_index(drop=True), pd.DataFrame(ours)], axis=1), mark)


def free_name(name: str, taken: Collection[str], prefix: str = "plan_") -> str:
    while name in taken:
        name = prefix + name
    return name
