"""`elsewise actions`."""

import tomllib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from elsewise.cli.options import Outcome, TrustPickle, command
from elsewise.core.errors import InputError, listing
from elsewise.core.storage import check_file, write_file


@command
def actions(
    table: Annotated[str, Argument(metavar="TABLE", help="The data that the model was fitted on.")],
    *,
    model: Annotated[str | None, Option(help="The model, to learn its columns and categories.")] = None,
    out: Annotated[Path, Option(help="The file to write.")] = Path("actions.toml"),
    trust_pickle: TrustPickle = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file, with your edits in it.")] = False,
) -> Outcome:
    """Write a first list of what a person may change, for you to edit."""
    # The ending also keeps --overwrite away from the table and the model.
    if out.suffix.lower() != ".toml":
        raise InputError(f"--out is {out}, but the output is TOML. Give a name such as actions.toml.")
    if out.is_file() and not overwrite:
        raise InputError(f"{out} exists, and may hold your edits. Choose another --out, or add --overwrite.")
    check_file(out, overwrite)

    from elsewise.files.frames import read_frame
    from elsewise.recourse.starter import starter_toml

    if model is None:
        data = read_frame(table)
        text = starter_toml(data)
    else:
        from elsewise.files.model_data import read_model_data
        from elsewise.files.table_models import load_table_model

        read = read_model_data(table, load_table_model(model, trust_pickle))
        data = read.frame[read.inputs]
        text = starter_toml(data, read.model.used, read.model.categorical)
    write_file(out, text.encode(), overwrite)
    frozen = tomllib.loads(text)["frozen"]
    summary = {
        "kind": "actions",
        "file": str(out),
        "rows": len(data),
        "columns": list(map(str, data)),
        "frozen": frozen,
    }
    return Outcome(
        summary,
        f"{out} lists {data.shape[1]} columns, and freezes {listing(frozen) or 'none'}. "
        "Every other column is free to change, so read the file and edit it.",
    )
