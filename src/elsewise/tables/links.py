"""From a head's scores to the model's answer, and back from a goal to conditions on the scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from elsewise.tables.kinds import Opaque, kind, named
from elsewise.tables.lineage import SCALERS
from elsewise.tables.margins import both_sides
from elsewise.tables.parts import THRESHOLDERS, cutoff, members
from elsewise.tables.structure import Conditions

Curve = Callable[[np.ndarray], np.ndarray]
# Beyond any score, yet finite in float32.
_FAR = 1e30


@dataclass(frozen=True)
class Cut:
    """The scores for which a monotone `curve` is above `level`, or also at it."""

    curve: Curve
    level: float
    strict: bool

    def flipped(self) -> "Cut":
        return Cut(chained(self.curve, np.negative), -self.level, not self.strict)

    def holds(self, scores: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = np.asarray(self.curve(scores), float)
        return values > self.level if self.strict else values >= self.level

    def condition(self) -> tuple[float, float, bool]:
        """Return the sign and floor at which it begins to hold, found on the curve itself to the last bit."""
        below, above = self.holds(np.array([-_FAR, _FAR]))
        if below == above:
            return 1.0, -np.inf if above else np.inf, self.strict
        sign = 1.0 if above else -1.0
        # The bits of a positive float count up as it does, so this is a search over all floats in order.
        passing = int(np.float64(_FAR).view(np.int64))
        failing = -passing
        while passing - failing > 1:
            ranks = sorted({failing + (passing - failing) * step // 64 for step in range(65)})
            first = int(self.holds(sign * _floats(ranks)).argmax())
            failing, passing = ranks[first - 1], ranks[first]
        return sign, float(_floats([failing if self.strict else passing])[0]), self.strict


@dataclass(frozen=True)
class Link:
    """With one score, `output` is a monotone curve to the second class's probability, or to the prediction.

    With several, the largest decides, and the probabilities are the scores themselves or a softmax of them.
    """

    count: int = 1
    output: Curve | None = None  # None if there are no probabilities, or we do not know how they come about.
    second: Cut | None = None  # Where one score decides for the second class.
    sharpness: float | None = None  # The probabilities are softmax(sharpness × scores).

    def outputs(self, scores: np.ndarray) -> np.ndarray:
        assert self.output
        if self.count > 1:
            return self.output(scores)
        with np.errstate(all="ignore"):
            outputs = np.asarray(self.output(scores[:, 0]), float)
        return outputs[:, None] if self.second is None else both_sides(outputs, 1.0)

    def deciding(self, target: int) -> Conditions:
        if self.second is not None:
            return _of_cuts(self.second if target else self.second.flipped())
        rivals = np.delete(np.arange(self.count), target)
        return Conditions(np.eye(self.count)[target] - np.eye(self.count)[rivals], 0.0 * rivals, rivals < target)

    def likely(self, target: int, threshold: float) -> Conditions:
        if self.output is None:
            raise Opaque("The model's probabilities are not a simple function of its scores, as a threshold needs.")
        if self.count == 1:
            return _of_cuts(Cut(self.output if target else chained(self.output, complement), threshold, False))
        if self.sharpness is None:
            return Conditions(np.eye(self.count)[[target]], np.array([threshold]), np.array([False]))
        if threshold == 1:
            raise Opaque("A softmax reaches a probability of 1 only by rounding.")
        weights = self.sharpness * self.deciding(target).weights
        floors = np.full(len(weights), np.log(threshold / (1 - threshold)))
        return Conditions(weights, floors, np.zeros(len(weights), bool), joint=len(weights) > 1)

    def between(self, low: float, high: float) -> Conditions:
        assert self.output
        cuts = Cut(self.output, low, False), Cut(self.output, high, True).flipped()
        return _of_cuts(*(cut for cut in cuts if np.isfinite(cut.level)))

    def wrapped(self, wrapper: Any) -> "Link":
        """Return the link of `wrapper`, where this is that of the model in it."""
        if kind(wrapper) == "TransformedTargetRegressor":
            return replace(self, output=chained(self._response(True, wrapper), _undoing(wrapper.transformer_)))
        if kind(wrapper) in THRESHOLDERS:
            by_probability, positive, level = cutoff(wrapper)
            response = self._response(by_probability, wrapper)
            if positive:
                return replace(self, second=Cut(response, level, False))
            return replace(
                self,
                second=Cut(chained(response, complement if by_probability else np.negative), level, False).flipped(),
            )
        by_probability = not hasattr(members(wrapper)[0], "decision_function")
        calibrator = wrapper.calibrated_classifiers_[0].calibrators[0]
        if self.count > 1:
            if wrapper.method != "temperature":
                raise Opaque(f"{named(wrapper)} bends each of several classes in its own way, which can reorder them.")
            return Link(self.count) if by_probability else softmax_link(self.count, float(calibrator.beta_))
        tempered = partial(_tempered, calibrator, by_probability)
        calibrated = tempered if wrapper.method == "temperature" else calibrator.predict
        return probability_link(chained(self._response(by_probability, wrapper), calibrated))

    def _response(self, is_output: bool, wrapper: Any) -> Curve:
        if not is_output:
            return same
        if self.output is None:
            raise Opaque(f"{named(wrapper)} reads probabilities that are not a simple function of the scores.")
        return self.output


def sign_link(output: Curve | None, strict: bool = True) -> Link:
    """Return the link of a classifier that decides by the sign of its one score."""
    return Link(1, output, Cut(same, 0.0, strict))


def probability_link(output: Curve) -> Link:
    """Return the link of a classifier that decides for the likelier of two classes, or else the first."""
    return Link(1, output, Cut(output, 0.5, True))


def softmax_link(count: int, sharpness: float = 1.0) -> Link:
    return Link(count, chained(partial(np.multiply, sharpness), partial(softmax, axis=1)), sharpness=sharpness)


def sigmoid(sharpness: float = 1.0) -> Curve:
    return chained(partial(np.multiply, sharpness), expit)


def same(scores: np.ndarray) -> np.ndarray:
    return scores


def complement(probabilities: np.ndarray) -> np.ndarray:
    return 1 - probabilities


def chained(first: Curve, then: Curve) -> Curve:
    return partial(_both, first, then)


def _both(first: Curve, then: Curve, scores: np.ndarray) -> np.ndarray:
    return then(first(scores))


def _tempered(calibrator: Any, by_probability: bool, response: np.ndarray) -> np.ndarray:
    # One number outside [0, 1] would make it take the whole batch for logits.
    return calibrator.predict(both_sides(response.clip(0, 1), 1.0) if by_probability else response)[:, 1]


def _undoing(transformer: Any) -> Curve:
    """Return the curve from a transformed target back to the prediction."""
    if kind(transformer) in SCALERS:
        return partial(_unscaled, transformer)
    undo = transformer.inverse_func if kind(transformer) == "FunctionTransformer" else transformer
    if undo is not None and undo not in (np.exp, np.expm1, np.exp2, np.sinh):
        raise Opaque(f"The target is transformed by {named(transformer)}, which we do not know to be monotone.")
    return undo or same


def _unscaled(scaler: Any, scores: np.ndarray) -> np.ndarray:
    return scaler.inverse_transform(scores[:, None])[:, 0]


def _floats(ranks: list[int]) -> np.ndarray:
    return np.sign(ranks) * np.abs(np.array(ranks, np.int64)).view(np.float64)


def _of_cuts(*cuts: Cut) -> Conditions:
    signs, floors, strict = map(np.array, zip(*(cut.condition() for cut in cuts)))
    return Conditions(signs[:, None], floors, strict)
