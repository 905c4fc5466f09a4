"""Small seeded recourse problems, and their optimum by trying every plan. Nothing here uses the product."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

GRADES = ["low", "middle", "high"]
HOMES = ["rent", "own", "free", "lease"]


def people(seed, count=300, gaps=False):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "years": random.integers(0, 6, count),
            "debt": np.minimum(random.geometric(0.3, count), 9) - 2,
            "rate": random.choice([0.1, 0.2, 0.3, 0.5, 0.6, 0.7], count),
            "grade": random.choice(GRADES, count, p=[0.5, 0.3, 0.2]),
            "home": random.choice(HOMES, count, p=[0.4, 0.3, 0.2, 0.1]),
            "age": random.integers(20, 26, count),
        }
    )
    weights = random.normal(size=8)
    score = (
        weights[0] * table.years / 2 + weights[1] * table.debt / 2 + 4 * weights[2] * table.rate
        + weights[3] * table.grade.map(GRADES.index) + weights[4] * (table.home == "own") + weights[5] * table.age / 3
        + weights[6] * (table.years > 2) * (table.debt < 2) + random.normal(size=count) * 0.7
    )  # fmt: skip
    if gaps:
        table["rate"] = table.rate.mask(random.random(count) < 0.15)
    return table, score.to_numpy()


@dataclass
class Oracle:
    """`holds(new, old)` and `complete(new, old)` are the rules and the derived columns, in plain pandas."""

    data: pd.DataFrame
    actions: dict
    cost: object = "log_percentile"
    holds: Callable = lambda new, old: True
    complete: Callable = lambda new, old: new
    values: dict = field(default_factory=dict)

    def options(self, row, name):
        own, seen, order = row[name], self.data[name].dropna(), self.actions.get("ordered", {}).get(name)
        if pd.isna(own) or name in self.actions.get("frozen", ()) or name in self.actions.get("derived", ()):
            return [own]
        if name in self.values or order:
            values = self.values.get(name, order)
        elif name == "home":
            values = HOMES
        else:
            low, high = self.actions.get("bounds", {}).get(name, (seen.min(), seen.max()))
            scale = 10 if name == "rate" else 1
            values = [v / 10 if scale == 10 else v for v in range(round(low * scale), round(high * scale) + 1)]
        rank = order.index if order else lambda value: value
        if name in self.actions.get("increase_only", ()):
            values = [value for value in values if rank(value) > rank(own)]
        if name in self.actions.get("decrease_only", ()):
            values = [value for value in values if rank(value) < rank(own)]
        return [own, *(value for value in values if value != own)]

    def price(self, name, old, new):
        if old == new or pd.isna(old) or name in self.actions.get("derived", ()):
            return 0.0
        seen, order = self.data[name].dropna(), self.actions.get("ordered", {}).get(name)
        cost = self.cost.get(name, "log_percentile") if isinstance(self.cost, dict) else self.cost
        if callable(cost):
            return float(cost(np.array([old]), np.array([new]))[0])
        if isinstance(cost, dict):
            return cost[new]
        if not isinstance(cost, str):
            return cost * abs(new - old)
        if cost == "mad":
            if isinstance(old, str):
                return 1.0
            deviations = (seen - seen.median()).abs()
            return abs(new - old) / (deviations.median() or deviations.mean())
        if name == "home":
            share = (seen == new).mean()
            return 1 - share if cost == "max_percentile" else -np.log(share)
        if order:
            seen, old, new = seen.map(order.index), order.index(old), order.index(new)
        distinct, counts = np.unique(seen, return_counts=True)
        before, after = np.interp([old, new], distinct, (counts.cumsum() - counts / 2 + 0.5) / (len(seen) + 1))
        if cost == "max_percentile":
            return abs(after - before)
        return np.log((1 - before) / (1 - after) if new > old else before / after)

    def plans(self, row):
        """Return every allowed plan for a row, and its cost."""
        options = [self.options(row, name) for name in self.data]
        places = np.array(list(itertools.product(*(range(len(each)) for each in options))))
        columns, costs = {}, []
        for name, values, chosen in zip(self.data, options, places.T):
            columns[name] = pd.Series(values, dtype=self.data[name].dtype).array.take(chosen)
            weight = self.actions.get("weights", {}).get(name, 1)
            costs.append(weight * np.array([self.price(name, values[0], value) for value in values])[chosen])
        plans = self.complete(pd.DataFrame(columns), row)
        counted = [name not in self.actions.get("linked", ()) for name in self.data]
        allowed = np.asarray(
            self.holds(plans, row) & ((places[:, counted] > 0).sum(1) <= self.actions.get("max_changes", 99))
        )
        return plans[allowed], (np.max if self.cost == "max_percentile" else np.sum)(costs, axis=0)[allowed]

    def check(self, answer, met):
        """Assert that each plan is allowed and the cheapest, and return how many needed a change and had one."""
        solved = 0
        for place in range(len(answer.rows)):
            row, status = answer.rows.iloc[place], answer.status.iloc[place]
            if met(answer.rows.iloc[[place]])[0]:
                assert status == "already"
                continue
            plans, costs = self.plans(row)
            valid = np.asarray(met(plans), bool) if len(plans) else np.zeros(0, bool)
            assert status == ("optimal" if valid.any() else "infeasible"), (place, status, costs[valid][:1])
            if valid.any():
                plan = answer.counterfactuals.iloc[place]
                same = ((plans == plan) | (plans.isna() & plan.isna())).all(axis=1).to_numpy()
                assert (same & valid).sum() == 1, (place, plan)
                np.testing.assert_allclose(
                    [costs[same][0], answer.cost.iloc[place]], costs[valid].min(), rtol=1e-7, atol=1e-12
                )
                solved += 1
        return solved
