"""One contender's side of a comparison: read the job, answer it on the clock, and write the plans.

Contenders run in environments with different versions of pandas, so jobs and results are JSON.
"""

import json
import pickle
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from judge import columns_of

CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}


@dataclass(frozen=True, eq=False)
class Job:
    train: pd.DataFrame
    rows: pd.DataFrame
    actions: dict
    columns: list
    model_file: str
    cost: str
    seconds: float
    clock: str
    settings: dict

    def model(self):
        return pickle.loads(Path(self.model_file).read_bytes())


def serve(contender):
    """`contender(job)` does what is not timed, and returns `set_up`, which returns `solve(rows) -> (plans, statuses)`.

    A first, brief go at one row is not counted: it is there that libraries import and load their compiled code.
    """
    given = json.loads(Path(sys.argv[1]).read_text())
    train, rows = pd.DataFrame(given.pop("train")), pd.DataFrame(given.pop("rows"))
    job = Job(train, rows, columns=columns_of(train, given["actions"]), **given)
    clock = CLOCKS[job.clock]

    def timed(function, *arguments):
        start = clock()
        return function(*arguments), clock() - start

    brief = contender(replace(job, seconds=min(job.seconds, 0.2)))
    _, loading = timed(lambda: brief()(rows[:1]))
    solve, set_up = timed(contender(job))
    singly = [timed(solve, rows[place : place + 1]) for place in range(job.settings.get("singly", len(rows)))]
    answers, each = [answer for answer, _ in singly], [seconds for _, seconds in singly]
    solving = sum(each)
    if job.settings.get("batch"):
        # Set up afresh, so that nothing is left over from the single rows.
        solve, set_up = timed(contender(job))
        answer, solving = timed(solve, rows)
        answers = [answer]
    result = {
        "plans": pd.concat([plans for plans, _ in answers]).to_dict("list"),
        "status": [str(status) for _, statuses in answers for status in statuses],
        "loading": loading, "set_up": set_up, "total": set_up + solving, "each": each,
    }  # fmt: skip
    Path(sys.argv[2]).write_text(json.dumps(result))
