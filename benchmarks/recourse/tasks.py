"""The three data sets, what a person in each can change, and the models that decide on them."""

import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

MODELS = ("linear", "boosted", "forest", "xgboost", "mlp")
SPLITS = {"train": (0.0, 0.6), "validation": (0.6, 0.8), "test": (0.8, 1.0)}


@dataclass(frozen=True, eq=False)
class Task:
    """`plain` holds the arguments of `Actions` that every peer can express, and `ruled` adds rules across columns.

    `rules_hold` says the rules again, on frames of old and new codes, so that plans can be checked without the product.
    A label is 1 for the outcome that people want, which is every model's target.
    """

    name: str
    table: pd.DataFrame
    labels: pd.Series
    plain: dict
    ruled: dict
    rules_hold: Callable
    target: int = 1

    def rows(self, split):
        order = np.random.default_rng(0).permutation(len(self.table))
        start, stop = (round(share * len(order)) for share in SPLITS[split])
        return self.table.iloc[order[start:stop]]

    @property
    def train(self):
        return self.rows("train")

    @property
    def train_labels(self):
        return self.labels.loc[self.train.index]

    @property
    def ordered(self):
        return self.plain.get("ordered", {})

    @property
    def unordered(self):
        return self.plain["unordered"]

    @property
    def numbers(self):
        return [column for column in self.table if column not in (*self.ordered, *self.unordered)]


def german(folder):
    table = pd.read_csv(Path(folder) / "german_credit" / "german_credit.csv")
    labels = table.pop("credit_risk") == "good"
    ordered = {
        "savings": ["unknown or no savings", "<100 DM", "100 to <500 DM", "500 to <1000 DM", ">=1000 DM"],
        "employment_since": ["unemployed", "<1 year", "1 to <4 years", "4 to <7 years", ">=7 years"],
        "job": [
            "unemployed or unskilled non-resident", "unskilled resident", "skilled",
            "management or self-employed or highly qualified",
        ],
    }  # fmt: skip
    fixed = ["credit_history", "purpose", "personal_status_sex", "people_liable", "foreign_worker"]
    plain = {
        "frozen": [*fixed, "age"],
        "increase_only": [*ordered, "residence_since"],
        "decrease_only": ["credit_amount", "existing_credits"],
        "ordered": ordered,
        "unordered": [column for column in table.select_dtypes(exclude="number") if column not in ordered],
    }
    ruled = plain | {
        "frozen": fixed,
        "increase_only": [*plain["increase_only"], "age"],
        "bounds": {"duration_months": (6, 60)},
        "steps": {"credit_amount": 50},
        "max_changes": 5,
        "rules": [
            "change(age) >= change(residence_since)",
            "if change(employment_since) > 0 then change(age) >= 1",
            "if change(housing) != 0 then change(residence_since) == 0",
        ],
    }

    def rules_hold(old, new):
        change = new - old
        older = (change.age >= change.residence_since) & ((change.employment_since <= 0) | (change.age >= 1))
        return older & ((change.housing == 0) | (change.residence_since == 0))

    return Task("german", table, labels.astype(int), plain, ruled, rules_hold)


def taiwan(folder):
    table = pd.read_csv(Path(folder) / "taiwan_credit" / "taiwan_credit.csv.gz")
    labels = table.pop("default_payment_next_month") == 0
    delays = [f"PAY_{month}" for month in (0, 2, 3, 4, 5, 6)]
    bills, payments = ([f"{stem}{month}" for month in range(1, 7)] for stem in ("BILL_AMT", "PAY_AMT"))
    # In half a year a person can rewrite all six months of their record. The bank sets the limit.
    plain = {
        "frozen": ["LIMIT_BAL", "SEX", "EDUCATION", "MARRIAGE", "AGE"],
        "increase_only": payments,
        "decrease_only": [*delays, *bills],
        "unordered": ["SEX", "EDUCATION", "MARRIAGE"],
    }
    ruled = plain | {
        "bounds": dict.fromkeys(delays, (-1, 8)) | dict.fromkeys(bills, (0, 1_000_000)),
        "steps": dict.fromkeys([*bills, *payments], 100),
        "max_changes": 6,
        # A bill falls by no more than what is paid on top, and catching up on a month takes a payment.
        "rules": [f"change({bill}) + change({paid}) >= 0" for bill, paid in zip(bills, payments)]
        + [f"if change({delay}) < 0 then change({paid}) >= 1000" for delay, paid in zip(delays, payments)],
    }

    def rules_hold(old, new):
        late, billed, paid = ((new - old)[names].to_numpy() for names in (delays, bills, payments))
        return ((billed + paid >= 0) & ((late >= 0) | (paid >= 1000))).all(1)

    return Task("taiwan", table, labels.astype(int), plain, ruled, rules_hold)


