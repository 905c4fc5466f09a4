"""A column's features are the Pipeline's own, bit for bit; and a step that mixes columns gives no structure."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.tree import DecisionTreeClassifier

from elsewise.tables.model import TableModel
from elsewise.tables.structure import Shape
from table_zoo import CATEGORIES, NUMBERS, features_of, labels, loans, scores_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning", "ignore::RuntimeWarning")
AFFINE, MONOTONE, ANY = Shape


class Own(TransformerMixin, BaseEstimator):
    """A step as users write them, which records nothing of its input."""

    def __init__(self, change):
        self.change = change

    def fit(self, frame, labels=None):
        return self

    def transform(self, frame):
        return self.change(frame)


def fitted(frame, *steps, head=None):
    return make_pipeline(*steps, head or DecisionTreeClassifier(max_depth=4)).fit(frame, labels(loans()))


def check(pipeline, frame, rows, inputs=lambda rows: rows):
    model = TableModel(pipeline, frame)
    assert model.structure is not None, model.why
    expected = inputs(rows.copy())
    for _, step in pipeline.steps[:-1]:
        expected = step.transform(expected) if hasattr(step, "transform") else expected
    expected = expected.toarray() if hasattr(expected, "toarray") else np.asarray(expected, float)
    np.testing.assert_array_equal(features_of(model.structure, rows), expected)
    return model


def check_shape(structure, name, shape):
    assert structure.shapes[name] is shape
    features = structure.encode(name, pd.Series(np.arange(0.0, 3000.0, 10.0)))
    steps = np.diff(features, axis=0)
    if shape is AFFINE:
        np.testing.assert_allclose(steps, steps[:1].repeat(len(steps), 0), atol=1e-3)
    if shape is MONOTONE:
        assert ((steps >= 0).all(0) | (steps <= 0).all(0)).all()


@pytest.mark.parametrize(
    "dtypes", [{}, dict.fromkeys(NUMBERS, "float32"), {"savings": "float32", "age": "int8"}], ids=len
)
@pytest.mark.parametrize(
    ("step", "shape", "gaps"),
    [
        (pre.StandardScaler(copy=False), AFFINE, True),
        (pre.RobustScaler(), AFFINE, True),
        (pre.MinMaxScaler((-1, 3)), AFFINE, True),
        (pre.MinMaxScaler(clip=True), MONOTONE, True),
        (pre.MaxAbsScaler(), AFFINE, True),
        (make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler(with_mean=False)), AFFINE, True),
        (SimpleImputer(missing_values=100), ANY, False),
        (pre.Binarizer(threshold=30), MONOTONE, False),
        (pre.KBinsDiscretizer(3, encode="ordinal", strategy="uniform"), MONOTONE, False),
        (make_pipeline(pre.KBinsDiscretizer(3, strategy="uniform"), pre.MaxAbsScaler()), ANY, False),
        (pre.QuantileTransformer(n_quantiles=20), MONOTONE, True),
        (pre.PowerTransformer(), MONOTONE, False),
        (pre.SplineTransformer(), ANY, False),
        (pre.FunctionTransformer(np.log1p), MONOTONE, True),
        (pre.FunctionTransformer(np.cos), ANY, True),
        (make_union(pre.StandardScaler(), pre.Binarizer(threshold=30)), MONOTONE, False),
    ],
    ids=lambda x: str(x)[:24],
)
def test_numeric_steps(step, shape, gaps, dtypes):
    frame, rows = (loans(seed=seed, gaps=gaps)[NUMBERS].astype(dtypes) for seed in (0, 1))
    rows["savings"] *= 2
    before = frame.copy()
    model = check(fitted(frame.copy(), step), frame, rows)
    check_shape(model.structure, "savings", shape)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize(
    "step",
    [
        pre.OneHotEncoder(handle_unknown="ignore"),
        pre.OneHotEncoder(drop="first", handle_unknown="ignore", sparse_output=False, dtype=np.float32),
        pre.OneHotEncoder(max_categories=3, drop="if_binary", handle_unknown="infrequent_if_exist"),
        pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2),
        pre.TargetEncoder(),
        make_pipeline(SimpleImputer(strategy="constant", fill_value="?"), pre.OneHotEncoder(handle_unknown="ignore")),
        make_pipeline(SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder(handle_unknown="ignore")),
    ],
    ids=lambda x: str(x)[:24],
)
def test_encoders(step, dtype):
    frame, rows = loans(gaps=True), loans(seed=1, gaps=True)
    rows.loc[::7, "housing"], rows.loc[::9, "late"] = "boat", 77
    frame, rows = (part.astype(dict.fromkeys(CATEGORIES, dtype)) for part in (frame, rows))
    model = check(fitted(frame, make_column_transformer((step, [*CATEGORIES, "late"]))), frame, rows)
    assert model.used == ("late", "housing", "sex")
    assert model.categorical == {"housing": ("free", "own", "rent"), "sex": ("female", "male"), "late": (0, 1, 2, 3, 4)}


def test_a_category_that_the_pipeline_refuses_raises():
    frame = loans()
    structure = TableModel(fitted(frame, make_column_transformer((pre.OneHotEncoder(), CATEGORIES))), frame).structure
    with pytest.raises(ValueError, match="unknown categories"):
        structure.encode("housing", pd.Series(["own", "boat"]))


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_selections_weights_and_nesting(output):
    frame = loans().assign(id=np.arange(400), rich=loans().income > 50, kids=pd.array(loans().late, "Int64"))
    inner = make_column_transformer((pre.MinMaxScaler(), [1]), remainder="passthrough")
    steps = ColumnTransformer(
        [
            ("places", make_pipeline("passthrough", inner), [0, 1]),
            ("mask", pre.StandardScaler(), list(frame.columns.isin(["savings", "rich", "kids"]))),
            ("span", "passthrough", slice("income", "savings")),
            ("selector", pre.OneHotEncoder(sparse_output=False), make_column_selector("housing|sex")),
            ("none", pre.StandardScaler(), []),
            ("out", "drop", ["id"]),
        ],
        remainder=pre.RobustScaler(),
        transformer_weights={"mask": -0.3},
    )
    pipeline = fitted(frame, Pipeline([("columns", steps), ("best", SelectKBest(k=11))])).set_output(transform=output)
    pipeline.fit(frame, labels(frame))
    model = check(pipeline, frame, frame[::-1])
    assert "id" not in model.used and set(model.structure.features) == set(model.used)
    assert model.goal("good").met(frame.drop(columns="id").iloc[:, ::-1]).tolist() == list(
        pipeline.predict(frame) == "good"
    )


def test_a_model_fitted_on_an_array():
    frame = loans()
    steps = make_column_transformer((pre.StandardScaler(), [0, 1, 2]), (pre.OneHotEncoder(), [5]))
    model = check(fitted(frame.to_numpy(), steps), frame, loans(seed=1), pd.DataFrame.to_numpy)
    assert model.used == ("age", "income", "savings", "housing") and list(model.categorical) == ["housing"]


@pytest.mark.parametrize(
    "step",
    [
        make_column_transformer(
            (pre.PolynomialFeatures(3), ["age"]), (pre.FunctionTransformer(lambda x: x % 7), ["income"])
        ),
        make_column_transformer((CountVectorizer(), "housing"), (Own(lambda x: (x > 30).to_frame()), "age")),
        Own(lambda x: x[NUMBERS].assign(old=x.age > 50, owns=x.housing == "own", root=np.sqrt(x.income))),
        make_pipeline(
            make_column_transformer((pre.StandardScaler(), NUMBERS)), pre.FunctionTransformer(lambda x: x**2)
        ),
    ],
    ids=range(4),
)
def test_unknown_steps_that_keep_columns_apart(step):
    model = check(fitted(loans(), step), loans(), loans(seed=1))
    assert model.structure.shapes["age"] is ANY


def test_an_own_first_step_needs_no_label_in_the_rows():
    pipeline = fitted(loans(), Own(lambda x: x[NUMBERS].clip(upper=60)))
    model = check(pipeline, loans().assign(label=1), loans(seed=1))
    assert model.used == tuple(NUMBERS) and "trials" in model.why


def test_coded_categories_are_found_behind_an_own_step_unless_it_changed_them():
    steps = make_column_transformer((pre.OneHotEncoder(), ["late", "age"]))
    model = TableModel(fitted(loans(), Own(lambda x: x.assign(age=x.age // 10)), steps), loans())
    assert model.categorical == {"late": (0, 1, 2, 3, 4)}


def test_categories_made_by_a_step_reach_a_booster():
    step = Own(lambda x: x.astype(dict.fromkeys(CATEGORIES, "category")))
    pipeline = fitted(loans(), step, head=LGBMClassifier(n_estimators=9, min_data_per_group=5, n_jobs=1, verbose=-1))
    rows = loans(seed=1).query("housing != 'free'")
    scores = scores_of(TableModel(pipeline, loans()).structure, rows)
    np.testing.assert_allclose(scores[:, 0], pipeline.predict(rows, raw_score=True))


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (pre.PolynomialFeatures(), "PolynomialFeatures combines"),
        (pre.Normalizer(), "Normalizer combines"),
        (KNNImputer(), "KNNImputer combines"),
        (PCA(3), "PCA combines"),
        (Own(lambda x: x.assign(ratio=x.savings / x.income)), "Own combines 'income' and 'savings'"),
        (Own(lambda x: x.assign(rare=(x.age >= 69) & (x.savings >= 1000))), "Own combines"),
        (Own(lambda x: x.assign(never=(x.age > 99) & (x.late > 0))), "Own may combine"),
        (Own(lambda x: x.assign(savings=x.savings.fillna(x.income))), "Own combines"),
        (Own(lambda x: x.fillna(x.median())), "other rows"),
        (make_column_transformer((Own(lambda x: x - x.mean()), ["age"])), "other rows"),
    ],
    ids=range(10),
)
def test_steps_that_mix_give_no_structure(step, words):
    frame = loans()[NUMBERS]
    model = TableModel(fitted(frame, step), frame)
    assert model.structure is None and words in model.why
    assert model.goal("good").conditions is None and model.goal("good").met(frame).any()


def test_a_projection_is_folded_into_a_linear_head():
    frame, rows = loans(), loans(seed=1)
    numbers = make_pipeline(pre.FunctionTransformer(np.log1p), PCA(3, whiten=True))
    steps = make_column_transformer((numbers, NUMBERS), (pre.OneHotEncoder(), CATEGORIES))
    pipeline = fitted(frame, steps, pre.StandardScaler(), PCA(4), head=RidgeClassifier())
    structure = TableModel(pipeline, frame).structure
    np.testing.assert_allclose(
        scores_of(structure, rows)[:, 0], pipeline.decision_function(rows), 0, structure.tolerance
    )


def test_a_logarithm_is_not_monotone_where_it_is_undefined():
    frame = loans()[NUMBERS]
    frame.loc[3, "savings"] = -999
    shapes = TableModel(fitted(frame, pre.FunctionTransformer(np.log1p)), frame).structure.shapes
    assert shapes["savings"] is ANY and shapes["age"] is MONOTONE


def test_many_values_are_encoded_in_pieces():
    frame = loans()[NUMBERS]
    pipeline = fitted(frame, pre.KBinsDiscretizer(40, strategy="uniform"))
    features = TableModel(pipeline, frame).structure.encode("age", pd.Series(np.linspace(19, 69, 50_000)))
    assert features.shape == (50_000, 40) and np.ptp(features.sum(0)) <= 1


def test_a_sampler_is_skipped_as_imbalanced_learn_skips_it():
    class Sampler:
        def fit_resample(self, frame, labels):
            return frame, labels

    class Resampling(Pipeline):
        __module__ = "imblearn.pipeline"

        def predict_proba(self, frame):
            return Pipeline([self.steps[0], self.steps[2]]).predict_proba(frame)

    frame = loans()[NUMBERS]
    first, last = fitted(frame, pre.StandardScaler()).steps
    pipeline = type("Pipeline", (Resampling,), {"__module__": "imblearn.pipeline"})([first, ("more", Sampler()), last])
    check(pipeline, frame, frame)
