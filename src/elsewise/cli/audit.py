"""`elsewise audit`."""

from collections.abc import Iterator
from typing import Annotated, Any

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
    lines = [*plan_lines(summary["plans"]), *_group_lines(summary), *summary["cautions"]]
    return Outcome(summary, "\n".join([*lines, f"Open {request.out / 'report.html'}"]))


def _group_lines(summary: dict[str, Any]) -> Iterator[str]:
    """Only counts, since rates and costs need the report's intervals beside them."""
    for column in summary["columns"]:
        yield f"By {column['by']}:"
        for line in column["groups"]:
            yield (
                f"  {line['group']}: {line['approved']:,} of {line['people']:,} approved; "
                f"a plan for {line['with_plan']:,} of the {line['refused']:,} refused"
            )
