import base64
import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

import elsewise as ew
from elsewise.recourse import intervals
from elsewise.recourse.audit import Audit


def audit_of(status, cost=None, **groups):
    cost = np.ones(len(status)) if cost is None else cost
    return Audit.of(status, cost, pd.DataFrame(groups, index=range(len(status))), {"model": "<b>a model</b>"})


def test_unknown_cases_widen_the_share_and_never_count_as_no():
    status = ["already"] * 10 + ["optimal"] * 3 + ["found", "infeasible", "infeasible"] + ["timeout", "not_found"] * 2
    audit = audit_of(status, [0] * 10 + [1, 2, 3, 10] + [np.nan] * 6)
    line = audit.table.iloc[0]
    assert (line.approval_rate, line.recourse_min, line.recourse_max) == (0.5, 0.4, 0.8)
    assert (line.cost_median, line.cost_mean, line.unproved_costs, line.small) == (2.5, 4, 1, True)
    assert line.recourse_max_high == pytest.approx(stats.binomtest(8, 10).proportion_ci(method="wilson").high)
    assert line.recourse_min_low == pytest.approx(stats.binomtest(4, 10).proportion_ci(method="wilson").low)
    cautions = " ".join(audit.summary["cautions"])
    assert "is a range" in cautions and "upper bounds" in cautions and "only the 4 of the 10" in cautions


def test_gaps_are_to_the_largest_group_and_allow_for_the_unknown():
    status = ["optimal"] * 5 + ["timeout"] + ["optimal", "infeasible", "infeasible", "not_found", "already"]
    table = audit_of(status, np.arange(11), sex=["m"] * 6 + ["f"] * 5).table.set_index("group")
    line = table.loc["f"]
    assert line.compared_with == "m" and np.isnan(table.approval_gap["m"])
    assert (line.approval_gap, line.cost_median_gap) == (0.2, 6 - 2)
    assert (line.recourse_gap_min, line.recourse_gap_max) == pytest.approx((1 / 4 - 1, 2 / 4 - 5 / 6))


def test_intervals_cover_the_truth_in_simulation():
    random, truth, hits = np.random.default_rng(0), stats.lognorm(0.8), []
    for _ in range(600):
        one, other = np.sort(truth.rvs(60, random_state=random)), np.sort(2 * truth.rvs(40, random_state=random))
        first, second = intervals.share(random.binomial(60, 0.2), 60), intervals.share(random.binomial(40, 0.7), 40)
        means, medians = (intervals.mean(one, 0), intervals.mean(other, 0)), [intervals.quantile(one, 0.5)]
        medians.append(intervals.quantile(other, 0.5))
        pairs = [
            (first, 0.2), (second.less(first), 0.5), (intervals.quantile(one, 0.75), truth.ppf(0.75)),
            (medians[0], 1), (medians[1].less(medians[0]), 1),
            (means[0], truth.mean()), (means[1].less(means[0]), truth.mean()),
        ]  # fmt: skip
        hits.append([estimate.low <= true <= estimate.high for estimate, true in pairs])
    coverage = np.mean(hits, axis=0)
    assert ((coverage > 0.92) & (coverage < 0.99)).all(), coverage


def test_the_mean_of_many_costs_has_the_normal_interval():
    costs = np.random.default_rng(0).exponential(size=5000)
    assert intervals.mean(costs, 0)[1:] == pytest.approx(stats.norm.interval(0.95, costs.mean(), stats.sem(costs)))


def test_too_few_costs_leave_an_interval_open():
    assert np.isnan(intervals.quantile(np.arange(5.0), 0.5)[1:]).all()
    assert intervals.quantile(np.arange(6.0), 0.5) == (2.5, 0, 5)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([2.0, 1.0, np.nan, 1.0], {"1": 2, "2": 1, "(missing)": 1}),
        (pd.Categorical(["high", "low", "low"], ["low", "unused", "high"], ordered=True), {"low": 2, "high": 1}),
        (pd.array([True, None, False], "boolean"), {"False": 1, "True": 1, "(missing)": 1}),
        (["b", 1, None], {"1": 1, "b": 1, "(missing)": 1}),
        ([None, None], {"(missing)": 2}),
        (range(20, 70), {f"{low} to {low + 9}": 10 for low in range(20, 70, 10)}),
        ([*range(15), *[99] * 85], {"0 to 14": 15, "99": 85}),
    ],
)
def test_groups(cells, expected):
    table = audit_of(["already"] * len(cells), column=cells).table[1:]
    assert list(zip(table.group, table.people)) == list(expected.items())


def test_a_column_of_names_is_pooled():
    table = audit_of(["already"] * 500, name=[f"n{place}" for place in range(500)]).table
    assert len(table) == 202 and table.iloc[-1][["group", "people"]].tolist() == ["(all others)", 300]


def test_an_audit_agrees_with_the_plans_and_leaves_out_what_has_no_score(tmp_path):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"savings": random.integers(0, 10, 300), "age": random.integers(20, 60, 300)})
    model = LogisticRegression().fit(data, data.savings + data.age / 2 > 25)
    rows = data[:80].assign(young=data.age < 30, savings=data.savings.where(data.index != 3))
    recourse = ew.Recourse(model, data, ew.Actions(frozen=["age"]))
    plans, audit = recourse.explain(rows, True), recourse.audit(rows, True, by="young")
    table = audit.table.set_index("group")
    assert "Frozen: age" in (ew.save_results(audit, tmp_path / "audit") / "report.html").read_text("utf-8")
    assert table.unscored["everyone"] == 1 and table.unknown["everyone"] == 0
    assert table.approval_rate["everyone"] == pytest.approx(model.predict(rows.dropna()[list(data)]).mean())
    assert table.recourse_max["True"] == 0 and table.infeasible["True"] == rows.dropna().young.sum()
    assert table.cost_median["False"] == pytest.approx(plans.cost[plans.status == "optimal"].median())


def test_the_folder_keeps_names_as_text(tmp_path):
    names = ["=1+1", r"$\nonsense{$", "<script>", "東京\x01", "-5 to 3"]
    audit = audit_of(["already", "found", "timeout", "optimal", "infeasible"] * 9, **{"<i>": np.repeat(names, 9)})
    folder = ew.save_results(audit, tmp_path / "audit")
    page, summary = (folder / "report.html").read_text("utf-8"), json.loads((folder / "summary.json").read_bytes())
    assert summary["kind"] == "audit" and len(summary["columns"][0]["groups"]) == 5
    assert not any(tag in page for tag in ("<script>", "<i>", "<b>")) and page.count('data-test="group"') == 6
    assert " =1+1" in pd.read_csv(folder / "audit.csv").group.tolist()
    drawn = ElementTree.fromstring(base64.b64decode(page.split("base64,")[2].partition('"')[0]))
    assert {r"$\nonsense{$", "東京"} <= {text.strip() for text in drawn.itertext()}


def test_a_page_needs_neither_torch_nor_pyplot_and_keeps_the_settings(tmp_path):
    code = f"""
import sys, matplotlib, pandas as pd, elsewise as ew
from elsewise.recourse.audit import Audit
matplotlib.rcParams["text.usetex"] = True
before = matplotlib.rcParams.copy()
ew.report(Audit.of(["already"], [0], pd.DataFrame({{"a": ["b"]}}), {{}}), {str(tmp_path / "page.html")!r})
assert not {{"torch", "matplotlib.pyplot"}} & set(sys.modules) and dict.__eq__(matplotlib.rcParams, before)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
