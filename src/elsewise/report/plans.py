"""Plans as a page, and as a results folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from elsewise.report.plan_findings import Findings
from elsewise.report.plan_labels import Labeller
from elsewise.report.plan_tables import PlanTables
from elsewise.report.plan_tally import PlanTally
from elsewise.report.rendering import render, write_summary_and_page

if TYPE_CHECKING:
    from elsewise.recourse.answer import Plans


def answer_page(plans: "Plans") -> str:
    tally = PlanTally()
    findings = _findings(plans)
    tally.add(findings, plans.rows, _labels(plans, findings))
    return plans_page(tally.summary(), tally)


def write_results(plans: "Plans", folder: Path) -> None:
    tally, findings = PlanTally(), _findings(plans)
    labels = _labels(plans, findings)
    tally.add(findings, plans.rows, labels)
    with PlanTables(folder) as tables:
        tables.add(findings, plans.counterfactuals, plans.alternative_rows, labels)
    summary = tally.summary() | tables.summary
    write_summary_and_page(folder, summary, plans_page(summary, tally))


def plans_page(summary: dict[str, Any], tally: PlanTally) -> str:
    return render("plans.html", summary=summary, shown=tally.shown)


def _findings(plans: "Plans") -> Findings:
    return Findings.of(plans, plans.reasons, {})


def _labels(plans: "Plans", findings: Findings) -> dict[str, pd.Series]:
    index = plans.rows.index
    name = None if index.equals(pd.RangeIndex(len(index))) else str(index.name or "index")
    return Labeller(name).labels(findings, plans.rows, plans.rows)
