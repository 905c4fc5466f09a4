"""`elsewise recourse`."""

from collections.abc import Iterator, Sequence
from typing import Any

from elsewise.cli.importing import lasting
from elsewise.cli.options import Outcome, command
from elsewise.cli.recourse_options import Request


@command
def recourse(request: Request) -> Outcome:
    """What is the cheapest thing this person can do? Find a plan for each row of a table."""
    summary = planned(request)
    return Outcome(summary, "\n".join([*plan_lines(summary), f"Open {request.out / 'report.html'}"]))


def planned(request: Request, by: Sequence[str] | None = None) -> dict[str, Any]:
    """Write the results folder and return its summary. With `by`, even an empty one, it is an audit."""
    with lasting():
        from elsewise.cli.recourse_run import run
        from elsewise.cli.recourse_setup import set_up

        setup = set_up(request, by or ())
    return run(setup, audit=by is not None)


def plan_lines(summary: dict[str, Any]) -> Iterator[str]:
    counts = ", ".join(f"{count:,} {status}" for status, count in summary["status"].items())
    yield f"Target: {summary['target']}. {summary['count']:,} row{'s' * (summary['count'] != 1)}: {counts}."
    yield f"Solver: {summary['solver']}. {summary['why']}"
    if summary["unscored"]:
        yield f"{summary['unscored']:,} could not be read or scored; {summary['files']['details']} says why."
    if costs := summary["costs"]:
        spread = f" at the median, from {costs['least']:.3g} to {costs['most']:.3g}"
        yield f"Cost: {costs['median']:.3g}{spread * (costs['least'] < costs['most'])}."
