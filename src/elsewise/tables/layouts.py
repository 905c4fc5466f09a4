"""The steps that are known to map each input alone: which input each output follows, and in what shape."""

from typing import Any

import numpy as np

from elsewise.tables.kinds import kind
from elsewise.tables.lineage import SCALERS, imputed, indicated
from elsewise.tables.shortcuts import marks_nan
from elsewise.tables.structure import Shape

_MONOTONE = (np.log, np.log1p, np.log2, np.log10, np.sqrt, np.cbrt, np.exp, np.expm1, np.exp2, np.tanh, np.arcsinh)


def layout(step: Any, inputs: int, outputs: int) -> tuple[np.ndarray, Shape] | None:
    name, each = kind(step), np.arange(inputs)
    if name in SCALERS:
        return each, Shape.MONOTONE if getattr(step, "clip", False) else Shape.AFFINE
    if name in ("Binarizer", "PowerTransformer"):
        return each, Shape.MONOTONE
    if name == "QuantileTransformer":
        return each, Shape.ANY if step.ignore_implicit_zeros else Shape.MONOTONE
    if name == "KBinsDiscretizer":
        return (each, Shape.MONOTONE) if step.encode == "ordinal" else (each.repeat(step.n_bins_), Shape.ANY)
    if name == "OneHotEncoder":
        return each.repeat(step._n_features_outs), Shape.ANY
    if name in ("OrdinalEncoder", "TargetEncoder", "SplineTransformer"):
        return each.repeat(outputs // inputs), Shape.ANY
    if name in ("SimpleImputer", "MissingIndicator"):
        owners = step.features_ if name == "MissingIndicator" else np.concatenate([imputed(step), indicated(step)])
        return owners, Shape.AFFINE if marks_nan(step) else Shape.ANY
    if name == "FunctionTransformer" and isinstance(step.func, np.ufunc) and not step.kw_args:
        return each, Shape.MONOTONE if step.func in _MONOTONE else Shape.ANY
    return None


def only_checks(step: Any) -> bool:
    """Say whether a step returns its input as an array, as the one inside histogram boosting does."""
    if kind(step) != "FunctionTransformer":
        return False
    inner = getattr(step.func, "func", None)
    checks = getattr(inner, "__module__", "").startswith("sklearn.") and getattr(inner, "__name__", "") == "check_array"
    return step.func is None or checks
