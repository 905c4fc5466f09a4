"""`elsewise audit`."""

from typing import Annotated

from typer import Option

from elsewise.cli.options import Outcome, command
from elsewise.cli.recourse import plan_lines, planned
from elsewise.cli.recourse_options import Request


@command
def audit(
    request: Request,
    by: Annotated[list[str] | None, Option(metavar="COLUMN", help="A column of groups; repeat it for more.")] = None,
) -> Outcome:
    """Who has recourse, and at what cost? Find the plans, and compare groups of people."""
    summary = planned(request, by or [])
    return Outcome(summary, "\n".join([*plan_lines(summary["plans"]), f"Open {request.out / 'report.html'}"]))
