import json
import re
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import elsewise as ew
from elsewise.cli.audit import _group_lines
from elsewise.cli.recourse_options import range_in
from elsewise.cli.recourse_setup import Setup

NUMBERS = ["age", "savings", "ratio"]
ACTIONS = 'frozen = ["age"]\nincrease_only = ["savings"]\n[bounds]\nsavings = [0, 600]\nratio = [0.6, 1]\n'


def people(count, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": [f"{number:05}" for number in range(count)],
            "age": random.integers(18, 70, count),
            "savings": random.integers(0, 1000, count),
            "ratio": random.random(count).round(2),
            "home": random.choice(["own", "rent", "None"], count),
            "sex": random.choice(["f", "m"], count),
        }
    )
    score = table.age / 8 + table.savings / 300 - table.ratio + (table.home == "own") - 7
    return table, score + random.normal(0, 0.3, count)


def pipeline(head):
    return make_pipeline(make_column_transformer((StandardScaler(), NUMBERS), (OneHotEncoder(), ["home"])), head)


@pytest.fixture(scope="module")
def bank():
    data, score = people(400, 0)
    labels = np.where(score > 0, "good", "bad")
    rows = people(30, 1)[0].assign(account=[str(10**18 + n) for n in range(30)], status="=1+1")
    return pipeline(LogisticRegression()).fit(data, labels), data.assign(risk=labels), rows


@pytest.fixture
def files(bank, tmp_path, monkeypatch):
    model, data, rows = bank
    monkeypatch.chdir(tmp_path)
    skops.io.dump(model, "model.skops")
    data.to_csv("train.csv", index=False)
    rows.to_csv("rows.csv", index=False)
    Path("actions.toml").write_text(ACTIONS)


@pytest.fixture(scope="module")
def expected(bank):
    model, data, rows = bank
    actions = ew.Actions(frozen=["age"], increase_only=["savings"], bounds={"savings": (0, 600), "ratio": (0.6, 1)})
    plans = ew.Recourse(model, data, actions).explain(rows, "good", plans=2)
    assert set(plans.status) == {"optimal", "already", "infeasible"}
    return plans


def asked(rows="rows.csv", *more, model="model.skops", to="good", out="out"):
    return [model, rows, "--data", "train.csv", "--actions", "actions.toml", "--to", to, "--out", out, *more]


