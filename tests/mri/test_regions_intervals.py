import numpy as np
import pytest
from scipy import stats

from elsewise.mri.regions_intervals import estimate

REGIONS = 60


def study(random, fitted, explained, own=0.3, same=False, refits=20):
    """A stand-in whose map is the difference of class means, less a share of the subject's own deviation.

    The true change is zero in every region. With `same`, the explained subjects are among those of the fit.
    """
    ill, healthy, new = random.normal(size=(3, max(fitted, explained), REGIONS))
    ill, healthy, scans = ill[:fitted], healthy[:fitted], (ill if same else new)[:explained]

    def maps(ill, healthy):
        return healthy.mean(0) - ill.mean(0) - own * (scans - ill.mean(0))

    draws = random.integers(fitted, size=(refits, 2, fitted))
    return maps(ill, healthy), np.stack([maps(ill[a], healthy[b]) for a, b in draws], 1)


def rates(trials=300, **design):
    """Return how often an interval covers, a study flags any region, and a plain t interval covers."""
    random, results = np.random.default_rng(0), []
    for _ in range(trials):
        values, refitted = study(random, **design)
        group = estimate(values, refitted, list(map(str, range(len(values)))), not design.get("same"))
        plain = stats.ttest_1samp(values, 0).pvalue > 0.05
        size = abs(group.mean)
        results.append([(size <= group.margin()).mean(), (size > group.margin(REGIONS)).any(), plain.mean()])
    return np.mean(results, 0)


@pytest.mark.parametrize(
    "design",
    [
        {"fitted": 40, "explained": 40, "trials": 1000},
        {"fitted": 40, "explained": 40, "same": True},
        {"fitted": 200, "explained": 5, "own": 1.0},
    ],
)
def test_intervals_cover_and_flags_are_rare_where_nothing_changes(design):
    covered, any_flag, plain = rates(**design)
    assert 0.93 < covered < 0.98 and any_flag < 0.08
    assert plain < 0.5 or design["fitted"] > design["explained"]


def test_refits_that_agree_leave_students_interval():
    values = np.random.default_rng(0).normal(size=(9, 4))
    group = estimate(values, np.repeat(values[:, None], 9, 1), list("abcdefghi"), True)
    np.testing.assert_allclose(group.mean + group.margin(), stats.ttest_1samp(values, 0).confidence_interval().high)


def test_a_subject_counts_once_and_missing_values_not_at_all():
    values = np.array([[1, 1], [3, np.nan], [8, 4], [5, np.nan]])
    group = estimate(values, values[:, None] + np.arange(5)[:, None], list("aabc"), True)
    assert group.mean.tolist() == [5, 2.5] and group.subjects.tolist() == [3, 2]
    assert group.error[0] == pytest.approx(np.sqrt(2.5 + 9 / 3)) and np.isnan(group.margin()[1])
