"""Working through rows in batches: here, on several cores, or on whatever backend joblib has been given."""

import math
import time
from collections.abc import Iterator

import joblib

from elsewise.recourse.cases import Cases
from elsewise.recourse.planning import Planned, Planner, Wishes

FIRST_BATCH = {"exact": 512}
FIRST_SEARCHED_BATCH = 64
MOST_ROWS_PER_BATCH = 16_384
# Long enough that sending the planner costs little, and short enough to show progress.
SECONDS_PER_BATCH = 3.0
BATCHES_PER_WORKER = 4


def planned_batches(planner: Planner, cases: Cases, wishes: Wishes, jobs: int) -> Iterator[Planned]:
    """Yield the batches' results in the order of the rows."""
    workers = joblib.effective_n_jobs(jobs)
    at_once = 1 if workers == 1 else BATCHES_PER_WORKER * workers
    start, size = 0, FIRST_BATCH.get(planner.plain.name, FIRST_SEARCHED_BATCH)
    with joblib.Parallel(n_jobs=jobs) as parallel:
        while start < len(cases):
            began, size = time.monotonic(), min(size, math.ceil((len(cases) - start) / at_once))
            end = min(start + size * at_once, len(cases))
            batches = [cases.take(range(first, min(first + size, end))) for first in range(start, end, size)]
            yield from parallel(joblib.delayed(planner.plan)(batch, wishes) for batch in batches)
            took = (time.monotonic() - began) * workers / at_once
            start, size = end, min(2 * size, MOST_ROWS_PER_BATCH) if took < SECONDS_PER_BATCH else size
