"""The change in each region as tables: for each subject, and for the group in each direction."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elsewise.core.status import Status
from elsewise.maps.regional_answer import RegionTables
from elsewise.mri.atlas import Atlas
from elsewise.mri.regions_intervals import FEWEST_REFITS, FEWEST_SUBJECTS, LEVEL, estimate

# What is measured in each region, in the order of the first axis of a row's values.
MEASURES = ("mean", "share", "decisive_mean", "decisive_share")
# How many regions a summary takes by their share, and by their mean.
LARGEST, STRONGEST, LEAST_SHARE = 15, 8, 0.0005
MOST_LEFT_OUT = 0.2
NO_REFITS = (
    "There are no intervals. One fitted model makes subjects agree by construction, so the spread between subjects "
    "would give far too narrow ones. Give --fitted-on (refits=maps.refits(images) in Python)."
)


@dataclass(frozen=True)
class Row:
    """What is kept of one answer."""

    scan: str
    subject: str
    person: str  # The same for every spelling of a subject.
    direction: tuple[str, str]
    status: Status
    voxels: np.ndarray
    values: np.ndarray  # Measures by channels by regions.
    refitted: np.ndarray  # The same for each refit, of a row that was found.


def tables_of(rows: list[Row], atlas: Atlas, decisive: bool, held_out: bool, remarks: list[str]) -> RegionTables:
    refits, _, channels, _ = rows[0].refitted.shape
    regions = pd.DataFrame({"label": atlas.labels * channels, "region": atlas.names * channels})
    if channels > 1:
        regions["channel"] = np.repeat(np.arange(channels), len(atlas.labels))
    measures = MEASURES if decisive else MEASURES[:2]
    by_direction = defaultdict(list)
    for row in rows:
        if row.status != Status.ALREADY:
            by_direction[row.direction].append(row)
    groups, directions, remarks = [], [], list(remarks)
    for (start, end), asked in sorted(by_direction.items()):
        found = [row for row in asked if row.status == Status.FOUND]
        entry: dict[str, Any] = {
            "from": start,
            "to": end,
            "subjects": len({row.person for row in found}),
            "scans": len(found),
            "left_out": dict(Counter(row.status.value for row in asked if row.status != Status.FOUND)),
        }
        if found:
            groups.append(group := _group(found, regions, measures, len(asked) - len(found), held_out))
            entry |= _digest(group, channels, refits)
        if len(asked) - len(found) > MOST_LEFT_OUT * len(asked):
            remarks.append(
                f"From {start} to {end}, the group holds only {len(found):,} of {len(asked):,} scans, since the rest "
                "were fragile or not found. It may not speak for those."
            )
        directions.append(entry)
    summary = {
        "atlas": Path(atlas.title).name,
        "regions": len(atlas.labels),
        "refits": refits,
        "held_out": held_out,
        "level": LEVEL,
        "decisive": decisive,
        "already": sum(row.status == Status.ALREADY for row in rows),
        "directions": directions,
        "remarks": remarks if refits else [*remarks, NO_REFITS],
    }
    group = pd.concat(groups, ignore_index=True) if groups else _group(rows[:1], regions, measures, 0, held_out)[:0]
    return RegionTables(_subjects(rows, regions, measures), group, summary)


def _subjects(rows: list[Row], regions: pd.DataFrame, measures: tuple[str, ...]) -> pd.DataFrame:
    about = pd.DataFrame(
        [(row.scan, row.subject, *row.direction, row.status.value) for row in rows],
        columns=["scan", "subject", "from_class", "to_class", "status"],
    )
    table = about.merge(regions, how="cross")
    table["voxels"] = np.concatenate([np.tile(row.voxels, row.values.shape[1]) for row in rows])
    return table.assign(
        **{name: np.concatenate([row.values[k].ravel() for row in rows]) for k, name in enumerate(measures)}
    )


def _group(
    rows: list[Row], regions: pd.DataFrame, measures: tuple[str, ...], left_out: int, held_out: bool
) -> pd.DataFrame:
    """Return one direction's table, the regions with the largest share first."""
    values, refitted = np.stack([row.values for row in rows]), np.stack([row.refitted for row in rows])
    group = estimate(values, refitted, [row.person for row in rows], held_out)
    looks = int(np.count_nonzero(group.subjects[0])) or 1
    margin, at_once = group.margin(), group.margin(looks)
    table = regions.assign(subjects=group.subjects[0].ravel(), left_out=left_out)
    for k, name in enumerate(measures):
        mean, bounds = group.mean[k].ravel(), (0, 1) if name.endswith("share") else (-np.inf, np.inf)
        table[name] = mean
        table[f"{name}_low"], table[f"{name}_high"] = ((mean + s * margin[k].ravel()).clip(*bounds) for s in (-1, 1))
        if name.endswith("mean"):
            clear = pd.Series(np.abs(mean) > at_once[k].ravel(), dtype="boolean")
            table[name.replace("mean", "clear")] = clear.mask(np.isnan(at_once[k].ravel()))
    table.insert(0, "to_class", rows[0].direction[1])
    table.insert(0, "from_class", rows[0].direction[0])
    return table.sort_values("share", ascending=False, kind="stable")


def _digest(group: pd.DataFrame, channels: int, refits: int) -> dict[str, Any]:
    """Return the largest regions of one direction as plain data, where a missing value is None."""

    def largest(kind: str) -> list[dict[str, Any]]:
        rows = group[group[f"{kind}share"] >= LEAST_SHARE].sort_values(f"{kind}share", ascending=False, kind="stable")
        # A small region has a small share however much it changes.
        strongest = rows.index.isin(rows[f"{kind}mean"].abs().nlargest(STRONGEST).index)
        rows = rows[strongest | (np.arange(len(rows)) < LARGEST)].drop(columns=["from_class", "to_class", "left_out"])
        return rows.astype(object).where(rows.notna(), None).to_dict("records")

    needs = f"An interval needs {FEWEST_SUBJECTS} subjects, and {FEWEST_REFITS} refits that hold both classes."
    return {
        "share_in_no_region": max(0.0, 1 - float(group["share"].sum()) / channels),
        "clear": None if group["clear"].isna().all() else int(group["clear"].sum()),
        "no_interval": needs if refits and group["mean_low"].isna().all() else None,
        "largest": largest(""),
        "largest_decisive": largest("decisive_") if "decisive_share" in group else [],
    }
