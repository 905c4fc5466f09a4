"""What `elsewise recourse` and `elsewise audit` are asked."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from elsewise.cli.options import TO, Overwrite, Seed, TrustPickle
from elsewise.core.errors import InputError

REASONS = ("shapley", "lime", "none")
_TABLE = "CSV, Parquet or xlsx; book.xlsx:SHEET names a sheet"
_RANGE = re.compile(r"(?P<low>.*?)(?:\.\.|:)(?P<high>.*)|>=(?P<least>.+)|<=(?P<most>.+)")


@dataclass(frozen=True, kw_only=True)
class Request:
    model: Annotated[str, Argument(metavar="MODEL", help="A .skops file, or XGBoost's or LightGBM's own.")]
    rows: Annotated[str, Argument(metavar="ROWS", help=f"The rows to explain: {_TABLE}.")]
    data: Annotated[str, Option(help="The table that the model was fitted on, for ranges, types and costs.")]
    actions: Annotated[Path | None, Option(help="What a person may change, in TOML. [required]")] = None
    to: Annotated[str, Option(*TO, help="A class; or for a regression 0.5..2, 0.5.. or ..2.")]
    out: Annotated[Path, Option(help="The folder for the results.")]
    cost: Annotated[str, Option(help="log_percentile, percentile, max_percentile or mad.")] = "log_percentile"
    threshold: Annotated[float | None, Option(help="The least probability of the class.")] = None
    plans: Annotated[int, Option(min=1, help="How many different plans to seek for each row.")] = 1
    robust: Annotated[
        str | None, Option(metavar="LABEL_COLUMN", help="Seek plans that survive a refit on this column of --data.")
    ] = None
    plausible: Annotated[bool, Option("--plausible", help="Seek plans that stay where the data is.")] = False
    blockers: Annotated[bool, Option(help="Find out what stands in the way of rows with no plan.")] = True
    reasons: Annotated[str, Option(help="Each row's main reasons: shapley, lime or none.")] = "shapley"
    reference: Annotated[str | None, Option(help="A table of the rows that reasons compare with.")] = None
    solver: Annotated[str, Option(help="auto, exact, gradient or search.")] = "auto"
    seconds: Annotated[float, Option(help="The most time for one row.")] = 10.0
    jobs: Annotated[int | None, Option(help="Processes; -1 takes every core. [default: 1, or all of --dask]")] = None
    dask: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to spread the rows over.")] = None
    chunk: Annotated[int, Option(min=1, help="How many rows are held, solved and kept at a time.")] = 10_000
    classes: Annotated[str | None, Option(help="The outputs' names, if the model has none: bad,good.")] = None
    seed: Seed = 0
    trust_pickle: TrustPickle = False
    overwrite: Overwrite = False

    def __post_init__(self) -> None:
        if self.actions is None:
            raise InputError(
                "--actions is required, so that nobody is told to change their age or sex. "
                f"`elsewise actions {self.data}` writes a file to start from; an empty file frees every column."
            )
        if self.reasons not in REASONS:
            raise InputError(f"--reasons is {self.reasons!r}. Choose shapley, lime or none.")
        if self.reference is not None and self.reasons == "none":
            raise InputError("--reference has no use with --reasons none. Leave out one of them.")


def range_in(text: str) -> tuple[float | None, float | None]:
    """Return the ends of `1..2`, `1..`, `..2`, `>=1` or `<=2`."""
    found = _RANGE.fullmatch(text.replace(" ", ""))
    try:
        ends = [found["low"] or found["least"], found["high"] or found["most"]] if found else []
        low, high = (float(end) if end else None for end in ends)
        if (low is None and high is None) or any(math.isnan(end or 0) for end in (low, high)):
            raise ValueError
    except ValueError:
        raise InputError(
            f"--to is {text!r}, but the model predicts a number. Give a range such as 0.5..2, or leave an end open, "
            "as in 0.5.. or ..2. If its outputs are classes, name them with --classes."
        ) from None
    return low, high
