"""Where age, sex or site differ between the classes. A whole map takes in such differences with the disease."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from elsewise.files.columns import subject_key
from elsewise.mri import covariates_cells as cells

# No figure is given for fewer subjects, because it is stored with the explainer and could give one of them away.
FEWEST_SUBJECTS = 5
SIGNIFICANT, NOTABLE, LARGE = 0.05, 0.2, 0.5
SHUFFLES, MOST_CLASSES = 999, 20
RARE = "(rarer ones)"

ByClass = dict[str, list[Any]]


def compare_classes(
    columns: Mapping[str, Sequence[str]],
    subjects: Sequence[str] | None,
    rows: np.ndarray,
    predicted: np.ndarray,
    names: Sequence[str],
) -> dict[str, Any] | None:
    """Return plain data on each such column of a manifest, or None if it has none.

    `predicted` holds the class of each of the manifest's `rows`. A subject counts once, in their commonest class.
    """
    kinds = {heading: kind for heading in columns if (kind := cells.kind_of(heading))}
    if not kinds:
        return None
    people = _people(subjects, rows, predicted)
    compared, remarks = [], []
    for heading, kind in kinds.items():
        values, unread = _read(columns[heading], kind)
        if unread:
            remarks.append(f"{unread:,} of the cells under {heading!r} could not be read as ages, and are left out.")
        groups = {names[k]: [v for own in people[k] if (v := _one_value(values, own)) is not None] for k in people}
        missing = sum(map(len, people.values())) - sum(map(len, groups.values()))
        groups = {name: group for name, group in groups.items() if len(group) >= FEWEST_SUBJECTS}
        if len(groups) < 2:
            remarks.append(f"Fewer than two classes have {FEWEST_SUBJECTS} subjects with a known {heading!r}.")
            continue
        numeric = any(isinstance(value, float) for value in values)
        entry, contrast = _numbers(groups) if numeric else _categories(groups)
        differs = entry["p_value"] < SIGNIFICANT and entry["difference"] >= NOTABLE
        compared.append({"column": heading, "kind": kind, "missing": missing, "differs": differs, **entry})
        if differs:
            remarks.append(
                f"{kind.capitalize()} differs between the classes: {contrast}. A map between them may show {kind} as "
                f"well as what the classes stand for. To remove it, fit on subjects matched for {kind}."
            )
        elif entry["difference"] >= LARGE and len(entry.get("categories", ())) <= 2:
            remarks.append(f"{kind.capitalize()} may differ, though the subjects are too few to be sure: {contrast}.")
    return {"subjects": sum(map(len, people.values())), "columns": compared, "remarks": remarks}


def _people(subjects: Sequence[str] | None, rows: np.ndarray, predicted: np.ndarray) -> dict[int, list[list[int]]]:
    """Return, for each of the commonest classes, the rows in it of each of its subjects."""
    scans: dict[str | int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, k in sorted(zip(rows.tolist(), predicted.tolist())):
        scans[subject_key(subjects[row]) if subjects else row][k].append(row)
    people = defaultdict(list)
    for by_class in scans.values():
        k, own = max(by_class.items(), key=lambda item: len(item[1]))
        people[k].append(own)
    return {k: people[k] for k in sorted(sorted(people, key=lambda k: -len(people[k]))[:MOST_CLASSES])}


def _read(column: Sequence[str], kind: str) -> tuple[Sequence[float | str | None], int]:
    """Return the cells' values, and how many could not be read. Ages given as ranges are categories."""
    if kind == "age":
        ages, given = cells.ages(column), sum(not cells.is_missing(cell) for cell in column)
        if (unread := given - sum(age is not None for age in ages)) <= given / 2:
            return ages, unread
    return cells.categories(column, kind), 0


def _one_value(values: Sequence[Any], rows: list[int]) -> Any:
    if not (known := [values[row] for row in rows if values[row] is not None]):
        return None
    return sum(known) / len(known) if isinstance(known[0], float) else Counter(known).most_common(1)[0][0]


def _numbers(groups: ByClass) -> tuple[dict[str, Any], str]:
    """The difference is the largest between two means, in units of their deviations' root mean square."""
    from scipy import stats

    mean = {name: float(np.mean(group)) for name, group in groups.items()}
    variance = {name: float(np.var(group, ddof=1)) for name, group in groups.items()}
    everyone = np.concatenate(list(groups.values()))

    def gap(pair: tuple[str, str]) -> float:
        spread = np.sqrt((variance[pair[0]] + variance[pair[1]]) / 2)
        return float((mean[pair[0]] - mean[pair[1]]) / (spread if spread > 1e-9 else everyone.std() or 1))

    high, low = max(itertools.permutations(groups, 2), key=gap)
    return {
        "classes": [
            {"name": name, "subjects": len(group), "mean": mean[name], "deviation": variance[name] ** 0.5}
            for name, group in groups.items()
        ],
        "between": [high, low],
        "difference": gap((high, low)),
        "test": "Kruskal-Wallis",
        "p_value": float(stats.kruskal(*groups.values()).pvalue) if np.ptp(everyone) else 1.0,
    }, f"the mean is {mean[high]:.1f} in {high} and {mean[low]:.1f} in {low}"


def _categories(groups: ByClass) -> tuple[dict[str, Any], str]:
    """The difference is the largest between two shares of one category, as Cohen's h."""
    names, sizes = list(groups), [len(group) for group in groups.values()]
    totals = Counter(itertools.chain(*groups.values()))
    everyone = [value if totals[value] >= FEWEST_SUBJECTS else RARE for value in itertools.chain(*groups.values())]
    categories, codes = np.unique(everyone, return_inverse=True)
    first_cell, shape = np.repeat(np.arange(len(names)), sizes) * len(categories), (len(names), len(categories))

    def counted(codes: np.ndarray) -> np.ndarray:
        return np.bincount(first_cell + codes, minlength=shape[0] * shape[1]).reshape(shape)

    counts = counted(codes)
    expected = np.outer(sizes, counts.sum(0)) / len(codes)
    # Shuffling, because with many small sites the chi-squared distribution does not hold.
    shuffled = np.random.default_rng(0).permutation
    tables = [counts, *(counted(shuffled(codes)) for _ in range(SHUFFLES))]
    chi_squared = np.array([((table - expected) ** 2 / expected).sum() for table in tables])
    shares = counts / np.array(sizes)[:, None]
    gaps = np.ptp(2 * np.arcsin(np.sqrt(shares)), axis=0)
    widest = int(gaps.round(9).argmax())
    high, low = int(shares[:, widest].argmax()), int(shares[:, widest].argmin())
    return {
        "categories": categories.tolist(),
        "classes": [{"name": n, "subjects": size, "shares": s} for n, size, s in zip(names, sizes, shares.tolist())],
        "between": [names[high], names[low]],
        "difference": float(gaps[widest]),
        "test": "chi-squared, by permutation",
        "p_value": float((chi_squared >= chi_squared[0] - 1e-9).mean()),
    }, (
        f"{str(categories[widest])!r} makes up {shares[high, widest]:.0%} of {names[high]} "
        f"and {shares[low, widest]:.0%} of {names[low]}"
    )
