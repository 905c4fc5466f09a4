"""The run that `recourse` and `audit` share: rows stream in, and finished chunks are kept until the end."""

import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elsewise.cli.recourse_options import Request
from elsewise.cli.recourse_setup import Setup
from elsewise.core.errors import InputError, explained
from elsewise.core.libraries import required
from elsewise.core.progress import Progress
from elsewise.core.status import Status
from elsewise.core.work import Work, digest
from elsewise.files.frames import no_rows
from elsewise.files.sheet_writers import with_changes
from elsewise.files.sheets import Sheet
from elsewise.report.plan_findings import Changes, Findings
from elsewise.report.plan_labels import Labeller
from elsewise.report.plan_tables import PlanTables
from elsewise.report.plan_tally import PlanTally
from elsewise.report.plans import plans_page
from elsewise.report.rendering import write_summary_and_page

_SECONDS_TO_WAIT = 20
_MOST_CELLS_PER_CHUNK = 5_000_000


def run(setup: Setup, audit: bool) -> dict[str, Any]:
    request, work = setup.request, Work(setup.request.out)
    sheet, tally = setup.typist.sheet, PlanTally()
    labeller = Labeller(None if sheet.ending == ".parquet" else "line")
    outcomes: list[pd.DataFrame] = []
    with _workers(request) as jobs, work.draft(request.overwrite) as draft:
        with PlanTables(draft, sheet, request.reasons != "none") as tables:
            for cells, rows, findings in _solved(setup, work, jobs):
                # Before any number shows it, a file with semicolons is taken to have decimal commas.
                mark = setup.typist.usual_mark() or ("," if sheet.separator == ";" else ".")
                labels = labeller.labels(findings, rows, cells)
                owners = findings.alternatives.get("row", [])
                planned = _changed(cells, rows, findings.changes, sheet, mark)
                further = _changed(cells.take(owners), rows.take(owners), findings.alternative_changes, sheet, mark)
                tables.add(findings, planned, further, labels, mark)
                tally.add(findings, rows, labels)
                if audit:
                    outcomes.append(_outcomes(findings, rows, setup.by))
        summary = tally.summary() | tables.summary
        if not audit:
            write_summary_and_page(draft, summary, plans_page(summary, tally))
            return summary
        (draft / "plans.html").write_text(plans_page(summary, tally), "utf-8", errors="replace")
        return _write_audit(draft, pd.concat(outcomes, ignore_index=True), setup, tally.about, summary)


def _solved(setup: Setup, work: Work, jobs: int) -> Iterator[tuple[pd.DataFrame, pd.DataFrame, Findings]]:
    """Yield each chunk as it is written, as it is typed, and with what was found for it."""
    sheet, progress = setup.typist.sheet, Progress()
    chunks = sheet.chunks(min(setup.request.chunk, _MOST_CELLS_PER_CHUNK // len(sheet.names) + 1))
    if not (ahead := list(islice(chunks, 2))):
        raise no_rows(sheet)
    if len(ahead) == 1:
        cells = ahead[0][0]
        rows, faults = _typed(setup, cells, first=True)
        yield cells, rows, setup.findings(rows, faults, jobs, progress=True)
        return
    progress.say(
        f"Finished rows are kept in {work.folder}. If the run is stopped, the same command goes on from there."
    )
    done = recalled = 0
    with progress.task("Planning") as show:
        for cells, share in chain(ahead, chunks):
            rows, faults = _typed(setup, cells, first=not done)
            key = digest(setup.key, repr((done, list(rows.columns), faults)), _contents(rows[setup.typist.needed]))
            if (kept := work.recall(key)) is None:
                findings = setup.findings(rows, faults, jobs, progress=False)
                work.keep(key, vars(findings))
            else:
                findings, recalled = Findings(**kept), recalled + len(rows)
            yield cells, rows, findings
            done += len(rows)
            show(share, f"{done:,} rows")
    if recalled:
        progress.say(f"{recalled:,} of {done:,} rows were taken from an earlier run.")


def _typed(setup: Setup, cells: pd.DataFrame, first: bool) -> tuple[pd.DataFrame, dict[int, str]]:
    rows, by_column = setup.typist.typed(cells)
    faults = dict(sorted(fault for column in by_column.values() for fault in column.items()))
    if faults:
        message = faults[min(faults)]
        if first and 2 * len(faults) > len(rows):  # Then it is the file that is at fault.
            raise InputError(message)
        others = f" and {len(faults) - 1:,} more get" if len(faults) > 1 else " gets"
        warnings.warn(f"{message} This row{others} no plan.", stacklevel=1)
    return rows, faults


def _contents(rows: pd.DataFrame) -> bytes:
    return pd.util.hash_pandas_object(rows, index=False).to_numpy().tobytes()


def _changed(cells: pd.DataFrame, rows: pd.DataFrame, changes: Changes, sheet: Sheet, mark: str) -> pd.DataFrame:
    planned = cells.reset_index(drop=True)
    for column, places, values in changes:
        name = cells.columns[column]
        planned[name] = with_changes(planned[name], rows[name], pd.Series(values, places), sheet.ending, mark)
    return planned


def _outcomes(findings: Findings, rows: pd.DataFrame, by: list[Hashable]) -> pd.DataFrame:
    """Return what an audit needs of each row: its status, its cost, whether it has no score, and then its groups."""
    status = pd.Categorical(findings.details["status"], list(map(str, Status)))
    ours = [status, np.array(findings.details["cost"]), np.isnan(findings.details["before"])]
    return pd.DataFrame(dict(enumerate([*ours, *(rows[name] for name in by)])))


def _write_audit(
    folder: Path, outcomes: pd.DataFrame, setup: Setup, about: dict[str, Any], plans: dict[str, Any]
) -> dict[str, Any]:
    from elsewise.recourse.audit import Audit
    from elsewise.report.audits import write_results

    about = {key: value for key, value in about.items() if key != "reasons"}
    groups = outcomes.iloc[:, 3:].set_axis(setup.by, axis=1)
    audit = Audit.of(outcomes[0], outcomes[1], groups, about, setup.request.seed, outcomes[2])
    return write_results(audit, folder, plans=plans)


@contextmanager
def _workers(request: Request) -> Iterator[int]:
    """Yield how many jobs to ask joblib for, while it is set to use the cluster if there is one."""
    if request.dask is None:
        yield 1 if request.jobs is None else request.jobs
        return
    import joblib

    distributed = required("distributed", "dask")
    with explained(f"No Dask scheduler answers at {request.dask}", "Check the address, as in tcp://host:8786."):
        client = distributed.Client(request.dask, timeout=_SECONDS_TO_WAIT)
    with client:
        with explained(f"The Dask cluster at {request.dask} has no workers", "Start some, and try again."):
            client.wait_for_workers(1, timeout=_SECONDS_TO_WAIT)
        with joblib.parallel_config(backend="dask"):
            yield -1 if request.jobs is None else request.jobs
