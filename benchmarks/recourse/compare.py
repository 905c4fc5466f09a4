"""Time and judge recourse beside its peers. See README.md in this folder."""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from contest import Contender, Contest
from tasks import SPLITS, TASKS, fitted, rejected

PARTS = {
    "linear": ("linear",),
    "scale": ("linear",),
    "trees": ("boosted", "forest", "xgboost"),
    "other": ("mlp", "forest"),
    "rules": ("linear", "boosted", "forest", "xgboost", "mlp"),
}
SCALE_ROWS = 100_000

OURS = Contender("elsewise", "run_elsewise.py", settings={"batch": True})
HIDDEN = Contender("elsewise, as a function", "run_elsewise.py", settings={"batch": True, "hidden": True})
TREECF = Contender("treecf", "run_treecf.py", "trees")
DICE = Contender("DiCE", "run_dice.py", "trees", {"total_CFs": 1, "posthoc_sparsity_algorithm": "binary"})
DICE_BEST = Contender("DiCE, cheapest of 50", "run_dice.py", "trees", {"total_CFs": 50, "posthoc_sparsity_param": None})


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds german_credit/, taiwan_credit/ and adult/")
    parser.add_argument("--peers", type=Path, default=Path("build/peers"), help="holds the peers' environments")
    parser.add_argument("--cache", type=Path, default=Path("build/benchmarks/recourse"), help="for models and results")
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--rows", type=int, default=50, help="refused rows for each data set and model (default 50)")
    parser.add_argument("--seconds", type=float, default=5, help="everybody's limit for a row (default 5)")
    parser.add_argument(
        "--only",
        nargs="+",
        default=[],
        choices=[*PARTS, *TASKS, *PARTS["rules"][1:]],
        help="parts, data sets and models",
    )
    parser.add_argument("--side", choices=("ours", "peers"), help="run one side alone")
    parser.add_argument("--clock", choices=("wall", "cpu"), default="wall", help="cpu suits a busy machine")
    return parser


def lineup(part, contest):
    """Return the contenders. The first is the one that is measured against each of the others."""
    if part == "linear":
        return [OURS, Contender("actionable-recourse", "run_actionable.py", "linear", contest.raw_weights())]
    if part == "trees":
        return [OURS, TREECF]
    if part == "other":
        return [HIDDEN, OURS.in_one_call(), DICE, DICE_BEST] if contest.kind == "forest" else [OURS, DICE, DICE_BEST]
    return [each.in_one_call() for each in ([HIDDEN, OURS] if contest.kind == "forest" else [OURS])]


def many_rejected(task, model, split, count):
    """Return distinct rows that the model refuses, each a cross of three refused rows of the split."""
    parents, random = rejected(task, model, split), np.random.default_rng(0)
    trios = random.integers(len(parents), size=(4 * count, 3))
    picks = {name: trios[np.arange(len(trios)), random.integers(3, size=len(trios))] for name in parents}
    rows = pd.DataFrame({name: parents[name].array.take(pick) for name, pick in picks.items()}).drop_duplicates()
    return rows[model.predict(rows) != task.target].iloc[:count]


def against(ours, theirs):
    """Return how the first outcome compares with the second. Costs are compared where both have a plan."""
    both, proved = ours.found & theirs.found, ours.found & theirs.found & ours.proved & theirs.proved
    mine, other = ours.cost[both], theirs.cost[both]
    same = np.isclose(ours.cost, theirs.cost, rtol=1e-6)
    figures = {
        "times_as_fast": theirs.times["total"] / ours.times["total"],
        "share_found_of_theirs": both.sum() / max(theirs.found.sum(), 1),
        "both_proved": int(proved.sum()),
        "equal_optima": int(same[proved].sum()),
        "proofs_refuted": int((ours.proved & theirs.found & ~same & ~(ours.cost < theirs.cost)).sum()),
    }
    if ours.times["each"] and theirs.times["each"]:
        figures["times_as_fast_alone"] = np.median(theirs.times["each"]) / np.median(ours.times["each"])
    if both.any():
        ratios = np.divide(mine, other, out=np.where(mine > 0, np.inf, 1.0), where=other > 0)
        figures |= {"cost_ratio_of_means": mine.mean() / other.mean(), "cost_ratio_mean": ratios.mean()}
        figures |= {"cost_ratio_median": np.median(ratios), "share_within_a_tenth": np.mean(ratios <= 1.1)}
    return figures


def contests(given):
    def chosen(names, among):
        return [name for name in names if name in given.only or not set(given.only) & set(among)]

    for name in chosen(TASKS, TASKS):
        task = TASKS[name](given.data)
        for part in chosen(PARTS, PARTS):
            for kind in chosen(PARTS[part], PARTS["rules"][1:]):
                model = fitted(task, kind, given.cache)
                pick, count = (many_rejected, SCALE_ROWS) if part == "scale" else (rejected, given.rows)
                # treecf and DiCE have no percentiles.
                cost = "mad" if part in ("trees", "other") else "log_percentile"
                rows, limits = pick(task, model, given.split, count), (given.seconds, given.clock)
                yield part, Contest(task, kind, rows, cost, part == "rules", *limits, given.cache, given.peers)


def main(given):
    for part, contest in contests(given):
        sides = {None: (False, True), "ours": (False,), "peers": (True,)}[given.side]
        outcomes = {each.name: contest.run(each) for each in lineup(part, contest) if bool(each.environment) in sides}
        if not outcomes:
            continue
        first, *others = outcomes
        results = {name: outcome.figures() for name, outcome in outcomes.items()}
        results |= {f"{first} against {name}": against(outcomes[first], outcomes[name]) for name in others}
        title = f"{given.split}-{part}-{contest.task.name}-{contest.kind}"
        print(f"{title} ({contest.cost}, {given.seconds:g} s a row)")
        for name, figures in results.items():
            shown = (f"{key} {round(value, 3)}" for key, value in figures.items() if value is not None)
            print(f"  {name}: {', '.join(shown)}", flush=True)
        (given.cache / f"{title}.json").write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main(arguments().parse_args())
