"""The summary of plans, gathered from one run of rows after another."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from elsewise.core.status import Status
from elsewise.recourse.sentences import number_in_words
from elsewise.report.plan_findings import BETWEEN_BLOCKERS, REASON_COLUMNS, Findings, column_kinds

PLANNED = (Status.OPTIMAL, Status.FOUND)
MOST_SHOWN = {"with": 30, "without": 15}
_QUANTILES = {"least": 0, "lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75, "most": 1}
_BARS = 24


@dataclass
class _Moves:
    """How the plans change one column."""

    raised: int = 0
    lowered: int = 0
    rise: float = 0.0
    fall: float = 0.0
    reached: Counter[str] = field(default_factory=Counter)
    plans: int = 0

    def summary(self) -> dict[str, Any]:
        return {
            "plans": self.plans,
            "raised": self.raised,
            "lowered": self.lowered,
            "mean_rise": self.rise / self.raised if self.raised else None,
            "mean_fall": self.fall / self.lowered if self.lowered else None,
            "changed_to": dict(self.reached.most_common(3)),
        }


class PlanTally:
    """Keeps one number for each plan, its cost, and a few rows to show."""

    def __init__(self) -> None:
        self.count = 0
        self.shown: dict[str, list[dict[str, Any]]] = {group: [] for group in MOST_SHOWN}
        self.about: dict[str, Any] = {}
        self._statuses: Counter[str] = Counter()
        self._first_reasons: Counter[str] = Counter()
        self._blockers: Counter[str] = Counter()
        self._unscored = 0
        self._costs: list[np.ndarray] = []
        self._moves: dict[str, _Moves] = defaultdict(_Moves)

    def add(self, findings: Findings, rows: pd.DataFrame, labels: dict[str, pd.Series]) -> None:
        """`labels` holds the columns that say which row is which."""
        details = findings.details
        # A run with no refused row says nothing of reasons.
        self.about |= {key: value for key, value in findings.about.items() if self.about.get(key) is None}
        self._statuses.update(details["status"])
        self._first_reasons.update(filter(None, details["reason_1"]))
        for blockers in filter(None, details["blockers"]):
            self._blockers.update(blockers.split(BETWEEN_BLOCKERS))
        self._unscored += int(np.isnan(details["before"]).sum())
        status = np.array(details["status"])
        planned = np.isin(status, PLANNED)
        self._costs.append(np.array(details["cost"])[planned])
        for column, places, values in findings.changes:
            self._count_moves(str(rows.columns[column]), rows.iloc[places, column], values)
        for group, members in (("with", planned), ("without", ~planned & (status != Status.ALREADY))):
            for place in np.flatnonzero(members)[: MOST_SHOWN[group] - len(self.shown[group])].tolist():
                self.shown[group].append(_example(findings, rows, labels, place))
        self.count += len(rows)

    def summary(self) -> dict[str, Any]:
        moves = sorted(self._moves.items(), key=lambda item: (-item[1].plans, item[0]))
        return {
            "kind": "plans",
            **self.about,
            "count": self.count,
            "status": {str(status): self._statuses[status] for status in Status if self._statuses[status]},
            "unscored": self._unscored,
            "costs": _spread(np.concatenate(self._costs)),
            "changes": [{"column": name} | each.summary() for name, each in moves],
            "first_reasons": dict(self._first_reasons.most_common(10)),
            "blockers": dict(self._blockers.most_common(10)),
        }

    def _count_moves(self, name: str, old: pd.Series, new: list[Any]) -> None:
        moves = self._moves[name]
        moves.plans += len(new)
        if column_kinds(self.about).get(name) in ("ordered", "unordered"):
            moves.reached.update(map(_in_words, new))
            return
        shifts = np.array(new, float) - pd.to_numeric(old, errors="coerce").to_numpy(float, na_value=np.nan)
        shifts = shifts[np.isfinite(shifts)]
        moves.raised, moves.rise = moves.raised + int((shifts > 0).sum()), moves.rise + float(shifts.clip(0).sum())
        moves.lowered, moves.fall = moves.lowered + int((shifts < 0).sum()), moves.fall + float((-shifts).clip(0).sum())


def _example(findings: Findings, rows: pd.DataFrame, labels: dict[str, pd.Series], place: int) -> dict[str, Any]:
    row = {name: values[place] for name, values in findings.details.items()}
    cells = {str(name): values.iloc[place] for name, values in rows.items()}
    further = findings.alternatives
    return row | {
        "labels": {name: str(values.iloc[place]) for name, values in labels.items()},
        "reasons": [
            {"column": row[reason], "value": _in_words(cells[row[reason]]), "effect": row[effect]}
            for reason, effect in REASON_COLUMNS
            if row[reason]
        ],
        "alternatives": [
            {name: values[at] for name, values in further.items()}
            for at in np.flatnonzero(np.array(further.get("row", ())) == place)
        ],
    }


def _in_words(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return number_in_words(float(str(value)))
    return "missing" if pd.isna(value) else str(value)


def _spread(costs: np.ndarray) -> dict[str, Any] | None:
    if not len(costs):
        return None
    # A few very dear plans would squeeze all others into one bar, so the last bar takes them in.
    top = float(np.quantile(costs, 0.99, method="higher")) or 1.0
    rough = top / _BARS
    power = 10.0 ** math.floor(math.log10(rough))
    width = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    counts = np.bincount((np.minimum(costs, top) / width).astype(int))
    quantiles = dict(zip(_QUANTILES, np.quantile(costs, list(_QUANTILES.values())).tolist()))
    return quantiles | {"mean": float(costs.mean()), "bar_width": width, "bars": counts.tolist()}
