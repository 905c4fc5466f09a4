"""One question put to several contenders, each in a process of its own, and their plans judged."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import judge
import numpy as np
import pandas as pd
from tasks import Task, fitted, model_file

ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")}


@dataclass(frozen=True)
class Contender:
    name: str
    script: str
    environment: str | None = None  # A folder among the peers', or else this interpreter's own.
    settings: dict = field(default_factory=dict)

    def in_one_call(self):
        """Leave out the pass that times each row alone."""
        return replace(self, settings=self.settings | {"singly": 0})


@dataclass(frozen=True, eq=False)
class Outcome:
    """`cost` is NaN where there is no plan, or where the plan is `faulty`: refused by the model, or not allowed."""

    status: np.ndarray
    cost: np.ndarray
    faulty: np.ndarray
    times: dict

    @property
    def proved(self):
        return np.isin(self.status, ("optimal", "infeasible")) & ~self.faulty

    @property
    def found(self):
        return ~np.isnan(self.cost)

    def figures(self):
        each = self.times["each"]
        return {
            "rows": len(self.status),
            "found": int(self.found.sum()),
            "faulty": int(self.faulty.sum()),
            "infeasible": int((self.status == "infeasible").sum()),
            "share_proved": self.proved.mean(),
            "mean_cost": self.cost[self.found].mean() if self.found.any() else None,
            "loading_s": self.times["loading"],
            "set_up_s": self.times["set_up"],
            "total_s": self.times["total"],
            "mean_ms": 1000 * self.times["total"] / len(self.status),
            "median_alone_ms": 1000 * np.median(each) if each else None,
        }


@dataclass(frozen=True, eq=False)
class Contest:
    task: Task
    kind: str
    rows: pd.DataFrame
    cost: str
    ruled: bool
    seconds: float
    clock: str
    cache: Path
    peers: Path

    @property
    def actions(self):
        return self.task.ruled if self.ruled else self.task.plain

    @property
    def model(self):
        return fitted(self.task, self.kind, self.cache)

    def run(self, contender):
        job = {
            "train": self.task.train.to_dict("list"), "rows": self.rows.to_dict("list"), "actions": self.actions,
            "model_file": str(model_file(self.task, self.kind, self.cache)), "cost": self.cost,
            "seconds": self.seconds, "clock": self.clock, "settings": contender.settings,
        }  # fmt: skip
        python = self.peers / contender.environment / "bin" / "python" if contender.environment else sys.executable
        with tempfile.TemporaryDirectory() as folder:
            question, answer = Path(folder, "job.json"), Path(folder, "result.json")
            question.write_text(json.dumps(job))
            command = [python, Path(__file__).with_name(contender.script), question, answer]
            done = subprocess.run(command, env=os.environ | ONE_THREAD, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"{contender.name} failed:\n{done.stderr[-3000:]}")
            result = json.loads(answer.read_text())
        return self.judged(pd.DataFrame(result.pop("plans")), np.array(result.pop("status")), result)

    def judged(self, plans, status, times):
        columns, plans = judge.columns_of(self.task.train, self.actions), plans[list(self.rows)]
        claimed = np.isin(status, ("optimal", "found"))
        rules = self.task.rules_hold if self.ruled else lambda old, new: True
        sound = (self.model.predict(plans) == self.task.target) & judge.allowed(
            columns, self.rows, plans, self.actions, rules
        )
        cost = np.where(claimed & sound, judge.costs(columns, self.rows, plans, self.cost), np.nan)
        return Outcome(status, cost, claimed & ~sound, times)

    def raw_weights(self):
        """Return a linear Pipeline as an intercept, and weights on each column's code or one-hot group."""
        model, base = self.model, self.task.train[:1]
        start = model.decision_function(base)[0]
        weights, intercept = {}, start
        for column in judge.columns_of(self.task.train, self.actions):
            cells = column.levels or [0, 1]
            scores = model.decision_function(pd.concat([base] * len(cells)).assign(**{column.name: cells}))
            (own,) = column.codes(base[column.name])
            if column.unordered:
                # Shifted, since actionable-recourse drops a feature whose weight is zero.
                weights[column.name] = (scores - scores.min() + 1).tolist()
                intercept -= weights[column.name][int(own)]
            else:
                weights[column.name] = [scores[1] - scores[0]]
                intercept -= own * weights[column.name][0]
        return {"weights": weights, "intercept": intercept}
