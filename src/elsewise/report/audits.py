"""An audit as a page, and as a results folder."""

from pathlib import Path
from typing import Any

from elsewise.files.tables import csv_bytes
from elsewise.recourse.audit import Audit
from elsewise.report.audit_figures import MOST_GROUPS_DRAWN, groups_figure
from elsewise.report.rendering import render, write_summary_and_page


def answer_page(audit: Audit) -> str:
    summary = audit.summary
    figures = [groups_figure(column["groups"]) for column in summary["columns"]]
    overall = groups_figure([summary["overall"]])
    return render(
        "audit.html", summary=summary, overall=overall, figures_of_columns=figures, most_drawn=MOST_GROUPS_DRAWN
    )


def write_results(audit: Audit, folder: Path, **beside: Any) -> dict[str, Any]:
    """Return the summary, which has the entries `beside` after the audit's own."""
    (folder / "audit.csv").write_bytes(csv_bytes(audit.table))
    write_summary_and_page(folder, summary := audit.summary | beside, answer_page(audit))
    return summary
