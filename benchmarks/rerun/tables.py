"""The tables and figures of a rerun, from whichever jobs have finished."""

from statistics import mean

from PIL import Image

from rerun import published
from rerun.data import OTHER_FACTORS
from rerun.pictures import stacked
from rerun.scoring import DIRECTIONS, PAIR, direction_name

NAMED_PAIR = [direction_name(*direction) for direction in PAIR]
LEAST_NCC = 0.95
NONE = "n/a"
FIGURES = {
    "table-1": ("shapes", None),
    "figure-4": ("shapes", ("fast", "paper")),
    "figure-s1": ("shapes", ("fast", "paper")),
    "figure-5": ("digits", ("fast", "whole")),
}


def markdown(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def cell(values, style=".3f"):
    """Show the mean over the seeds, and their range."""
    if not values or None in values:
        return NONE
    low, high = (format(extreme(values), style) for extreme in (min, max))
    return format(mean(values), style) + (f" ({low} to {high})" if low != high else "")


def column(runs, key, style=".3f"):
    return cell([run.get(key) for run in runs], style)


def runs_of(jobs, table):
    """Return the finished runs of each row of a table."""
    rows = {job.row: [] for job in jobs if job.table == table}
    for job in jobs:
        if job.table == table and (figures := job.figures):
            rows[job.row].append(figures)
    return rows


def ncc_table(title, rows, theirs):
    def line(name, runs):
        every = [list(run["ncc"].values()) for run in runs if len(run["ncc"]) == len(DIRECTIONS)]
        correlations = [[run["ncc"][way] for run in runs] for way in NAMED_PAIR]
        correlations += [[summed(values) for values in every] for summed in (mean, min)]
        quoted = " / ".join(f"{value:.3f}" for value in theirs.get(name, ())) or NONE
        shares = [column(runs, key, ".1%") for key in ("validity", "fragile")]
        return [f"`{name}`", *map(cell, correlations), *shares, len(runs), quoted]

    header = ["", *NAMED_PAIR, "all 12 directions", "worst", "valid", "fragile", "runs", "the paper's (+) / (−)"]
    return markdown(title, header, [line(*row) for row in rows.items()])


def target_table(jobs):
    scores = {(job.row, job.seed): job.figures["ncc"] for job in jobs if job.table == "shapes" and job.figures}
    rows = []
    for seed in jobs[0].settings.seeds:
        for way in NAMED_PAIR:
            ours, paper, large, vagan = (
                scores.get((row, seed), {}).get(way) for row in ("fast", "paper", "paper-batch-128", "vagan")
            )
            ratio, met = None, "not run"
            if None not in (ours, paper, vagan):
                paper = paper if large is None else max(paper, large)
                ratio = (1 - ours) / (1 - max(paper, vagan))
                met = "yes" if ours >= LEAST_NCC and ratio <= 0.5 else "no"
            rows.append([seed, way, *(cell([value]) for value in (ours, paper, vagan, ratio)), met])
    title = f"The target: NCC of at least {LEAST_NCC}, and 1 − NCC at most half that of each baseline"
    return markdown(title, ["seed", "direction", "`fast`", "`paper`", "`vagan`", "ratio to the better", "met"], rows)


def frechet_table(rows):
    def by_digit(runs, key):
        found = [{row["class"]: row[key] for row in run["by_target"]} for run in runs]
        means = [[run.get(digit) for run in found] for digit in range(10)]
        return [cell([None if None in v or not v else mean(v)], ".1f") for v in means] + [column(runs, key, ".1f")]

    lines = []
    for name, runs in rows.items():
        shares = [column(runs, key, ".1%") for key in ("validity", "fragile", "second_network_agrees")]
        lines.append([f"`{name}`", *by_digit(runs, "frechet"), *shares, published.TABLE_S2.get(name, NONE)])
    first = next((runs[:1] for runs in rows.values() if runs), [])
    lines.append(["unedited inputs", *by_digit(first, "frechet_unedited"), *[NONE] * 4])
    on_real = column(first, "second_network_on_real", ".1%")
    lines.append(["real digits", *by_digit(first, "frechet_floor"), NONE, NONE, on_real, NONE])
    header = ["", *range(10), "mean", "valid", "fragile", "second network agrees", 'the paper\'s "FID"']
    features = "".join(f"\nThe distance is taken in {run['frechet_features']}.\n" for run in first)
    return markdown("Table S2: Fréchet distance on MNIST", header, lines) + features


def factor_table(rows):
    drawing = {name: runs for name, runs in rows.items() if runs and "validity" in runs[0]}
    lines = [
        [f"`{name}`", *(column(runs, key, ".1%") for key in [*OTHER_FACTORS, "off_object"])]
        for name, runs in drawing.items()
    ]
    for runs in list(drawing.values())[:1]:
        lines.append(["true counterfactuals", *(column(runs[:1], f"real_{key}", ".1%") for key in OTHER_FACTORS), NONE])
    header = ["", *(name.replace("_", " ") for name in OTHER_FACTORS), "change off the object"]
    return markdown("Do the other factors stay put? How often a network still reads each", header, lines)


def lean_table(shapes, digits):
    rows = {f"shapes, `{name}`": runs for name, runs in shapes.items()}
    rows |= {f"digits, `{name}`": digits[name] for name in ("fast", "whole")}
    styles = {"mean": "+.2g", "mean_error": ".1g", "unclipped_mean": "+.2g", "mode": "+.3f", "rising_share": ".1%"}
    lines = [[name, *(column(runs, *style) for style in styles.items())] for name, runs in rows.items()]
    header = ["", "mean", "its standard error", "mean before clipping", "mode", "share of the change that is upward"]
    return markdown("Do maps lean positive?", header, lines)


def fit_table(jobs):
    styles = {"steps": ",", "seconds": ".0f", "cpu_seconds": ".0f", "accuracy": ".2%"}
    fits = [job for job in jobs if job.recipe and job.figures]
    lines = [[f"`{job.folder.name}`", *(format(job.figures[k], style) for k, style in styles.items())] for job in fits]
    return markdown("The fits", ["", "steps", "seconds", "CPU seconds", "classifier's accuracy"], lines)


def write_results(jobs):
    """Write `results.md` and its figures, and return its path."""
    settings = jobs[0].settings
    shapes, ablations, digits = (runs_of(jobs, table) for table in ("shapes", "ablation", "digits"))
    done = [job for job in jobs if job.figures]
    parts = [
        f"# The paper, rerun on {settings.scenes} scenes\n\n{len(done)} of {len(jobs)} jobs have finished. "
        "A cell gives the mean over the seeds, and their range.\n",
        ncc_table("Table 1: NCC on 3D Shapes", shapes, published.TABLE_1),
        target_table(jobs),
        ncc_table("Table 2: ablations on 3D Shapes", ablations, published.TABLE_2),
        frechet_table(digits),
        factor_table(shapes),
        lean_table(shapes, digits),
        fit_table(jobs),
    ]
    settings.folder.mkdir(parents=True, exist_ok=True)
    for figure, (table, rows) in FIGURES.items():
        pages = {}
        for job in done:
            if job.table == table and (rows is None or job.row in rows) and job.row not in pages:
                pages[job.row] = Image.open(job.folder / f"{figure}.png")
        if pages:
            stacked({row.replace("whole", "paper"): page for row, page in pages.items()}).save(
                settings.folder / f"{figure}.png"
            )
            parts.append(f"![{figure}]({figure}.png)\n")
    path = settings.folder / "results.md"
    path.write_text("\n".join(parts), "utf-8")
    return path
