"""How near the search comes to the proved optimum when it may only call the model. See docs/search.md."""

import argparse
from pathlib import Path

import pandas as pd
from tasks import SPLITS, TASKS, fitted, rejected

import elsewise as ew

QUESTIONS = {
    "forest, log_percentile": ("forest", "predict_proba", "log_percentile", "plain"),
    "forest, mad": ("forest", "predict_proba", "mad", "plain"),
    "boosted, log_percentile": ("boosted", "predict_proba", "log_percentile", "plain"),
    "boosted, mad": ("boosted", "predict_proba", "mad", "plain"),
    "boosted, mad, rules": ("boosted", "predict_proba", "mad", "ruled"),
    "forest, mad, labels only": ("forest", "predict", "mad", "plain"),
}


def costs(model, task, rows, cost, actions, solver):
    recourse = ew.Recourse(model, task.train, ew.Actions(**getattr(task, actions)), cost, solver=solver)
    return recourse.explain(rows, task.target, blockers=False, progress=False).cost


def compared(found, best):
    ratios = (found / best).dropna()
    return {
        "rows": best.count(),
        "found": len(ratios),
        "mean": ratios.mean(),
        "within 10%": (ratios <= 1.1).mean(),
        "worst": ratios.max(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds german_credit/, taiwan_credit/ and adult/")
    parser.add_argument("--cache", type=Path, default=Path("build/benchmarks/recourse"), help="for the models")
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--rows", type=int, default=50)
    options, results = parser.parse_args(), {}
    for name, load in TASKS.items():
        task = load(options.data)
        for question, (kind, method, cost, actions) in QUESTIONS.items():
            model = fitted(task, kind, options.cache)
            asked = (task, rejected(task, model, options.split, options.rows), cost, actions)
            hidden = costs(getattr(model, method), *asked, "search")
            results[name, question] = compared(hidden, costs(model, *asked, "exact"))
        model = fitted(task, "mlp", options.cache)
        asked = (task, rejected(task, model, options.split, options.rows), "mad", "plain")
        results[name, "mlp, gradient over search"] = compared(
            *(costs(model, *asked, s) for s in ("gradient", "search"))
        )
    print(pd.DataFrame.from_dict(results, "index").round(3).to_string())


if __name__ == "__main__":
    main()
