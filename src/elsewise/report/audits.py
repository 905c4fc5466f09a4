"""An audit as a page, and as a results folder."""

from pathlib import Path

from elsewise.files.tables import as_text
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


def write_results(audit: Audit, folder: Path) -> None:
    safe = audit.table.assign(**{name: audit.table[name].map(as_text) for name in ("by", "group", "compared_with")})
    safe.to_csv(folder / "audit.csv", index=False, float_format="%.6g", errors="replace")
    write_summary_and_page(folder, audit.summary, answer_page(audit))
