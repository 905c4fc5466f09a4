"""The tables of regions that go with one answer: its own, and that of its direction's group."""

import json
import threading
from functools import cached_property
from typing import Any

from elsewise.core.errors import InputError, explained
from elsewise.files.tables import as_text
from elsewise.viewer.folder import Folder

_TEXT = ("scan", "subject", "from_class", "to_class", "status", "region")


class Regions:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._reading = folder, threading.Lock()

    def of(self, answer: int) -> dict[str, Any]:
        with self._reading:
            subjects, group = self._tables
        # By place, since two scans may share a name: each answer has as many rows, in the summary's order.
        answers = self._folder.summary["answers"]
        length, rest = divmod(len(subjects), len(answers))
        own, entry = subjects[answer * length : (answer + 1) * length], answers[answer]
        ends = own[["scan", "status", "from_class", "to_class"]].drop_duplicates().to_numpy().tolist()
        if rest or [end[:2] for end in ends] != [[as_text(entry["name"]), entry["status"]]]:
            raise InputError("regions.csv was sorted or edited, and no longer fits the answers. Write it again.")
        start, end = ends[0][2:]
        peers = group[(group["from_class"] == start) & (group["to_class"] == end)]
        return {"own": _records(own), "group": _records(peers)}

    @cached_property
    def _tables(self) -> list[Any]:
        import pandas as pd

        text = dict.fromkeys(_TEXT, str)  # So that a scan called 007, or a class called NA, stays so.
        with explained("The tables of regions cannot be read", "Write the results again."):
            files = map(self._folder.file, ("regions.csv", "regions_group.csv"))
            return [pd.read_csv(file, dtype=text, keep_default_na=False, na_values=[""]) for file in files]


def _records(table: Any) -> Any:
    return json.loads(table.to_json(orient="records", double_precision=15))
