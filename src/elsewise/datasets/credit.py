"""3,000 holders of credit cards in Taiwan, with a small model and actions. See credit_3000.txt for the terms."""

from pathlib import Path

import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

LABEL = "outcome"
ACTIONS = """\
# What a card holder can do within three months. Amounts are in New Taiwan dollars.
frozen = ["sex", "education", "marriage", "age", "credit_limit", "months_late_before"]
increase_only = ["paid_sep", "paid_aug", "paid_jul"]
decrease_only = ["balance", "months_late_sep", "months_late_aug", "months_late_jul"]
max_changes = 4
# Arrears grow by at most one month in a month.
rules = ["months_late_sep <= months_late_aug + 1", "months_late_aug <= months_late_jul + 1"]

[bounds]
balance = { low = 0 }
paid_sep = { high = 20000 }
paid_aug = { high = 20000 }
paid_jul = { high = 20000 }

[steps]
balance = 500
paid_sep = 100
paid_aug = 100
paid_jul = 100
"""
_CODES = {
    "SEX": {1: "male", 2: "female"},
    "EDUCATION": {1: "graduate school", 2: "university", 3: "high school"},
    "MARRIAGE": {1: "married", 2: "single"},
}
_LATE = {"months_late_sep": "PAY_0", "months_late_aug": "PAY_2", "months_late_jul": "PAY_3"}
_AMOUNTS = {"balance": "BILL_AMT1", "paid_sep": "PAY_AMT1", "paid_aug": "PAY_AMT2", "paid_jul": "PAY_AMT3"}


def load_credit() -> tuple[pd.DataFrame, pd.Series]:
    """Return the card holders under readable names, and whether each `repays` or `defaults` in the next month."""
    raw = pd.read_csv(Path(__file__).with_name("credit_3000.csv.gz"))
    # The codes below 1 all stand for no arrears.
    late = raw.filter(regex=r"^PAY_\d").clip(lower=0)
    columns = {name.lower(): raw[name].map(words).fillna("other") for name, words in _CODES.items()}
    columns |= {"age": raw["AGE"], "credit_limit": raw["LIMIT_BAL"]}
    columns |= {name: late[source] for name, source in _LATE.items()}
    columns["months_late_before"] = late[["PAY_4", "PAY_5", "PAY_6"]].max(axis=1)
    columns |= {name: raw[source] for name, source in _AMOUNTS.items()}
    return pd.DataFrame(columns), raw["default_payment_next_month"].map({0: "repays", 1: "defaults"}).rename(LABEL)


def fit_model(data: pd.DataFrame, labels: pd.Series) -> Pipeline:
    """Return a logistic regression behind a ColumnTransformer. It does not see `sex`, which is there to audit by."""
    categories = ["education", "marriage"]
    amounts = [name for name in data if name not in (*categories, "sex")]
    steps = [("categories", OneHotEncoder(handle_unknown="ignore"), categories), ("amounts", StandardScaler(), amounts)]
    return Pipeline([("columns", ColumnTransformer(steps)), ("model", LogisticRegression())]).fit(data, labels)