def text_table(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_the_folder_holds_valid_plans_and_leaves_all_else_as_it_was(cli, files, bank, expected):
    summary = cli("recourse", *asked("rows.csv", "--plans", 2))
    assert summary == json.loads(Path("out/summary.json").read_text())
    assert (summary["kind"], summary["solver"]) == ("plans", "exact") and "0.01" in json.dumps(summary["actions"])
    assert summary["status"] == expected.status.value_counts().to_dict()
    before, after = text_table("rows.csv"), text_table("out/plans.csv")
    assert list(after) == [*before, "plan_status", "cost"] and set(after["status"]) == {" =1+1"}
    kept = ["id", "age", "sex", "account"]
    pd.testing.assert_frame_equal(after[kept], before[kept])
    typed = after.astype(dict.fromkeys(NUMBERS, float))
    assert ((bank[0].predict(typed) == "good") == (after["plan_status"] != "infeasible")).all()
    np.testing.assert_array_equal(after["cost"].replace("", "nan").astype(float), expected.cost)

    details = text_table("out/details.csv")
    assert details["sentence"].tolist() == expected.sentences.tolist() and details["id"].equals(before["id"])
    blocked = details[details["status"] == "infeasible"]
    assert set(blocked["reason_1"]) == {"age"} and blocked["blockers"].str.contains("age is frozen").all()
    further = pd.read_csv("out/alternatives.csv", keep_default_na=False)
    assert (bank[0].predict(further) == "good").all() and further["id"].equals(further["row"])


def test_python_writes_the_same_folder(cli, files, expected):
    summary = cli("recourse", *asked("rows.csv", "--plans", 2))
    ew.save_results(expected, "saved")
    assert json.loads(Path("saved/summary.json").read_text()) == summary
    for name in ("plans.csv", "alternatives.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(f"saved/{name}"), pd.read_csv(f"out/{name}"))
    assert ew.report(expected, "page.html").read_text("utf-8") == Path("saved/report.html").read_text("utf-8")


def test_the_page_is_bounded_and_keeps_text_as_text(bank, tmp_path):
    model, data, _ = bank
    rows = people(600, 2)[0].assign(id="<script>x</script>").set_index("sex", drop=False)
    plans = ew.Recourse(model, data, ew.Actions(frozen=["age", "savings"])).explain(rows, "good", plans=2)
    page = ew.report(plans, tmp_path / "page.html").read_text("utf-8")
    assert page.count('data-test="person"') == 45 and "<script>" not in page and "&lt;script&gt;" in page
    assert {"sentence", "reasons", "blockers", "alternatives", "costs", "changes", "not-the-reason"} <= set(
        re.findall(r'data-test="([\w-]+)"', page)
    )


@pytest.mark.parametrize("name", ["rows.xlsx", "rows.parquet", "rows.tsv", "german.csv"])
def test_plans_come_back_in_the_format_of_the_rows(cli, files, bank, expected, name):
    rows, ending = bank[2], Path(name).suffix
    style = {"sep": "\t"} if ending == ".tsv" else {"sep": ";", "decimal": ","}
    if ending == ".xlsx":
        rows.to_excel(name, index=False, startrow=2)
    elif ending == ".parquet":
        rows.to_parquet(name)
    else:
        rows.to_csv(name, index=False, **style)
    cli("recourse", *asked(name, "--chunk", 16, "--plans", 2))
    text = {"dtype": {"id": str, "account": str}, "keep_default_na": False}
    path = f"out/plans{ending}"
    if ending == ".xlsx":
        written = pd.read_excel(path, **text)
        assert {cell.data_type for cell in openpyxl.load_workbook(path).active["H"]} == {"s"}
    else:
        written = pd.read_parquet(path) if ending == ".parquet" else pd.read_csv(path, **style, **text)
    same = [name for name in rows if name != "status"]
    pd.testing.assert_frame_equal(written[same], expected.counterfactuals[same])
    assert Path(f"out/alternatives{ending}").is_file() and not Path(".out.work").exists()


def test_data_and_rows_are_read_in_the_models_spelling(cli, files, bank, expected):
    for name, table in (("train.csv", bank[1]), ("rows.csv", bank[2])):
        table = table.assign(home=table.home.str.upper()).rename(columns=lambda column: column.title() + " ")
        Path(name).write_text("Exported in May\n" + table.to_csv(index=False))
    cli("recourse", *asked())
    np.testing.assert_allclose(pd.read_csv("out/plans.csv")["cost"], expected.cost)


def test_a_bad_row_is_named_and_costs_no_other(cli, files, bank, expected):
    rows = bank[2].astype(object)
    rows.loc[2, "savings"], rows.loc[3, "home"], rows.loc[4, "ratio"], rows.loc[29, "age"] = "lots", "boat", None, "?"
    rows.to_csv("rows.csv", index=False)
    assert cli("recourse", *asked("rows.csv", "--chunk", 29))["unscored"] == 4
    plans, details, bad = text_table("out/plans.csv"), text_table("out/details.csv"), [2, 3, 4, 29]
    assert plans["savings"][2] == "lots" and "Line 4 of rows.csv has 'lots'" in details["note"][2]
    assert set(details["status"][bad]) == {"not_found"} and details["note"][bad].all()
    assert details["sentence"].drop(bad).tolist() == expected.sentences.drop(bad).tolist()


def test_bad_input_gets_one_message_and_leaves_nothing(cli, files, bank):
    arguments = asked()
    assert "elsewise actions train.csv" in cli("recourse", *arguments[:4], *arguments[6:], bad=True)
    assert "Did you mean 'good'" in cli("recourse", *asked(to="godo"), bad=True)
    assert "Did you mean 'risk'" in cli("recourse", *arguments, "--robust", "rsik", bad=True)
    assert "Did you mean 'sex'" in cli("audit", *arguments, "--by", "sexx", bad=True)
    bank[2].rename(columns={"savings": "saving"}).to_csv("other.csv", index=False)
    assert "no column 'savings'" in cli("recourse", *asked("other.csv"), bad=True)
    bank[2].assign(ratio="12%").to_csv("other.csv", index=False)
    assert "Line 2 of other.csv has '12%'" in cli("recourse", *asked("other.csv"), bad=True)
    for ages in (["old", *bank[1].age[1:]], [1, 2, 3, "?"] * 100):
        bank[1].assign(age=ages).to_csv("train.csv", index=False)
        assert re.search(r"Line [25] of train.csv .* for 'age'", cli("recourse", *arguments, bad=True))
    assert not list(Path().glob("*out*"))


def test_a_regression_takes_a_range_and_a_model_without_names_its_shared_columns(cli, files):
    data, score = people(400, 0)
    model = LinearRegression().fit(data[NUMBERS].to_numpy(), score)
    skops.io.dump(model, "line.skops")
    data[NUMBERS].assign(score=score).to_csv("train.csv", index=False)
    summary = cli("recourse", *asked("rows.csv", "--reasons", "none", model="line.skops", to="-0.5..0"))
    plans = pd.read_csv("out/plans.csv").query("plan_status == 'optimal'")
    assert len(plans) and pd.Series(model.predict(plans[NUMBERS].to_numpy())).between(-0.5, 0).all()
    assert summary["reasons"] is None and "reason_1" not in pd.read_csv("out/details.csv")
    assert [range_in(text) for text in ("1e3..", ":-2", ">=0", "<= 1.5")] == [
        (1e3, None),
        (None, -2),
        (0, None),
        (None, 1.5),
    ]
    assert "Give a range" in cli("recourse", *asked(model="line.skops", to="3", out="other"), bad=True)


def test_the_options_reach_the_plans_and_the_reasons(cli, files, bank):
    bank[1][:7].to_csv("few.csv", index=False)
    bank[2][:8].to_csv("rows.csv", index=False)
    options = ["--cost", "mad", "--threshold", 0.7, "--robust", "Risk", "--plausible", "--no-blockers"]
    summary = cli("recourse", *asked("rows.csv", *options, "--reasons", "lime", "--reference", "few.csv"))
    assert summary["cost"] == "mad" and "0.7" in summary["target"] and summary["robust"] and summary["plausible"]
    assert summary["reasons"]["method"] == "lime" and "7" in summary["reasons"]["reference"] and not summary["blockers"]


def test_an_audit_equals_the_one_in_python_and_writes_the_plans_too(cli, files, bank, expected):
    summary = cli("audit", *asked("rows.csv", "--by", "Sex,home", "--chunk", 11))
    audit = ew.Recourse(bank[0], bank[1], ew.Actions.from_toml("actions.toml")).audit(
        bank[2], "good", by=["sex", "home"]
    )
    ew.save_results(audit, "saved")
    assert summary == json.loads(Path("saved/summary.json").read_text()) | {"plans": summary["plans"]}
    assert Path("out/audit.csv").read_bytes() == Path("saved/audit.csv").read_bytes()
    group = summary["columns"][0]["groups"][0]
    said = f"  {group['group']}: {group['approved']} of {group['people']} approved; a plan for {group['with_plan']} of"
    assert any(line.startswith(said) for line in _group_lines(summary))
    assert summary["kind"] == "audit" and {"plans.csv", "plans.html", "report.html"} <= set(contents("out"))


KILLED = """
import os, signal, sys
from elsewise.cli import main
from elsewise.core.work import Work
keep = Work.keep
def keep_two(work, *part):
    keep(work, *part)
    if len(list(work.folder.glob("*.json"))) == 2:
        print(*sorted({"torch", "matplotlib"} & set(sys.modules)), end="", flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
Work.keep = keep_two
main(sys.argv[1:])
"""


def test_a_killed_run_goes_on_and_mixes_with_no_other(cli, files, monkeypatch):
    arguments = asked("rows.csv", "--chunk", "8", "--plans", "2")
    killed = subprocess.run([sys.executable, "-c", KILLED, "recourse", *arguments], capture_output=True, text=True)
    assert killed.returncode == -signal.SIGKILL and killed.stdout == "" and not Path("out").exists()
    kept = {path: path.read_bytes() for path in Path(".out.work").glob("*.json")}
    solved, findings = [], Setup.findings
    monkeypatch.setattr(Setup, "findings", lambda *given, **more: solved.append(1) or findings(*given, **more))

    def chunks_solved(*more):
        Path(".out.work").mkdir(exist_ok=True)
        for path, content in kept.items():
            path.write_bytes(content)
        solved.clear()
        cli("recourse", *arguments, "--overwrite", *more)
        return len(solved)

    assert chunks_solved() == 2 and not Path(".out.work").exists()
    cli("recourse", *asked("rows.csv", "--chunk", "8", "--plans", "2", out="unbroken"))
    assert contents("out") == contents("unbroken")
    assert chunks_solved("--cost", "mad") == 4
    Path("rows.csv").write_text(Path("rows.csv").read_text().replace("00003,", "00003,1"))
    assert chunks_solved() == 3
    Path("actions.toml").write_text(ACTIONS.replace("600", "700"))
    assert chunks_solved() == 4


def test_a_dask_cluster_gives_the_same_results(cli, files):
    distributed = pytest.importorskip("distributed")
    cli("recourse", *asked(out="here"))
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, scheduler_kwargs=http, **local) as cluster:
        cli("recourse", *asked("rows.csv", "--dask", cluster.scheduler_address))
        assert cluster.scheduler.n_tasks > 1
    assert contents("out") == contents("here")


def test_the_demo_needs_no_torch_and_can_be_run_again(cli, tmp_path, monkeypatch):
    code = "import atexit, sys; from elsewise.cli import main\n"
    code += "atexit.register(lambda: print('torch' in sys.modules)); main(['demo', 'credit'])"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path, check=True)
    assert ran.stdout.splitlines()[-1] == "False"
    monkeypatch.chdir(tmp_path / "elsewise-demo")
    summary = cli(*re.search(r"^elsewise (recourse .*)", ran.stdout, re.M)[1].split())
    assert summary["status"]["optimal"] > 100 and Path("audit/report.html").is_file()
    assert Path("again/plans.csv").read_bytes() == Path("plans.csv").read_bytes()


def test_in_the_law_school_example_only_the_closest_counterfactual_changes_race(tmp_path, capsys):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"race": random.choice(["White", "Black"], 200), "LSAT": random.integers(20, 48, 200)})
    table["UGPA"] = random.uniform(2, 4, 200).round(1)
    table["ZFYA"] = 0.04 * table.LSAT + 0.2 * table.UGPA + 0.7 * (table.race == "White") - 2.4
    table.to_csv(tmp_path / "law.csv")
    runpy.run_path(Path(__file__).parents[2] / "examples/law_school.py")["main"](tmp_path / "law.csv")
    closest, feasible = map(int, re.findall(r"changes the race of (\d+)", capsys.readouterr().out))
    assert closest > 20 and feasible == 0
