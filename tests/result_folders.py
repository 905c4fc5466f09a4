"""Small results folders whose every value is known, in the forms that the commands write."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa

from elsewise.files.pictures import as_png
from elsewise.files.scans import scan_bytes
from elsewise.files.sheets import Sheet
from elsewise.report.plan_findings import Findings
from elsewise.report.plan_tables import PlanTables

MARKUP = '<img src=x onerror="document.title=1"> & "ü"'


def summarised(folder, summary):
    folder.mkdir(exist_ok=True)
    (folder / "summary.json").write_text(json.dumps(summary))
    (folder / "report.html").write_text("<h1>The report</h1>")
    return folder


def maps_folder(folder, shape, answers, **more):
    """As the release at commit 0788d5e wrote it: with no kind, and no range of values."""
    return summarised(folder, {"recipe": "fast", "shape": shape, "fit": {"doubts": []}, "answers": answers, **more})


def written(folder, name, values, affine=None, as_picture=False):
    folder.mkdir(exist_ok=True)
    if affine is not None:
        (folder / f"{name}.nii.gz").write_bytes(scan_bytes(values, affine))
        return f"{name}.nii.gz"
    if as_picture and (png := as_png(values)):
        (folder / f"{name}.png").write_bytes(png)
        return f"{name}.png"
    np.save(folder / f"{name}.npy", values)
    return f"{name}.npy"


def answer(folder, stem, before, after, affine=None, part=None, **entry):
    change = after.astype(np.float32) - before
    probabilities = [{"class": 1, "name": "b", "before": 0.125, "after": 0.875}]
    found = {"status": "found", "predicted_after": "b", "probabilities": probabilities}
    if part is not None:
        entry["decisive"] = found | {"kept": 0.5, "map": written(folder, f"{stem}-part", part, affine)}
    return {
        **found,
        **{"name": stem, "predicted_before": "a", "target": "b", "l1": float(np.abs(change).mean())},
        "map": written(folder, f"{stem}-map", change, affine),
        "counterfactual": written(folder, stem, after, affine, as_picture=True),
        **entry,
    }


def pictures(folder):
    """Each input is 102 of 255. To b, its top left rises to 204 and its bottom right falls to 0; to c, all is 51."""
    before = np.full((1, 4, 6), 0.4, np.float32)
    to_b, part = before.copy(), np.zeros_like(before)
    to_b[0, 0, 0], to_b[0, 3, 5], part[0, 0, 0] = 0.8, 0, 0.4
    b = answer(folder, "b", before, to_b, part=part)
    c = answer(folder, "c", before, before / 2, target="c", predicted_after="a", status="not_found")
    names = ["first", MARKUP, *(f"photo {number}" for number in range(2, 120))]
    answers = [
        each | {"name": name} | ({"status": "fragile"} if each is c and name == "photo 77" else {})
        for name in names
        for each in (b, c)
    ]
    frames = [
        answer(folder, f"frame-{step}", before, before + 0.2 * step)
        | {"classes": [{"name": "a", "share": 1 - step / 2, "probability": 0.25 * step}]}
        for step in range(3)
    ]
    for step, frame in enumerate(frames):
        frame["classes"].append({"name": "b", "share": step / 2, "probability": 0.3 * step})
    paths = [{"name": "first", "frames": frames}]
    return maps_folder(folder, [1, 4, 6], answers, paths=paths, values={"low": [0], "high": [1]})


def scans(folder):
    """One head, stored in two orders. It brightens at x = −15 mm, on its left, and darkens a little on its right."""
    before, change = np.zeros((2, 12, 14, 10), np.float32)
    before[1:-1, 1:-1, 1:-1] = np.linspace(0.3, 0.6, 8)
    change[:, :7] = 0.002  # Neither this nor no change at all may show.
    change[2:5, 6:9, 4:7], change[3, 7, 5], change[8:10, 6:9, 4:7] = 0.15, 0.3, -0.1
    ras = np.array([[6.0, 0, 0, -33], [0, 6, 0, -42], [0, 0, 6, -30], [0, 0, 0, 1]])
    turned = ras @ np.array([[0.0, 0, -1, 11], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    stored = [each[::-1].transpose(1, 2, 0) for each in (before, before + change, change.clip(0))]
    answers = [
        answer(folder, "007", before, before + change, ras, change.clip(0)),
        answer(folder, "turned", stored[0], stored[1], turned, stored[2]),
    ]
    rows = [
        {"scan": scan, "status": "found", "from_class": "a", "to_class": "b", "region": region}
        | {"mean": mean * times, "share": share, "decisive_mean": max(mean, 0), "decisive_share": float(mean > 0)}
        for scan, times in (("007", 1), ("turned", 2))
        for region, mean, share in (("right", -0.02, 0.4), ("left", 0.03, 0.6))
    ]
    pd.DataFrame(rows).to_csv(folder / "regions.csv", index=False)
    group = pd.DataFrame(rows[:2]).assign(subjects=2, mean_low=-0.5, mean_high=0.5, clear=False)
    group.to_csv(folder / "regions_group.csv", index=False)
    return maps_folder(folder, [1, 12, 14, 10], answers, regions={"remarks": []})


def details(count):
    random = np.random.default_rng(0)
    status = np.resize(["optimal", "already", "infeasible"], count)
    has_plan, is_refused = status == "optimal", status != "already"
    frame = pd.DataFrame(
        {
            "status": status,
            "cost": np.where(has_plan, random.integers(1001, 20_000, count) / 1000, np.nan),
            "sentence": np.where(has_plan, [f"raise income to {row}; really" for row in range(count)], ""),
            "before": random.random(count),
            "after": np.where(has_plan, 0.9, np.nan),
            "reason_1": np.where(is_refused, random.choice(["income", "Größe"], count), ""),
            "effect_1": np.where(is_refused, -1.5, np.nan),
            "reason_2": np.where(is_refused, random.choice(["age", "=debt"], count), ""),
            "effect_2": np.where(is_refused, -0.25, np.nan),
            "blockers": np.where(status == "infeasible", "age is frozen", ""),
            "note": "",
        }
    )
    frame.loc[3, "sentence"] = MARKUP
    return frame


def plans(folder, count=130, ending=".csv", separator=",", mark="."):
    """Ids fall from 1,000,000. The input has a column called status, and row 0 has a further plan."""
    folder.mkdir()
    found = details(count)
    rows = pd.DataFrame({"id": 10**6 - np.arange(count), "status": "single", "income": np.arange(count) + 0.5})
    further = {"row": [0], "rank": [2], "status": ["found"], "cost": [30.5], "sentence": ["lower debt"]}
    sheet = Sheet(folder, ending, tuple(rows), separator=separator, schema=pa.schema([]))
    labels = {"row": pd.Series(range(count)), "id": rows["id"]}
    with PlanTables(folder, sheet) as tables:
        tables.add(Findings({}, found.to_dict("list"), [], further, []), rows, rows[:1], labels, mark)
    about = {"kind": "plans", "count": count, "target": "good", "value": "probability"}
    about["reasons"] = {"computed": "Exact.", "scale": "log-odds", "reference": "the accepted"}
    return summarised(folder, about | {"status": found["status"].value_counts().to_dict()} | tables.summary)
