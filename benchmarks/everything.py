"""Time and peak memory of every feature, in Python and as a command, on a small input and on ten times as much.

Each figure is from a process of its own. In Python it is the first call alone, on inputs in memory, and nothing is
written. A command is timed from its start to its exit: it imports, reads files, and writes its results and report.
"""

import argparse
import compileall
import shutil
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import elsewise
from commands import python, run

HERE, SIZES = Path(__file__).parent, (1, 10)
CACHE = Path("build/benchmarks/everything")  # Remove it after changing an input or a count.


@dataclass(frozen=True)
class Feature:
    """Its key in FEATURES is also the name of its function in everything_calls.py."""

    title: str
    inputs: str  # The function in everything_inputs.py that makes its folder.
    count: int
    command: str  # {at} is that folder.

    def arguments(self, count, out):
        return [word.format(at=CACHE / self.inputs, count=count, out=out, here=HERE) for word in self.command.split()]


XRAYS = "{here}/everything_inputs.py:xray_network {at}/{count} --weights {at}/net.safetensors"
SCANS = "{here}/everything_inputs.py:scan_network {at}/{count}.csv --weights {at}/net.safetensors"
FITTED, OUT = "--using {at}/fitted.maps", "--out {out}"
EXPLAINED = f"{FITTED} --to 0 {OUT}"
ATLAS = "--atlas {at}/atlas.nii.gz --atlas-names {at}/atlas.tsv"


def asked(model, rows):
    options = "--data {at}/data.csv --actions {at}/actions.toml --to >50K"
    return f"{{at}}/{model}.skops {{at}}/{rows}-{{count}}.csv {options} {OUT}"


FEATURES = {
    "fit": Feature("`maps fit`, 10 steps", "xrays", 100, f"maps fit {XRAYS} --steps 10 {OUT}"),
    "explain": Feature("`maps explain --no-decisive`", "xrays", 100, f"maps explain {XRAYS} {EXPLAINED} --no-decisive"),
    "decisive": Feature("`maps explain`", "xrays", 40, f"maps explain {XRAYS} {EXPLAINED}"),
    "evaluate": Feature("`maps evaluate`", "xrays", 40, f"maps evaluate {XRAYS} {FITTED} {OUT}"),
    "check": Feature("`check`", "xrays", 100, f"check {XRAYS} {{at}}/edited-{{count}} --to 0"),
    "attribute": Feature("`attribute`", "xrays", 40, f"attribute {XRAYS} {OUT}"),
    "swap": Feature("`swap`", "xrays", 20, f"swap {XRAYS} {{at}}/pool {OUT}"),
    "concepts": Feature("`concepts`", "xrays", 400, f"concepts {XRAYS} --concepts {{at}}/concepts {OUT}"),
    "regions": Feature("`maps explain --atlas`", "scans", 2, f"maps explain {SCANS} {EXPLAINED} {ATLAS}"),
    "prepare": Feature("`mri prepare`", "heads", 1, f"mri prepare {{at}}/{{count}} --extractor builtin {OUT}"),
    "exact": Feature("`recourse`, exact", "tables", 1000, f"recourse {asked('exact', 'exact')}"),
    "searched": Feature("`recourse`, searched", "tables", 5, f"recourse {asked('searched', 'searched')}"),
    "audit": Feature("`audit`", "tables", 1000, f"audit {asked('exact', 'audit')} --by sex,race"),
}
UNITS = {"xrays": "images", "scans": "scans", "heads": "head", "tables": "rows"}
HEADINGS = (
    "Feature", "Small input", "Python, s", "Command, s", "Command / Python", "Large / small: Python; command",
    "Python, MB", "Command, MB",
)  # fmt: skip


def make_inputs(kind, data):
    if not (CACHE / kind).exists():
        draft = CACHE / f"{kind}.partial"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        python(HERE / "everything_inputs.py", kind, data, draft)
        draft.rename(CACHE / kind)


def in_python(name, count, clock):
    with tempfile.TemporaryDirectory() as scratch:
        folder = CACHE / FEATURES[name].inputs
        seconds, _, memory = python(HERE / "everything_calls.py", name, folder, count, Path(scratch, "out"), clock)
    return float(seconds), memory


def as_command(name, count, clock):
    with tempfile.TemporaryDirectory() as scratch:
        return run(*FEATURES[name].arguments(count, Path(scratch, "out")), clock=clock)[1:]


def cells(name, clock):
    """Return a line of the table. A pair of figures is for the small input and the large, unless its heading says."""
    feature = FEATURES[name]
    (called, called_memory), (commanded, commanded_memory) = (
        zip(*(way(name, size * feature.count, clock) for size in SIZES)) for way in (in_python, as_command)
    )
    pairs = [
        (called, ".2f"),
        (commanded, ".1f"),
        ([command / call for command, call in zip(commanded, called)], ".1f"),
        ([large / small for small, large in (called, commanded)], ".1f"),
        (called_memory, ".0f"),
        (commanded_memory, ".0f"),
    ]
    figures = ("; ".join(format(figure, style) for figure in pair) for pair, style in pairs)
    return [feature.title, f"{feature.count:,} {UNITS[feature.inputs]}", *figures]


def start_up(clock):
    """Yield what a command costs before it has anything to do, and the least that its libraries would."""
    with tempfile.TemporaryDirectory() as scratch:
        one_row = [*FEATURES["exact"].arguments(1, Path(scratch, "out")), "--overwrite"]
        for title, arguments in {
            "`--help`": ["-m", "elsewise", "--help"],
            "`recourse` for one row": ["-m", "elsewise", *one_row],
            "Importing pandas, scikit-learn and numba": ["-c", "import pandas, sklearn.linear_model, numba"],
            "Importing torch": ["-c", "import torch"],
        }.items():
            seconds, memory = map(statistics.median, zip(*(python(*arguments, clock=clock)[1:] for _ in range(3))))
            yield [title, "median of 3", "", f"{seconds:.2f}", "", "", "", f"{memory:.0f}"]


def show(line):
    print(f"| {' | '.join(line)} |", flush=True)


def main():
    names = [*FEATURES, "start-up"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds pneumoniamnist/, colin27_aal/ and adult/")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--clock", choices=("wall", "cpu"), default="wall", help="cpu suits a busy machine")
    given = parser.parse_args()
    for name in given.only:
        make_inputs(FEATURES[name].inputs if name in FEATURES else "tables", given.data)
    compileall.compile_dir(Path(elsewise.__file__).parent, quiet=1)  # As pip does, but not for a checkout.
    show(HEADINGS)
    print("|---" * len(HEADINGS) + "|")
    for name in given.only:
        for line in [cells(name, given.clock)] if name in FEATURES else start_up(given.clock):
            show(line)


if __name__ == "__main__":
    main()
