"""The command line. Each command imports torch only once it runs, so that `--help` answers at once."""

import io
import os
import signal
import sys
import warnings
from typing import Annotated, Any

import typer

from elsewise.cli import (
    actions,
    attribute,
    audit,
    check,
    concepts,
    demo,
    inspect,
    maps_evaluate,
    maps_explain,
    maps_fit,
    mri_prepare,
    mri_restore,
    mri_split,
    mri_train,
    recourse,
    swap,
    view,
)
from elsewise.core.errors import InputError, is_disk_full
from elsewise.core.version import VERSION

_PLAIN: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None, "pretty_exceptions_enable": False}

app = typer.Typer(add_completion=False, **_PLAIN)
maps = typer.Typer(help="What would this image look like as another class?", **_PLAIN)
maps.command("fit")(maps_fit.fit)
maps.command("explain")(maps_explain.explain)
maps.command("evaluate")(maps_evaluate.evaluate)
app.add_typer(maps, name="maps")
mri = typer.Typer(help="Brain scans: into a common space, and back.", **_PLAIN)
mri.command("prepare")(mri_prepare.prepare)
mri.command("restore")(mri_restore.restore)
mri.command("split")(mri_split.split)
mri.command("train")(mri_train.train)
app.add_typer(mri, name="mri")
app.command("actions")(actions.actions)
app.command("recourse")(recourse.recourse)
app.command("audit")(audit.audit)
app.command("attribute")(attribute.attribute)
app.command("concepts")(concepts.concepts)
app.command("swap")(swap.swap)
app.command("check")(check.check)
app.command("inspect")(inspect.inspect)
app.command("view")(view.view)
app.command("demo")(demo.demo)


def _print_version(asked: bool) -> None:
    if asked:
        print(VERSION)
        raise typer.Exit


@app.callback()
def _elsewise(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """What would have to be different for a classifier to decide otherwise?"""


def _no_room(error: Any) -> str:
    return (
        f"There is no room for {error.filename or 'a file'} ({os.strerror(error.errno)}). Earlier results are kept. "
        "Free some space for the output and in the temporary folder (TMPDIR), and run the same command again."
    )


def main(arguments: list[str] | None = None) -> None:
    """Run a command. It exits with 0 if it ran, and with 2 and one message for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal that cannot show a name must not cost the result.
    # As an exception, so that half-written output is cleared away.
    earlier = signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
            app(arguments, prog_name="elsewise")
    except (InputError, OSError) as error:
        print(f"Error: {_no_room(error) if is_disk_full(error) else error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        signal.signal(signal.SIGTERM, earlier)
