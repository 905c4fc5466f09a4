"""A model taken apart: its steps, the estimator at its head, and what is wrapped around that."""

from dataclasses import dataclass
from typing import Any

from elsewise.tables.kinds import descends, kind, named

THRESHOLDERS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")


@dataclass(frozen=True, eq=False)
class Parts:
    steps: tuple[Any, ...]
    head: Any
    wrappers: tuple[Any, ...]  # Those that change the head's output, the innermost first.

    @property
    def description(self) -> str:
        head = getattr(self.head, "description", None) or named(self.head)
        around = "".join(f", inside {named(wrapper)}" for wrapper in self.wrappers)
        return (f"a Pipeline ending in {head}" if self.steps else head) + around

    @property
    def feature_steps(self) -> tuple[Any, ...]:
        """The steps, and the one with which histogram boosting codes its categories."""
        inner = getattr(self.head, "_preprocessor", None) if kind(self.head).startswith("HistGradient") else None
        return self.steps if inner is None else (*self.steps, inner)

    def transformed(self, inputs: Any) -> Any:
        """Return what the head is given."""
        for step in self.steps:
            inputs = step.transform(inputs)
        return inputs


def parts_of(model: Any) -> Parts:
    steps: list[Any] = []
    wrappers: list[Any] = []
    while True:
        name = kind(model)
        if name == "Pipeline" and model.steps:
            steps += [step for _, earlier in model.steps[:-1] for step in flattened(earlier)]
            model = model.steps[-1][1]
        elif name == "FrozenEstimator":
            model = model.estimator
        elif name and descends(model, "sklearn", "BaseSearchCV") and hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif (inner := _wrapped(model)) is not None:
            wrappers.insert(0, model)
            model = inner
        else:
            return Parts(tuple(steps), model, tuple(wrappers))


def flattened(step: Any) -> list[Any]:
    """Return the steps that a step stands for when the model predicts: none for a sampler or a passthrough."""
    if kind(step) == "FrozenEstimator":
        return flattened(step.estimator)
    if kind(step) == "Pipeline":
        return [leaf for _, inner in step.steps for leaf in flattened(inner)]
    identity = kind(step) == "FunctionTransformer" and step.func is None and not step.validate
    return [] if step is None or isinstance(step, str) or identity or hasattr(step, "fit_resample") else [step]


def branches(step: Any) -> list[tuple[str, Any, Any]]:
    """Return the name, transformer and selected columns of each part of a ColumnTransformer that yields features."""
    return [
        (name, transformer, selection)
        for name, transformer, selection in step.transformers_
        if (span := step.output_indices_[name]).stop > span.start
    ]


def members(head: Any) -> list[Any]:
    """Return the whole models that an ensemble shows the same columns to."""
    if kind(head) == "CalibratedClassifierCV":
        return [fold.estimator for fold in getattr(head, "calibrated_classifiers_", ())]
    if kind(head).startswith(("Voting", "Stacking", "OneVsRest")):
        return list(getattr(head, "estimators_", ()))
    return []


def _wrapped(model: Any) -> Any:
    name = kind(model)
    if name in THRESHOLDERS:
        return getattr(model, "estimator_", model.estimator)
    if name == "CalibratedClassifierCV" and len(members(model)) == 1:
        return members(model)[0]
    return getattr(model, "regressor_", None) if name == "TransformedTargetRegressor" else None


def cutoff(thresholder: Any) -> tuple[bool, int, float]:
    """Return whether a threshold classifier cuts a probability, the class whose score it cuts, and where."""
    by_probability = thresholder.response_method == "predict_proba" or (
        thresholder.response_method == "auto" and hasattr(_wrapped(thresholder), "predict_proba")
    )
    if kind(thresholder) == "FixedThresholdClassifier":
        label, level = thresholder.pos_label, thresholder.threshold
    else:
        label, level = thresholder._curve_scorer._get_pos_label(), thresholder.best_threshold_
    positive = 1 if label is None else list(thresholder.classes_).index(label)
    return by_probability, positive, 0.5 * by_probability if level == "auto" else float(level)