def adult(folder):
    parts = [pd.read_csv(Path(folder) / "adult" / f"adult_{part}.csv.gz") for part in ("train", "test")]
    # Two of the peers take no missing values. fnlwgt is a survey weight, and education repeats education_num.
    table = pd.concat(parts).dropna().drop(columns=["fnlwgt", "education"]).reset_index(drop=True)
    labels = table.pop("income") == ">50K"
    fixed = ["marital_status", "relationship", "race", "sex", "native_country"]
    plain = {
        "frozen": [*fixed, "age"],
        "increase_only": ["education_num", "capital_gain"],
        "decrease_only": ["capital_loss"],
        "unordered": list(table.select_dtypes(exclude="number")),
    }
    ruled = plain | {
        "frozen": fixed,
        "increase_only": [*plain["increase_only"], "age"],
        "bounds": {"hours_per_week": (10, 60), "capital_gain": (0, 10_000), "age": (17, 100)},
        "steps": {"capital_gain": 100},
        "max_changes": 3,
        "linked": {"age": {"education_num": 1}},
        "rules": ["if change(occupation) != 0 and occupation == 'Prof-specialty' then education_num >= 13"],
    }
    professional = sorted(set(table.occupation)).index("Prof-specialty")

    def rules_hold(old, new):
        entered = (new.occupation == professional) & (old.occupation != professional)
        return (new.age - old.age == new.education_num - old.education_num) & (~entered | (new.education_num >= 13))

    return Task("adult", table, labels.astype(int), plain, ruled, rules_hold)


TASKS = {"german": german, "taiwan": taiwan, "adult": adult}


def unfitted(task, kind):
    """Return a Pipeline: numbers and the ranks of ordered categories, scaled unless for trees, then one-hot groups."""
    scaling = StandardScaler if kind in ("linear", "mlp") else lambda: "passthrough"
    ranks = make_pipeline(OrdinalEncoder(categories=list(task.ordered.values())), scaling())
    steps = [
        ("numbers", scaling(), task.numbers),
        ("ordered", ranks, list(task.ordered)),
        ("unordered", OneHotEncoder(handle_unknown="ignore", sparse_output=False), task.unordered),
    ]
    return Pipeline([("columns", ColumnTransformer([step for step in steps if step[2]])), ("head", _head(kind))])


def model_file(task, kind, cache):
    return Path(cache) / f"{task.name}-{kind}.pickle"


def fitted(task, kind, cache):
    """Fit a model once, so that every solver and peer meets the same one."""
    path = model_file(task, kind, cache)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Renamed once whole, since another process may be after the same file.
        draft = path.with_suffix(f".{os.getpid()}.partial")
        draft.write_bytes(pickle.dumps(unfitted(task, kind).fit(task.train, task.train_labels)))
        draft.replace(path)
    return pickle.loads(path.read_bytes())


def rejected(task, model, split, count=None):
    """Return the first rows of a split that the model refuses."""
    rows = task.rows(split)
    return rows[model.predict(rows) != task.target].iloc[:count]


def _head(kind):
    if kind == "xgboost":
        from xgboost import XGBClassifier

        return XGBClassifier(n_estimators=300, max_depth=6, learning_rate=0.05, n_jobs=1, random_state=0)
    return {
        "linear": LogisticRegression(max_iter=1000),
        "boosted": GradientBoostingClassifier(n_estimators=100, max_depth=3, random_state=0),
        "forest": RandomForestClassifier(n_estimators=50, max_depth=6, random_state=0),
        "mlp": MLPClassifier((64, 32), early_stopping=True, random_state=0),
    }[kind]
