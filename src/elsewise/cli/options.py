"""The options that several commands share, and the wrapper that makes a function a command."""

import functools
import inspect
import os
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import MISSING, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from elsewise.core.errors import InputError, explained
from elsewise.core.storage import as_json
from elsewise.files.tables import filled, read_text

Network = Annotated[str, Argument(metavar="NETWORK", help="file.py:factory, package.module:factory or hf:NAME.")]
IMAGES_HELP = "A folder, a BIDS tree, a CSV with a path column, a picture, a NIfTI scan, or a .npy or .npz file."
ImageSource = Annotated[str, Argument(metavar="IMAGES", help=IMAGES_HELP)]
Using = Annotated[Path, Option(help="The explainer that `maps fit` saved.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results in --out, but never other files.")]
Seed = Annotated[int, Option(min=0, help="The seed of all that is random.")]
Columns = Annotated[str | None, Option(help="Manifest columns that the network takes too: age,sex=F:0/M:1.")]
Channels = Annotated[int | None, Option(help="Read pictures as grey (1) or colour (3).")]
Device = Annotated[str | None, Option(help="cpu or cuda. The default is a GPU if there is one.")]
TrustPickle = Annotated[bool, Option("--trust-pickle", help="Let the model's file run code.")]
TO = ("--to", "--target")  # Both name the class that is asked for, in every command.
_Json = Annotated[bool, Option("--json", help="Print the summary as JSON.")]


@dataclass(frozen=True)
class ModelOptions:
    """How to build, feed and read the network."""

    weights: Annotated[Path | None, Option(help="Safetensors, a state dict or a Lightning checkpoint.")] = None
    size: Annotated[str | None, Option(help="Resize pictures to this: 224, or 160x224 (height first).")] = None
    mean: Annotated[str | None, Option(help="Subtract this: one number, or one for each channel.")] = None
    std: Annotated[str | None, Option(help="Then divide by this.")] = None
    classes: Annotated[str | None, Option(help="The outputs' names: cat,dog or a file with one a line.")] = None
    label: Annotated[str | None, Option(help="The output of a multi-label network to explain.")] = None
    threshold: Annotated[float | None, Option(help="The probability above which that label is present.")] = None
    outputs: Annotated[str | None, Option(help="logits, probabilities or log-probabilities, if misread.")] = None
    layers: Annotated[str | None, Option(help="Modules to tap in place of those found: layer1,layer2.")] = None
    device: Device = None
    trust_pickle: TrustPickle = False

    @property
    def sides(self) -> tuple[int, int] | None:
        if self.size is None:
            return None
        sides = numbers(self.size, "--size", int)
        if len(sides) > 2:
            raise InputError(f"--size is {self.size!r}. Give one side, or the height and width, as in 160x224.")
        return sides[0], sides[-1]


@dataclass(frozen=True)
class Outcome:
    """What a command has to say, to programs and to people."""

    summary: dict[str, Any]
    text: str


def command(run: Callable[..., Outcome]) -> Callable[..., None]:
    """Give `run` the option --json, spell out each parameter that is a dataclass as options, and print its outcome."""
    own = dict(inspect.signature(run).parameters)
    groups = {name: own.pop(name).annotation for name in list(own) if is_dataclass(own[name].annotation)}

    @functools.wraps(run)
    def wrapped(*, json: bool, **given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        with redirect_stdout(sys.stderr):  # The user's own code may print.
            outcome = run(**given)
        print(as_json(outcome.summary) if json else outcome.text)

    shared = [field for group in groups.values() for field in fields(group)]
    added = [(f.name, f.type, inspect.Parameter.empty if f.default is MISSING else f.default) for f in shared]
    added.append(("json", _Json, False))
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [*own.values(), *(inspect.Parameter(n, keyword, annotation=t, default=d) for n, t, d in added)]
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapped


def numbers(text: str, option: str, kind: Callable[[str], Any]) -> list[Any]:
    """Return the numbers in `0.5,0.4`, `[0.5, 0.4]` or `28x28`."""
    try:
        return [kind(part) for part in re.split(r"[,x×\s]+", text.strip("[]() ").lower())]
    except ValueError:
        raise InputError(f"{option} is {text!r}. Give numbers with commas between them.") from None


def names(text: str) -> list[str]:
    """Return the names in `cat, dog`."""
    return [name.strip() for name in text.split(",") if name.strip()]


def class_names(text: str) -> list[str]:
    """Return the names in `cat,dog`, or in a file, whose own name may hold a comma."""
    if "," in text and not os.path.isfile(text):  # noqa: PTH113 (Path's raises for a long text.)
        return names(text)
    cure = "Give a,b,c or a UTF-8 file with one name a line."
    with explained(f"--classes is {text!r}, which cannot be read", cure):
        if found := filled(read_text(Path(text).expanduser()).splitlines()):
            return found
    raise InputError(f"{text} names no classes. {cure}")
