"""Who is approved, who of the rest has recourse, and at what cost: overall and by group."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from elsewise.core.errors import InputError
from elsewise.core.status import Status
from elsewise.recourse import intervals
from elsewise.recourse.grouping import MISSING, OTHERS, groups_of
from elsewise.recourse.intervals import Estimate

EVERYONE = "everyone"
SMALL = 30
_STATUSES = (Status.ALREADY, Status.OPTIMAL, Status.FOUND, Status.INFEASIBLE, Status.NOT_FOUND, Status.TIMEOUT)
_ALREADY, _OPTIMAL, _FOUND, _INFEASIBLE, _NOT_FOUND, _TIMEOUT, _UNSCORED = range(7)


@dataclass(frozen=True, eq=False)
class Audit:
    """`table` has a line for everyone, then one for each group. `summary` holds the same as plain data.

    Each estimate has its 95% interval beside it, in columns that end in `_low` and `_high`. See docs/audit.md.
    """

    table: pd.DataFrame
    summary: dict[str, Any]

    def __len__(self) -> int:
        return self.summary["overall"]["people"]

    def __repr__(self) -> str:
        shown = ["by", "group", "people", "approval_rate", "recourse_min", "recourse_max", "cost_median", "small"]
        return "\n".join([self.table[shown].round(3).to_string(index=False), *self.summary["cautions"]])

    @classmethod
    def of(
        cls, status: Any, cost: Any, groups: pd.DataFrame, about: dict[str, Any], seed: int = 0, unscored: Any = None
    ) -> "Audit":
        """All are matched by position. Rows that the model could not score, `unscored`, are in no rate."""
        codes, cost = _codes(status), np.asarray(cost, float)
        if unscored is not None:
            codes[np.asarray(unscored, bool)] = _UNSCORED
        overall = _Group.of(EVERYONE, codes, cost, seed).line(None)
        columns = [_column(name, cells, codes, cost, seed) for name, cells in groups.items()]
        lines = [{"by": ""} | overall, *({"by": each["by"]} | line for each in columns for line in each["groups"])]
        summary = {"kind": "audit", "about": about, "confidence": intervals.LEVEL, "small_below": SMALL}
        summary |= {"overall": overall, "columns": columns, "cautions": list(_cautions(overall))}
        table = pd.DataFrame(lines)
        return cls(table.astype(dict.fromkeys(table.columns[table.isna().all()], float)), summary)


@dataclass(frozen=True)
class _Group:
    name: str
    counts: dict[str, int]
    estimates: dict[str, Estimate]

    @classmethod
    def of(cls, name: str, codes: np.ndarray, cost: np.ndarray, seed: int) -> "_Group":
        each = np.bincount(codes, minlength=_UNSCORED + 1).tolist()
        costs = np.sort(cost[(codes == _OPTIMAL) | (codes == _FOUND)])
        scored, unknown = len(codes) - each[_UNSCORED], each[_NOT_FOUND] + each[_TIMEOUT]
        refused = scored - each[_ALREADY]
        counts = {
            "people": len(codes), "approved": each[_ALREADY], "refused": refused, "with_plan": len(costs),
            "infeasible": each[_INFEASIBLE], "unknown": unknown, "unproved_costs": each[_FOUND],
            "unscored": each[_UNSCORED],
        }  # fmt: skip
        estimates = {
            "approval_rate": intervals.share(each[_ALREADY], scored),
            "recourse_min": intervals.share(len(costs), refused),
            "recourse_max": intervals.share(len(costs) + unknown, refused),
            "cost_q1": intervals.quantile(costs, 0.25),
            "cost_median": intervals.quantile(costs, 0.5),
            "cost_q3": intervals.quantile(costs, 0.75),
            "cost_mean": intervals.mean(costs, seed),
        }
        return cls(name, counts, estimates)

    def line(self, other: "_Group | None") -> dict[str, Any]:
        """Return the figures, with this group's less those of the `other`."""
        ours, theirs = self.estimates, other.estimates if other else dict.fromkeys(self.estimates, Estimate())
        gaps = {
            "approval_gap": ours["approval_rate"].less(theirs["approval_rate"]),
            # The unknown cases may fall either way, and differently in the two groups.
            "recourse_gap_min": ours["recourse_min"].less(theirs["recourse_max"]),
            "recourse_gap_max": ours["recourse_max"].less(theirs["recourse_min"]),
            "cost_median_gap": ours["cost_median"].less(theirs["cost_median"]),
            "cost_mean_gap": ours["cost_mean"].less(theirs["cost_mean"]),
        }
        sizes = [self.counts[name] for name in ("people", "refused", "with_plan")]
        line: dict[str, Any] = {"group": self.name, **self.counts, "small": any(0 < size < SMALL for size in sizes)}
        for name, estimate in (ours | gaps).items():
            for ending, number in zip(("", "_low", "_high"), estimate):
                line[name + ending] = float(number) if np.isfinite(number) else None
        return line | {"compared_with": other.name if other else ""}


def _codes(status: Any) -> np.ndarray:
    codes, names = pd.factorize(pd.Series(status), use_na_sentinel=False)
    if strange := [name for name in names if name not in _STATUSES]:
        raise InputError(f"{strange[0]!r} is not the status of a plan. Give the statuses that explain() returned.")
    return np.array([_STATUSES.index(name) for name in names], np.int8)[codes]


def _column(name: Hashable, cells: pd.Series, codes: np.ndarray, cost: np.ndarray, seed: int) -> dict[str, Any]:
    places, names, banded = groups_of(cells)
    members = np.split(np.argsort(places, kind="stable"), np.cumsum(np.bincount(places))[:-1])
    groups = [_Group.of(label, codes[rows], cost[rows], seed) for label, rows in zip(names, members)]
    largest = max(groups, key=lambda each: (each.name not in (MISSING, OTHERS), each.counts["people"]), default=None)
    lines = [group.line(None if group is largest else largest) for group in groups]
    return {"by": str(name), "banded": banded, "largest": largest and largest.name, "groups": lines}


def _cautions(overall: dict[str, Any]) -> Iterator[str]:
    refused, planned = overall["refused"], overall["with_plan"]
    if overall["unscored"]:
        yield f"The model could not score {overall['unscored']:,} of the people. They are in no rate."
    if refused and not overall["approved"]:
        yield "Nobody here is approved. An approval rate needs all applicants, not only the refused."
    if overall["unknown"]:
        yield (
            f"For {overall['unknown']:,} of the {refused:,} refused, no plan was found and none was ruled out. "
            "So the share with recourse is a range: they count as no at its lower end, and as yes at its upper end."
        )
    if overall["unproved_costs"]:
        yield (
            f"{overall['unproved_costs']:,} of the {planned:,} plans are not proved cheapest. "
            "Their costs are upper bounds, and a gap in cost may come from the search."
        )
    if 0 < planned < refused:
        yield (
            f"Costs cover only the {planned:,} of the {refused:,} refused who have a plan. "
            "A group whose hardest cases have none can look cheap."
        )
