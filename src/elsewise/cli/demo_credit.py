"""The demo on credit cards: it writes a user's files, and runs the commands on them."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from elsewise.cli.recourse import plan_lines, planned
from elsewise.cli.recourse_options import Request
from elsewise.core.storage import INVENTORY
from elsewise.datasets import credit
from elsewise.files.table_models import light_skops

FITTING_ROWS = 2000
THRESHOLD = 0.8
COMMAND = (
    "elsewise recourse model.skops applicants.csv --data train.csv --actions actions.toml "
    f"--to repays --threshold {THRESHOLD} --plans 3 --out again"
)


def run(folder: Path, minutes: float, seed: int) -> tuple[dict[str, Any], str]:
    """It takes seconds, whatever `minutes` allows."""
    print(f"Fitting a Pipeline on {FITTING_ROWS:,} card holders, and planning for the others.", file=sys.stderr)
    data, labels = credit.load_credit()
    with light_skops() as skops:
        skops.dump(credit.fit_model(data[:FITTING_ROWS], labels[:FITTING_ROWS]), folder / "model.skops")
    data.join(labels)[:FITTING_ROWS].to_csv(folder / "train.csv", index=False)
    data[FITTING_ROWS:].to_csv(folder / "applicants.csv", index_label="id")
    (folder / "actions.toml").write_text(credit.ACTIONS, "utf-8")
    request = Request(
        model=str(folder / "model.skops"),
        rows=str(folder / "applicants.csv"),
        data=str(folder / "train.csv"),
        actions=folder / "actions.toml",
        to="repays",
        threshold=THRESHOLD,
        out=folder / "audit",
        seed=seed,
    )
    planned(request, by=["sex", "education"])
    summary = planned(replace(request, plans=3, out=folder / "plans"))
    # The plans are the demo's own results.
    (folder / "plans" / INVENTORY).unlink()
    for path in list((folder / "plans").iterdir()):
        path.rename(folder / path.name)
    (folder / "plans").rmdir()
    closing = ["The audit is audit/report.html. To plan again, edit actions.toml and run this in the folder:", COMMAND]
    return summary, "\n".join([*plan_lines(summary), *closing])
