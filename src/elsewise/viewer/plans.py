"""Plans to search, sort and filter, a page at a time."""

import json
import threading
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from elsewise.core.errors import InputError, explained
from elsewise.report.plan_tables import BESIDE_AN_ALTERNATIVE
from elsewise.viewer.folder import Folder
from elsewise.viewer.replies import Questions, Reply, json_reply, page_of
from elsewise.viewer.tables import GrowingTable, as_numbers, as_words

_NUMBERS = ("cost", "before", "after", "effect_")


class Plans:
    def __init__(self, folder: Folder, summary: dict[str, Any]) -> None:
        self._added = list(summary["columns"].values())
        wanted = {"details": ["row", "status", "cost", "sentence"], "alternatives": self._added, "plans": self._added}
        files = {name: folder.file(file) for name, file in summary["files"].items()}
        self._tables = {name: GrowingTable(files[name], wanted[name]) for name in wanted if name in files}
        self._details, self._taken, self._taking = pd.DataFrame(), 0, threading.Lock()
        self._text = pd.Series(dtype="string[pyarrow]")
        self.about = {key: summary.get(key) for key in ("count", "status", "target", "value", "reasons")}
        self.questions: Questions = {"plans": self._listed, "plan": self._described}
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        for table in self._tables.values():
            table.read()

    def _so_far(self) -> tuple[pd.DataFrame, pd.Series]:
        """Return the details that have been read, and each row's text to search in."""
        chunks = self._tables["details"].chunks(wait=True)
        with self._taking, explained("The table of details was edited", "Write the results again."):
            if len(chunks) > self._taken:
                new = pd.concat(chunks[self._taken :], ignore_index=True).apply(as_words)
                numbers = [name for name in new.loc[:, "status":] if name.startswith(_NUMBERS)]
                first, *others = (cells for name, cells in new.items() if name not in numbers and name != "row")
                text = sum(("\n" + cells for cells in others), first).str.lower()
                new = new.assign(**{name: as_numbers(new[name]) for name in numbers})
                self._details = pd.concat([self._details, new], ignore_index=True) if self._taken else new
                self._text, self._taken = pd.concat([self._text, text], ignore_index=True), len(chunks)
            return self._details, self._text

    def _listed(self, query: dict[str, str]) -> Reply:
        is_whole = self._tables["details"].is_whole
        details, text = self._so_far()
        if details.empty:
            return json_reply(page_of([], query)[1] | {"rows": [], "read": 0, "whole": is_whole})
        reasons = details.loc[:, "status":].filter(regex="^reason_")
        fits = np.ones(len(details), bool)
        for word in query.get("search", "").lower().split():
            fits &= text.str.contains(word, regex=False).to_numpy(bool)
        if "status" in query:
            fits &= (details["status"] == query["status"]).to_numpy(bool)
        if "reason" in query:
            fits &= (reasons == query["reason"]).to_numpy(bool).any(axis=1)
        if "cost" in query:
            fits &= (details["cost"] <= float(query["cost"])).to_numpy(bool)
        order = _ordered(details[query.get("sort", "row")][fits], query.get("descending") == "true")
        places, place = page_of(order, query)
        rows = json.loads(details.loc[places].to_json(orient="records", double_precision=15))
        return json_reply(
            place
            | {
                "rows": [{"id": int(at), "cells": row} for at, row in zip(places, rows)],
                "labels": list(details.loc[:, :"status"])[:-1],
                "reasons": sorted({name for _, cells in reasons.items() for name in cells.unique()} - {""}),
                "read": len(details),
                "whole": is_whole,
            }
        )

    def _described(self, query: dict[str, str]) -> Reply:
        """Reply with one row's cells under its plan, and its further plans, as far as they have been read."""
        is_whole = all(table.is_whole for table in self._tables.values())
        details = self._so_far()[0].loc[int(query["id"])]
        further = self._alternatives(int(details["row"]))
        return json_reply({"cells": self._cells(details), "alternatives": further, "whole": is_whole})

    def _cells(self, details: pd.Series) -> list[tuple[str, str]]:
        row = int(details["row"])
        for chunk in self._tables["plans"].chunks():
            if row < len(chunk):
                cells = chunk.iloc[row : row + 1].apply(as_words).iloc[0]
                self._check_same_row(cells, details)
                return list(cells.drop(self._added).items())
            row -= len(chunk)
        return []

    def _check_same_row(self, cells: pd.Series, details: pd.Series) -> None:
        """The plans are matched by their place, and the user may have sorted them in a spreadsheet."""
        status, cost = self._added
        ids = [name for name in details[:"status"].index[1:-1] if name in cells and name not in ("line", "index")]
        same_cost = np.isclose(as_numbers(cells[[cost]]).iloc[0], details["cost"], rtol=1e-3, equal_nan=True)
        if not same_cost or [cells[status], *cells[ids]] != [details["status"], *details[ids]]:
            raise InputError("The table of plans was sorted or edited, so this row's cells cannot be shown.")

    def _alternatives(self, row: int) -> list[dict[str, Any]]:
        found = []
        for chunk in self._tables["alternatives"].chunks() if "alternatives" in self._tables else ():
            ours = chunk.iloc[:, -len(BESIDE_AN_ALTERNATIVE) :].set_axis(BESIDE_AN_ALTERNATIVE, axis=1)
            if len(own := ours[(as_words(ours["row"]) == str(row)).to_numpy(bool)]):
                own = own.apply(as_words)
                found += own.assign(cost=as_numbers(own["cost"])).to_dict("records")
        return found


def _ordered(cells: pd.Series, descending: bool) -> pd.Index:
    """Return the rows in order, with empty cells last. Ids that are all numbers are sorted as numbers."""
    if cells.dtype != float:
        cells = cells.str.lower().replace("", None)
        with suppress(ValueError):
            cells = cells.astype("int64[pyarrow]")
    return cells.sort_values(ascending=not descending, kind="stable", na_position="last").index
