"""The time and peak memory of `elsewise recourse` on one row and on long files, beside `explain` alone.

cd benchmarks && python -m recourse.streaming DATA
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import elsewise as ew
from commands import run
from elsewise.files.table_models import light_skops

CATEGORIES = ["SEX", "EDUCATION", "MARRIAGE"]
PIECE = 30_000


def main(data, folder):
    table = pd.read_csv(data / "taiwan_credit" / "taiwan_credit.csv.gz")
    people, labels = table.iloc[:, :-1], table.iloc[:, -1]
    columns = make_column_transformer((OneHotEncoder(), CATEGORIES), remainder=StandardScaler())
    model = make_pipeline(columns, LogisticRegression()).fit(people, labels)
    with light_skops() as skops:
        skops.dump(model, folder / "model.skops")
    table.to_csv(folder / "train.csv", index=False)
    (folder / "actions.toml").write_text(f"frozen = {[*CATEGORIES, 'AGE']}")
    refused = people[model.predict(people) == 1].sample(PIECE, replace=True, random_state=0)
    header, *lines = refused.to_csv(index=False).splitlines(keepends=True)
    options = ["--data", folder / "train.csv", "--actions", folder / "actions.toml", "--to", 0, "--overwrite"]
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import pandas, sklearn.linear_model, sklearn.compose, numba"], check=True)
    print(f"importing the libraries alone: {time.perf_counter() - started:.1f} s")
    # The first run fills the cache of compiled loops.
    for count in (1, 1, 1, 1, PIECE, 10 * PIECE):
        with (folder / "rows.csv").open("w") as file:
            file.writelines([header, *lines[:count] * max(1, count // PIECE)])
        summary, seconds, memory = run(
            "recourse", folder / "model.skops", folder / "rows.csv", *options, "--out", folder / "out"
        )
        print(f"{count:,} rows: {seconds:.1f} s, {memory:.0f} MB, {summary['status']}", flush=True)
    recourse = ew.Recourse(model, people, ew.Actions.from_toml(folder / "actions.toml"))
    recourse.explain(refused[:1], 0)
    started = time.perf_counter()
    recourse.explain(refused, 0, progress=False)
    print(f"explain alone, {PIECE:,} rows: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
