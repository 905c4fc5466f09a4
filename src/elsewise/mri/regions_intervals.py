"""A group's mean, and an interval that holds the doubt about both the fit and the subjects."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit  # Student's quantile. scipy.stats takes most of a second to import.

LEVEL = 0.95
FEWEST_REFITS, FEWEST_SUBJECTS = 5, 3


@dataclass(frozen=True)
class Estimate:
    """Each field has one value for each quantity, which is NaN where it cannot be given."""

    mean: np.ndarray
    subjects: np.ndarray
    error: np.ndarray
    freedom: np.ndarray

    def margin(self, looks: int = 1) -> np.ndarray:
        """Return half the width of intervals of which `looks` hold at once, by Bonferroni's bound."""
        return self.error * stdtrit(self.freedom, 1 - (1 - LEVEL) / (2 * looks))


def estimate(values: np.ndarray, refitted: np.ndarray, subjects: list[str], held_out: bool) -> Estimate:
    """Return the mean over subjects of `values`, which has a row for each scan. NaN is a value that is missing.

    `refitted` is shaped (scans, refits, ...), and holds the same values under fits on resampled subjects.
    `held_out` says that none of these subjects was fitted on.
    """
    places = np.unique(subjects, return_inverse=True)[1]
    mean, between_subjects, count = _moments(_by_subject(values, places))
    _, between_fits, refits = _moments(_moments(_by_subject(refitted, places))[0])
    # Resampling the explained subjects would only estimate the second of these, with noise.
    of_fit, of_subjects = np.sqrt(between_fits), np.sqrt(between_subjects / count)
    # A subject who was also fitted on moves both errors, so they may add up in full. Otherwise they are independent.
    error = np.hypot(of_fit, of_subjects) if held_out else of_fit + of_subjects
    enough = (refits >= FEWEST_REFITS) & (count >= FEWEST_SUBJECTS)
    # The smaller of the two degrees of freedom. Satterthwaite's are too bold in the tails that a flag depends on.
    return Estimate(mean, count, np.where(enough, error, np.nan), np.minimum(refits, count) - 1)


def mean_of_known(values: np.ndarray) -> np.ndarray:
    """Return the mean along the first axis of what is not NaN, and NaN where all is."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, 0, dtype=float) / (~np.isnan(values)).sum(0)


def _by_subject(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.stack([mean_of_known(values[places == place]) for place in range(places.max() + 1)])


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, the unbiased variance and the count along the first axis."""
    mean, count = mean_of_known(values), (~np.isnan(values)).sum(0)
    return mean, np.nansum((values - mean) ** 2, 0) / np.where(count > 1, count - 1, np.nan), count
