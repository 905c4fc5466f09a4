"""What was found for a run of rows, as plain data that can be stored and taken up again."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from elsewise.core.status import Status

if TYPE_CHECKING:
    from elsewise.recourse.answer import Plans
    from elsewise.recourse.reasons import Reasons

MAIN_REASONS = 4
BETWEEN_BLOCKERS = "; or "
REASON_COLUMNS = [(f"reason_{rank}", f"effect_{rank}") for rank in range(1, MAIN_REASONS + 1)]
# A column's place, the places of the rows where it changes, and its new values.
Changes = list[tuple[int, list[int], list[Any]]]


@dataclass(frozen=True, eq=False)
class Findings:
    """`details` has an entry for each row, and `alternatives` one for each further plan. Rows count from 0."""

    about: dict[str, Any]
    details: dict[str, list[Any]]
    changes: Changes
    alternatives: dict[str, list[Any]]
    alternative_changes: Changes

    @classmethod
    def of(cls, plans: "Plans | None", reasons: "Reasons | None", faults: dict[int, str]) -> "Findings":
        """`plans` lacks the rows that have `faults`, and `reasons` is for all its rows or for the `refused` ones."""
        count = len(faults) + (0 if plans is None else len(plans))
        details = _blank(count, faults)
        if plans is None:
            return cls({}, _listed(details), [], {}, [])
        places = np.delete(np.arange(count), list(faults))
        columns = {"cost": plans.cost, "sentence": plans.sentences, "before": plans.before, "after": plans.after}
        for name, values in (columns | {"status": plans.status.map(str), "note": plans.notes}).items():
            details[name][places] = values.to_numpy()
        details["blockers"][places] = [BETWEEN_BLOCKERS.join(blockers) for blockers in plans.blockers]
        about = plans.about | {"reasons": None}
        if reasons is not None:
            about["reasons"] = {name: getattr(reasons, name) for name in ("method", "computed", "scale", "reference")}
            wanted = refused(plans)
            _note_reasons(details, places[wanted], reasons, wanted if len(reasons.values) == len(plans) else ...)
        further = plans.alternatives
        owners = further["row"].to_numpy(int)
        alternatives = {name: further[name].tolist() for name in ("rank", "status", "cost", "sentence")}
        return cls(
            about,
            _listed(details),
            _changes(plans.rows, plans.counterfactuals, places),
            {"row": places[owners].tolist()} | alternatives | {"status": list(map(str, alternatives["status"]))},
            _changes(plans.rows.take(owners), plans.alternative_rows, np.arange(len(owners))) if len(owners) else [],
        )


def refused(plans: "Plans") -> np.ndarray:
    """Return which rows miss the target, and so have reasons."""
    return ((plans.status != Status.ALREADY) & plans.before.notna()).to_numpy()


def column_kinds(about: dict[str, Any]) -> dict[str, str]:
    return {str(column["name"]): column["kind"] for column in about["actions"]["columns"]}


def _blank(count: int, faults: dict[int, str]) -> dict[str, np.ndarray]:
    blanks = {"status": str(Status.NOT_FOUND), "cost": np.nan, "sentence": "", "before": np.nan, "after": np.nan}
    for reason, effect in REASON_COLUMNS:
        blanks |= {reason: "", effect: np.nan}
    blanks |= {"blockers": "", "note": ""}
    details = {
        name: np.full(count, blank, object if isinstance(blank, str) else float) for name, blank in blanks.items()
    }
    details["note"][list(faults)] = list(faults.values())
    return details


def _listed(details: dict[str, np.ndarray]) -> dict[str, list[Any]]:
    return {name: values.tolist() for name, values in details.items()}


def _note_reasons(details: dict[str, np.ndarray], places: np.ndarray, reasons: "Reasons", wanted: Any) -> None:
    main, values = reasons.main(MAIN_REASONS).to_numpy()[wanted], reasons.values.to_numpy()[wanted]
    details["note"][places] = reasons.notes.to_numpy()[wanted]
    columns = {name: place for place, name in enumerate(reasons.values.columns)}
    names = np.array(list(map(str, columns)), object)
    for rank, (reason, effect) in enumerate(REASON_COLUMNS):
        chosen = np.array([columns[row[rank]] if rank < len(row) else -1 for row in main], int)
        rows = np.flatnonzero(chosen >= 0)
        details[reason][places[rows]], details[effect][places[rows]] = names[chosen[rows]], values[rows, chosen[rows]]


def _changes(rows: pd.DataFrame, planned: pd.DataFrame, places: np.ndarray) -> Changes:
    changes = []
    for column, ((_, old), (_, new)) in enumerate(zip(rows.items(), planned.items())):
        if not old.array.equals(new.array):
            plain = old.dtype == new.dtype and isinstance(old.dtype, np.dtype) and old.dtype != object
            before, after = (c.to_numpy() if plain else c.to_numpy(object, na_value=None) for c in (old, new))
            moved = np.flatnonzero((before != after) & new.notna().to_numpy())
            if len(moved):
                changes.append((column, places[moved].tolist(), _plain(new.take(moved))))
    return changes


def _plain(values: pd.Series) -> list[Any]:
    if values.dtype == np.float32:  # 0.3, and not 0.30000001192.
        return values.astype(str).astype(float).tolist()
    return [value.item() if isinstance(value, np.generic) else value for value in values.tolist()]
