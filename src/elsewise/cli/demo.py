"""`elsewise demo`."""

import importlib
from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from elsewise.cli.options import Outcome, Overwrite, Seed, command
from elsewise.core.errors import InputError
from elsewise.core.storage import check_folder, new_folder

DEMOS = ("digits", "brains", "credit", "concepts")


@command
def demo(
    name: Annotated[str, Argument(metavar="[digits|brains|credit|concepts]", help="Which demo to run.")] = "digits",
    *,
    out: Annotated[Path | None, Option(help="The folder for the results. [default: a new elsewise-demo]")] = None,
    minutes: Annotated[float, Option(min=0, help="About how long it all takes.")] = 2.6,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> Outcome:
    """Train a small classifier and explain it, offline: on digits, simulated brain scans, credit cards or captions."""
    if name not in DEMOS:
        raise InputError(f"There is no demo {name!r}. Choose {' or '.join(DEMOS)}.")
    fresh = (Path("elsewise-demo" + (f"-{number}" if number > 1 else "")) for number in count(1))
    out = out or next(path for path in fresh if overwrite or not path.exists())
    check_folder(out, overwrite)
    with new_folder(out, overwrite) as draft:
        summary, text = importlib.import_module(f"elsewise.cli.demo_{name}").run(draft, minutes, seed)
    return Outcome(summary, f"{text}\nOpen {out / 'report.html'}")
