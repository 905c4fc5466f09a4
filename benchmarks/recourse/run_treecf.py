"""treecf's exact backend. It takes no Pipeline, so it is given the last step, with ranks and one-hot groups."""

import warnings

import numpy as np
from encoding import Encoding
from treecf import Explainer, Freeze, Infeasible, Monotone, OneHot, Target
from treecf.ir.parsers import parse_model
from worker import serve


def constraints(encoding, names):
    for column, places in zip(encoding.columns, encoding.places):
        features = [names[place] for place in places]
        if not column.moves:
            yield from map(Freeze, features)
        elif column.unordered:
            yield OneHot(tuple(features))
        elif column.rises != column.falls:
            yield Monotone(features[0], "increase" if column.rises else "decrease")
    # No ranges are needed: a split lies inside the data's range, and a plan stops at a split.


def contender(job):
    warnings.simplefilter("ignore")
    model, by_name = job.model(), {column.name: column for column in job.columns}
    encoding = Encoding([by_name[name] for _, _, names in model[0].transformers for name in names])
    # A forest's raw score is its probability. A tie goes to the refusal.
    target = Target.raw(op=">=", value=(0.5 if "Forest" in type(model[-1]).__name__ else 0.0) + 1e-9)
    # A change of category moves two features of its group, and costs 1.
    spreads = np.array([2.0 if column.unordered else column.spread for column in encoding.owners])
    options = {"backend": "exact", "time_budget_s": job.seconds, "node_budget": 10**12, "seed": 0}
    options |= {"search": "refine", "warm_start": False} | job.settings

    def set_up():
        trees = parse_model(model[-1])
        whole = {name: "integer" for name, column in zip(trees.feature_names, encoding.owners) if not column.unordered}
        rules = list(constraints(encoding, trees.feature_names))
        explainer = Explainer(trees, normalizers=spreads, constraints=rules, value_policy=whole)

        def solve(rows):
            result = explainer.explain(encoding.encode(rows)[0], target, **options)
            if isinstance(result, Infeasible):
                return rows, ["infeasible" if result.proof == "certified" else "not_found"]
            return encoding.decode(result.x_cf[None]), ["optimal" if result.proof == "optimal" else "found"]

        return solve

    return set_up


if __name__ == "__main__":
    serve(contender)
