"""Robust plans beside a raised threshold, and plausible plans before two outside judges. See docs/search.md."""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor
from tasks import SPLITS, TASKS, fitted, rejected, unfitted

import elsewise as ew

MODELS = ("linear", "forest", "xgboost")
FRESH_REFITS = 30
THRESHOLDS = expit(np.geomspace(0.03, 5, 24))
QUIET = {"blockers": False, "progress": False}


def fresh_refits(task, kind):
    """Each has a new sample and a new seed, and none is known to Elsewise."""
    random, rows, labels = np.random.default_rng(2024), task.train, task.train_labels
    for seed in range(1, FRESH_REFITS + 1):
        sample = random.integers(len(rows), size=len(rows))
        yield unfitted(task, kind).set_params(head__random_state=seed).fit(rows.iloc[sample], labels.iloc[sample])


def robustness(task, kind, model, rows):
    recourse = ew.Recourse(model, task.train, ew.Actions(**task.plain))
    start = time.process_time()
    robust = recourse.explain(rows, task.target, robust=task.train_labels, seconds=60, **QUIET)
    seconds, planned = time.process_time() - start, robust.cost.notna()
    rows = rows[planned]
    plain = recourse.explain(rows, task.target, **QUIET)
    frames, costs = [robust.counterfactuals[planned], plain.counterfactuals], [robust.cost[planned], plain.cost]
    for threshold in THRESHOLDS:
        # A row that cannot reach a threshold keeps its plan for the one before.
        raised = recourse.explain(rows, task.target, threshold=threshold, seconds=1, **QUIET)
        frames.append(raised.counterfactuals.where(raised.cost.notna(), frames[-1], axis=0))
        costs.append(raised.cost.fillna(costs[-1]))
    plans = pd.concat(frames)
    staying = np.mean([refit.predict(plans) == task.target for refit in fresh_refits(task, kind)], axis=0)
    shares = staying.reshape(len(frames), -1).mean(axis=1)
    added = np.mean(costs, axis=1) / plain.cost.mean() - 1
    return {
        "found": planned.mean(),
        "plain_stay": shares[1],
        "robust_stay": shares[0],
        "robust_added": added[0],
        "threshold_added": np.interp(shares[0], np.maximum.accumulate(shares[1:]), added[1:], right=np.inf),
        "cpu_s": seconds,
        "curve": np.column_stack([shares[1:], added[1:]]).tolist(),
    }


def plausibility(task, kind, model, rows):
    """A judge flags what it finds stranger than 95% of the real rows that it was not fitted on."""
    recourse = ew.Recourse(model, task.train, ew.Actions(**task.plain), "mad")
    plain, plausible = (
        recourse.explain(rows, task.target, threshold=0.7, plausible=asked, **QUIET) for asked in (False, True)
    )
    both = plain.cost.notna() & plausible.cost.notna()
    figures = {
        "found": both.sum() / plain.cost.count(),
        "added": plausible.cost[both].sum() / plain.cost[both].sum() - 1,
    }
    encode = unfitted(task, "linear")[0].fit(task.train).transform
    frames = {"rows": rows, "plain": plain.counterfactuals, "plausible": plausible.counterfactuals}
    for name, judge in {"lof": LocalOutlierFactor(novelty=True), "forest": IsolationForest(random_state=0)}.items():
        judge.fit(encode(task.train.iloc[:5000]))
        cut = np.quantile(judge.score_samples(encode(task.rows("validation").iloc[:2000])), 0.05)
        figures |= {f"{name}_{k}": (judge.score_samples(encode(f[both])) < cut).mean() for k, f in frames.items()}
    return figures


def draw(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for panel, name in zip(figure.subplots(1, len(TASKS), sharey=True), TASKS):
        for colour, kind in enumerate(MODELS):
            result = results[f"{name} {kind}"]
            shares, added = 100 * np.transpose(result["curve"])
            panel.plot(added, shares, color=f"C{colour}", label=kind)
            panel.plot(100 * result["robust_added"], 100 * result["robust_stay"], "o", color=f"C{colour}", mec="black")
        widest = max(results[f"{name} {kind}"]["robust_added"] for kind in MODELS)
        panel.set(title=name.title(), xlabel="added cost, %", xlim=(0, 160 * widest))
    figure.axes[0].set_ylabel("plans valid after a refit, %")
    figure.axes[0].legend(title="lines: a raised threshold\ndots: robust plans", frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds german_credit/, taiwan_credit/ and adult/")
    parser.add_argument("part", choices=("robust", "plausible"))
    parser.add_argument("--cache", type=Path, default=Path("build/benchmarks/recourse"), help="for models and results")
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--rows", type=int, default=40)
    parser.add_argument("--picture", type=Path, help="where to draw the robust plans")
    options = parser.parse_args()
    measure, results = robustness if options.part == "robust" else plausibility, {}
    for name, load in TASKS.items():
        task = load(options.data)
        for kind in MODELS:
            # Kept one by one, so that a run which was stopped goes on where it was.
            path = options.cache / f"{options.part}-{name}-{kind}-{options.split}-{options.rows}.json"
            if not path.exists():
                model = fitted(task, kind, options.cache)
                path.write_text(
                    json.dumps(measure(task, kind, model, rejected(task, model, options.split, options.rows)))
                )
            results[f"{name} {kind}"] = json.loads(path.read_text())
    print(pd.DataFrame.from_dict(results, "index").drop(columns="curve", errors="ignore").round(3).to_string())
    if options.picture and options.part == "robust":
        draw(results, options.picture)


if __name__ == "__main__":
    main()
