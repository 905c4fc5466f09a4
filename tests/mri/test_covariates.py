import numpy as np
import pytest
from scipy import stats

from elsewise.core.storage import as_json
from elsewise.mri.covariates import compare_classes

CLASSES = ["CN", "AD", "rare"]


def compared(columns, predicted, subjects=None):
    rows = np.random.default_rng(0).permutation(len(predicted))
    cells = {name: list(map(str, column)) for name, column in columns.items()}
    return compare_classes(cells, subjects, rows, np.array(predicted)[rows], CLASSES)


def test_figures_match_the_textbook_and_only_real_differences_are_remarked():
    random = np.random.default_rng(0)
    young, old = random.normal(68, 6, 60), random.normal(76, 7, 60)
    sites = [2] * 45 + [31] * 15 + [2] * 20 + [31] * 40
    result = compared(
        {"age": [*young, *old], "ptgender": "MF" * 60, "site": sites, "stage": sites}, [0] * 60 + [1] * 60
    )
    age, sex, site = result["columns"]
    assert age["classes"][1] == pytest.approx(
        {"name": "AD", "subjects": 60, "mean": old.mean(), "deviation": old.std(ddof=1)}
    )
    assert age["difference"] == pytest.approx(
        (old.mean() - young.mean()) / np.sqrt(np.var([old, young], 1, ddof=1).mean())
    )
    assert age["p_value"] == pytest.approx(stats.kruskal(young, old).pvalue)
    assert site["categories"] == ["2", "31"] and site["classes"][0]["shares"] == [0.75, 0.25]
    assert (sex["difference"], sex["p_value"]) == (0, 1)
    assert [remark.split()[:2] for remark in result["remarks"]] == [["Age", "differs"], ["Site", "differs"]]


def test_the_permutation_test_agrees_with_fishers():
    result = compared({"sex": "M" * 13 + "F" * 7 + "M" * 7 + "F" * 13}, [0] * 20 + [1] * 20)
    assert result["columns"][0]["p_value"] == pytest.approx(stats.fisher_exact([[13, 7], [7, 13]]).pvalue, abs=0.03)
    assert "may differ" in result["remarks"][0]


def test_cells_as_people_write_them_give_the_same_result():
    predicted = [0] * 8 + [1] * 8
    clean = {
        "age": [70.5, 71, 89, 60, 65, "", "", ""] * 2,
        "sex": ["male"] * 3 + ["female"] * 3 + [""] * 2,
        "site": [2] * 16,
    }
    clean["sex"] *= 2
    typed = {
        "age (years)": ["70,5", "071Y", "89+", " 60 ", "6.5E+01", "n/a", "-4", "NA"] * 2,
        "gender": ["M", "Male", "m", "F", "FEMALE", "f", "unknown", "NaN"] * 2,
        "site_id": ["2", "002", "2.0", "02"] * 4,
    }
    for ours, theirs in zip(compared(clean, predicted)["columns"], compared(typed, predicted)["columns"], strict=True):
        assert ours | {"column": ""} == theirs | {"column": ""}


def test_ranges_are_categories_and_strays_are_remarked():
    predicted = [0] * 6 + [1] * 6
    assert compared({"age": ["22-25", "26-30"] * 6}, predicted)["columns"][0]["categories"] == ["22-25", "26-30"]
    assert "2 of the cells" in compared({"age": [*[70] * 5, "old", *[70] * 5, 999]}, predicted)["remarks"][0]
    assert compared({"path": "x" * 12, "image": "x" * 12}, predicted) is None


def test_repeated_scans_add_no_evidence():
    ages, predicted = list(range(60, 72)), [0, 1] * 6
    subjects = [f"sub-{k}" for k in range(12)] + [f"{k}" for k in range(12)] * 9
    assert compared({"age": ages * 10}, predicted * 10, subjects) == compared({"age": ages}, predicted)


def test_no_single_subject_shows():
    columns = {"age": [*range(60, 72), 93.25], "site": ["Leeds"] * 11 + ["Tiree", "Unst"]}
    text = as_json(compared(columns, [0, 1] * 6 + [2]))
    assert "Leeds" in text and not any(secret in text for secret in ("93.25", "Tiree", "Unst"))


def test_many_small_sites_are_seldom_flagged_by_chance():
    random = np.random.default_rng(0)
    flags = [compared({"site": random.integers(15, size=120)}, [0, 1] * 60)["columns"][0]["differs"] for _ in range(40)]
    assert sum(flags) <= 5
