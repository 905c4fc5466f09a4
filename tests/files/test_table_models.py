import pickle
import subprocess
import sys

import joblib
import numpy as np
import pytest
import skops.io
import xgboost
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import table_zoo as zoo
from elsewise.core.errors import InputError
from elsewise.files.table_models import load_table_model
from elsewise.tables.model import TableModel
from table_zoo import fitted, labels, loans

MORE = {
    "categories": HistGradientBoostingClassifier(max_iter=2, categorical_features=zoo.CATEGORIES),
    "tuned": zoo.piped(
        TunedThresholdClassifierCV(GridSearchCV(LogisticRegression(), {}, scoring="roc_auc", cv=2), cv=2)
    ),
}


def same(path, own, data, **options):
    opened = TableModel(load_table_model(str(path), **options), data)
    np.testing.assert_allclose(opened.outputs(data), TableModel(own, data).outputs(data), atol=1e-7)
    return opened


@pytest.mark.parametrize("name", ["calibrated", "forest", "boosting", "neighbours", "xgboost", "lightgbm", *MORE])
def test_usual_models_open_from_skops_without_trust(name, tmp_path):
    own = MORE[name].fit(loans(), labels(loans())) if name in MORE else fitted(name)
    skops.io.dump(own, tmp_path / "model.skops")
    assert (same(tmp_path / "model.skops", own, loans()).structure is None) == (name == "neighbours")


def test_other_types_and_pickles_need_trust(tmp_path):
    data = loans()[zoo.NUMBERS]
    own = make_pipeline(FunctionTransformer(np.nan_to_num), LogisticRegression(max_iter=999)).fit(data, labels(loans()))
    skops.io.dump(own, tmp_path / "model.skops")
    joblib.dump(own, tmp_path / "model.joblib.gz")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(own))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=("nan_to_num.*" if path.suffix == ".skops" else "") + "--trust-pickle"):
            load_table_model(str(path))
        same(path, own, data, trust_pickle=True)


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
def test_xgboost_files_keep_their_categories_and_their_best_round(suffix, tmp_path):
    data, answers = zoo.data_for("xgboost"), labels(loans(), (0, 1))
    own = xgboost.XGBClassifier(learning_rate=1, early_stopping_rounds=2, enable_categorical=True, n_jobs=1)
    own.fit(data[:200], answers[:200], eval_set=[(data[200:], answers[200:])], verbose=False)
    own.save_model(tmp_path / f"model{suffix}")
    assert same(tmp_path / f"model{suffix}", own, loans()).structure.head.roots.size == own.best_iteration + 1


def test_a_lightgbm_file_opens_also_with_windows_line_ends(tmp_path):
    text = fitted("lightgbm").booster_.model_to_string()
    for content in (text, "\ufeff" + text.replace("\n", "\r\n")):
        (tmp_path / "model.txt").write_bytes(content.encode())
        assert same(tmp_path / "model.txt", fitted("lightgbm"), loans()).structure is not None
    (tmp_path / "model.txt").write_text(text[:2000])
    with pytest.raises(InputError, match="not a LightGBM model"):
        load_table_model(str(tmp_path / "model.txt"))


@pytest.mark.parametrize("name", ["model.skops", "model.json", "model.ubj", "model.txt", "model.pkl", "model.onnx"])
@pytest.mark.parametrize("content", [b"", b"age,income\n1,2\n", b'{"a": 1}', None])
def test_files_that_hold_no_model(name, content, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        load_table_model(str(tmp_path / name), True)


def test_code_is_a_factory_or_the_model_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "rules.py").write_text(
        "def decide(rows):\n    return rows.age > 40\n\ndef build():\n    return decide\n"
    )
    for name in ("decide", "build"):
        model = load_table_model(f"{tmp_path}/rules.py:{name}")
        sent = pickle.loads(pickle.dumps(joblib.wrap_non_picklable_objects(model)))
        assert sent(loans()).equals(loans().age > 40)
    assert load_table_model("table_zoo:rule") is zoo.rule
    with pytest.raises(InputError, match="nothing called 'absent'"):
        load_table_model("table_zoo:absent")


def test_opening_and_reading_a_model_imports_no_torch(tmp_path):
    skops.io.dump(fitted("forest"), tmp_path / "model.skops")
    loans().to_csv(tmp_path / "data.csv", index=False)
    script = """
import sys, pandas
from elsewise.files.table_models import load_table_model
from elsewise.tables.model import TableModel
assert TableModel(load_table_model("model.skops"), pandas.read_csv("data.csv")).goal("good").conditions
assert not {"torch", "dask", "skops.io"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
