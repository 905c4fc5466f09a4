"""How far scores are from a decision: at least 0 where the target class has it."""

import numpy as np

# A tie that the model decides against the target lies just below 0.
_HAIR = 1e-12


def lead(scores: np.ndarray, target: int) -> np.ndarray:
    """Return the target's score less its best rival's. The first of equal classes wins."""
    earlier, later = (side.max(1, initial=-np.inf) for side in (scores[:, :target], scores[:, target + 1 :]))
    own = scores[:, target]
    with np.errstate(invalid="ignore"):
        return signed(own - np.maximum(earlier, later), (own > earlier) & (own >= later))


def odds_from_logits(logits: np.ndarray, target: int, threshold: float) -> np.ndarray:
    """Return the target's log-odds less those of `threshold`."""
    rivals = np.logaddexp.reduce(np.delete(logits, target, 1), 1)
    return logits[:, target] - rivals - np.log(threshold / max(1 - threshold, 2**-53))


def odds_from_probabilities(probabilities: np.ndarray, target: int, threshold: float, least: float) -> np.ndarray:
    """Return the same from probabilities, with `least` in place of 0."""
    odds = odds_from_logits(logarithms(probabilities, least), target, min(threshold, 1 - least))
    return signed(odds, probabilities[:, target] >= threshold)


def logarithms(probabilities: np.ndarray, least: float) -> np.ndarray:
    return np.log(np.maximum(probabilities, least))


def signed(margins: np.ndarray, met: np.ndarray) -> np.ndarray:
    """Return `margins` on the side of 0 that `met` says, whatever rounding did to them."""
    return np.where(met, np.maximum(margins, 0), np.minimum(margins, -_HAIR))


def both_sides(scores: np.ndarray, total: float = 0.0) -> np.ndarray:
    """Return one column for each class from one score for two: a logit, or a probability if `total` is 1."""
    scores = np.asarray(scores, float).reshape(len(scores), -1)
    return scores if scores.shape[1] > 1 else np.hstack([total - total * scores, scores])
