"""Time reasons and audits, measure the error of sampled Shapley values, and simulate the intervals' coverage."""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from compare import many_rejected
from scipy import stats
from tasks import fitted, taiwan

import elsewise as ew
from elsewise.recourse import intervals
from elsewise.recourse.audit import Audit


def timed(work):
    start = time.process_time()
    return work(), round(time.process_time() - start, 2)


def reasons(data, cache):
    task = taiwan(data)
    for kind, count in (("linear", 100_000), ("boosted", 100_000), ("xgboost", 100_000), ("mlp", 1000)):
        model = fitted(task, kind, cache)
        recourse = ew.Recourse(model, task.train, ew.Actions(**task.plain))
        rows = many_rejected(task, model, "test", count)
        recourse.reasons(rows[:1], 1)
        for some in (1, count // 10, count):
            found, seconds = timed(partial(recourse.reasons, rows[:some], 1))
            print(f"{kind}: {len(found):,} rows in {seconds} s, against {found.reference}")

    # Trees behind a function are sampled, and the trees themselves give the truth against the whole reference group.
    model = fitted(task, "boosted", cache)
    rows, actions = many_rejected(task, model, "test", 200), ew.Actions(**task.plain)
    exact = ew.Recourse(model, task.train, actions).reasons(rows, 1)
    for method in ("shapley", "lime"):
        hidden = ew.Recourse(lambda frame: model.predict_proba(frame), task.train, actions)
        sampled = hidden.reasons(rows, 1, method=method)
        error = (sampled.values - exact.values).abs().to_numpy().sum() / exact.values.abs().to_numpy().sum()
        first = np.mean(sampled.main(1) == exact.main(1))
        shared = np.mean([len({*ours} & {*true}) / len(true) for ours, true in zip(sampled.main(), exact.main())])
        print(f"{method} of a function: error {error:.3f}, same first reason {first:.3f}, main reasons {shared:.3f}")


def audits():
    random = np.random.default_rng(0)
    for count in (300_000, 3_000_000):
        status = pd.Series(random.choice(np.array(["already", "optimal", "infeasible", "timeout"], object), count))
        groups = pd.DataFrame({"sex": random.integers(2, size=count), "income": random.lognormal(size=count)})
        print(f"audit of {count:,}: {timed(partial(Audit.of, status, random.lognormal(size=count), groups, {}))[1]} s")


def coverage(trials=2000):
    random, truth = np.random.default_rng(1), stats.lognorm(1)
    for size in (10, 30, 100, 500):
        hits = []
        for _ in range(trials):
            costs = np.sort(truth.rvs((2, size), random_state=random))
            shares = [intervals.share(random.binomial(size, 0.2), size) for _ in costs]
            medians, means = [intervals.quantile(one, 0.5) for one in costs], [intervals.mean(one, 0) for one in costs]
            pairs = [(shares[0], 0.2), (medians[0], 1), (means[0], truth.mean())]
            pairs += [(one.less(other), 0) for one, other in (shares, medians, means)]
            hits.append([not (true < estimate.low or true > estimate.high) for estimate, true in pairs])
        print(f"coverage at {size} of share, median, mean and their gaps: {np.mean(hits, axis=0).round(3)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds taiwan_credit/")
    parser.add_argument("--cache", type=Path, default=Path("build/benchmarks/recourse"))
    given = parser.parse_args()
    reasons(given.data, given.cache)
    audits()
    coverage()
