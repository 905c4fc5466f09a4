"""Opening the table model that a command line names, without running code from a file unless told to."""

import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from elsewise.core.errors import InputError, explained, listing
from elsewise.core.libraries import required
from elsewise.files.factories import built_by, look_up, names_code
from elsewise.tables.boosters import BareBooster

_PICKLES = (".pkl", ".pickle", ".joblib", ".sav")
_FORMS = (
    "Give a .skops file, XGBoost's .json or .ubj, LightGBM's .txt, a .pkl or .joblib with --trust-pickle, "
    "or file.py:factory."
)
_SAME_CODE = "Use the library versions that saved it, and make any classes of your own importable."
# What fitted models hold besides estimators. None of it reads files or runs code that a file could choose.
_TRUSTED = re.compile(
    r"""collections\.OrderedDict | functools\.partial | numpy\.dtype
    | scipy\.interpolate\._bsplines\.BSpline | scipy\._lib\.array_api_compat\.numpy\._aliases\.asarray
    | scipy\.stats\.(_distn_infrastructure\.rv_\w+_frozen | _(continuous|discrete)_distns\.\w+_gen)
    | xgboost\.(core\.Booster | sklearn\.XGB(RF)?(Classifier|Regressor))
    | lightgbm\.(basic\.Booster | sklearn\.LGBM(Classifier|Regressor))
    | sklearn\.(
        tree\._tree\.Tree | ensemble\._hist_gradient_boosting\.predictor\.TreePredictor
        | calibration\._CalibratedClassifier | compose\._column_transformer\.(make_column_selector|_RemainderColsList)
        | _loss\.(_?loss|link)\.[A-Z]\w+ | gaussian_process\.kernels\.[A-Z]\w+
        | feature_selection\._\w+\.(chi2|(f|r|mutual_info)_(classif|regression))
        | metrics\.(_scorer\._\w*Scorer | _dist_metrics\.\w+Distance\d* | _\w+\.\w+_(score|loss|error))
        | model_selection\._split\.\w*(Fold|Split) | neighbors\.(_kd_tree\.KDTree|_ball_tree\.BallTree)
        | neural_network\._stochastic_optimizers\.\w+Optimizer
        | utils\.(_bunch\.Bunch | _metadata_requests\.\w*MetadataRequest | validation\.check_array)
    )""",
    re.VERBOSE,
)


def load_table_model(source: str, trust_pickle: bool = False) -> Any:
    """Return the model in a file, or the one that `file.py:factory` or `package.module:factory` means."""
    path = Path(source).expanduser()
    if not path.is_file():
        if names_code(source):
            return _from_code(source)
        raise InputError(f"There is no model file {source}. {_FORMS}")
    suffix = path.suffix.lower()
    if suffix == ".skops":
        return _from_skops(path, trust_pickle)
    if suffix in (".json", ".ubj"):
        return _from_xgboost(path)
    if suffix == ".txt":
        return _from_lightgbm(path)
    if any(ending.lower() in _PICKLES for ending in path.suffixes[-2:]):  # Also model.pkl.gz.
        return _from_pickle(path, trust_pickle)
    raise InputError(f"We cannot tell what kind of model {path} holds. {_FORMS}")


@contextmanager
def light_skops() -> Iterator[Any]:
    """Yield skops.io, without the seconds that importing it can take.

    To list the estimators that it trusts, it imports all of scikit-learn, and with that torch and Dask where they are
    installed. We judge estimators one by one instead, and forget this import so that nobody else gets the empty list.
    """
    if "skops.io" in sys.modules:
        yield sys.modules["skops.io"]
        return
    import scipy.special
    import sklearn.utils

    # It also looks for each of SciPy's functions in every module. We judge those one by one too.
    vars(scipy.special)["__dir__"] = list
    lister, sklearn.utils.all_estimators = sklearn.utils.all_estimators, list
    try:
        module = importlib.import_module("skops.io")
    finally:
        sklearn.utils.all_estimators = lister
        del vars(scipy.special)["__dir__"]
    try:
        yield module
    finally:
        for name in [name for name in sys.modules if name.startswith("skops.io")]:
            del sys.modules[name]
        del vars(sys.modules["skops"])["io"]


def _from_skops(path: Path, trust_pickle: bool) -> Any:
    with light_skops() as skops:
        with explained(f"{path} is not a whole skops file", "Save the model again with skops.io.dump."):
            types = skops.get_untrusted_types(file=path)
        if not trust_pickle and (others := [name for name in types if not _is_trusted(name)]):
            raise InputError(
                f"{path} holds types that could run code when opened: {listing(others)}. "
                "Pass --trust-pickle if you trust the file."
            )
        for library in {name.partition(".")[0] for name in types} & {"xgboost", "lightgbm"}:
            required(library, library)
        with explained(f"The model in {path} cannot be rebuilt", _SAME_CODE):
            return skops.load(path, trusted=types)


def _is_trusted(name: str) -> bool:
    if _TRUSTED.fullmatch(name):
        return True
    from sklearn.base import BaseEstimator

    module, _, last = name.rpartition(".")
    if re.fullmatch(r"scipy\.special\._(special_)?ufuncs", module):
        import numpy as np

        return isinstance(getattr(sys.modules.get(module), last, None), np.ufunc)
    if not re.fullmatch(r"sklearn(\.(?!externals|tests|conftest|__)\w+)+", module):
        return False
    try:
        found = getattr(importlib.import_module(module), last)
    except (ImportError, AttributeError):
        return False
    return isinstance(found, type) and issubclass(found, BaseEstimator)


def _from_xgboost(path: Path) -> Any:
    xgboost = required("xgboost", "xgboost")
    with explained(f"{path} is not an XGBoost model", "Save it with save_model, under a name that ends in .ubj."):
        booster = xgboost.Booster(model_file=path)
    # An estimator predicts with the rounds up to its best one, and its file says that it was one.
    if booster.attr("scikit_learn") and (best := booster.attr("best_iteration")):
        return BareBooster(booster, int(best))  # A slice of the Booster would lose its categories.
    return booster


def _from_lightgbm(path: Path) -> Any:
    lightgbm = required("lightgbm", "lightgbm")
    with explained(f"{path} is not a LightGBM model", "Save it with Booster.save_model."):
        text = path.read_text("utf-8-sig")
        if "\nend of trees" not in text:
            raise ValueError("it lacks the line 'end of trees'")
        # With the trees' sizes LightGBM reads them in threads, where a fault in the file ends the whole process.
        return lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))


def _from_pickle(path: Path, trust_pickle: bool) -> Any:
    if not trust_pickle:
        raise InputError(
            f"Opening {path} could run any code. Pass --trust-pickle if you trust the file, or save the model "
            "with skops.io.dump."
        )
    import joblib

    with explained(f"{path} cannot be opened", _SAME_CODE):
        return joblib.load(path)


def _from_code(spec: str) -> Any:
    module, found = look_up(spec, "model")
    model = built_by(found, spec, "model") if _is_factory(found) else found
    if spec.rpartition(":")[0].endswith(".py"):
        # Workers cannot import a file by the name that we gave it. Its code travels by value once that name is gone.
        del sys.modules[module.__name__]
    return model


def _is_factory(found: Any) -> bool:
    """A function that needs no argument builds the model, and any other is the model."""
    if not inspect.isroutine(found):
        return inspect.isclass(found)
    try:
        inspect.signature(found).bind()
    except TypeError:
        return False
    return True
