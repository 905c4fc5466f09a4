"""Write reference.md from the public names and the command line: `python docs/reference.py`."""

import dataclasses
import inspect
import re
from enum import Enum
from pathlib import Path

import typer

import elsewise
from elsewise.cli import app
from elsewise.report.dispatch import report

PAGE = Path(__file__).with_name("reference.md")
OPENING = (
    "# Reference\n\n`python docs/reference.py` writes this page from the source. [Which method to use](choosing.md)."
)


def call_of(name, function):
    """Return a call with its defaults. Annotations are left out, since Python's versions spell them differently."""
    signature = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    call = str(signature.replace(parameters=parameters, return_annotation=signature.empty))
    return "`" + name + re.sub(r"<function .*? at \w+>", "...", call) + "`"


def described(thing):
    """Return a docstring's first paragraph as prose, and the rest as it is laid out."""
    text = inspect.cleandoc(thing.__doc__ or "")
    if text.startswith(f"{getattr(thing, '__name__', '')}("):  # A dataclass that has none is given its signature.
        return []
    first, _, rest = text.partition("\n\n")
    return [first] * bool(first) + [f"```text\n{rest}\n```"] * bool(rest)


def python_entry(name):
    thing = report if name == "report" else getattr(elsewise, name)
    yield f"### {name}"
    if isinstance(thing, dict):
        yield ", ".join(f"`{key}`" for key in thing)
        return
    is_record = dataclasses.is_dataclass(thing) and (name.endswith("Answer") or name == "Plans")
    if inspect.isfunction(thing) or not (is_record or issubclass(thing, Enum | Exception)):
        yield call_of(name, thing)
    yield from described(thing)
    if inspect.isfunction(thing):
        return
    members = {key: member for key, member in vars(thing).items() if not key.startswith("_")}
    fields = [field.name for field in dataclasses.fields(thing) if field.name[0] != "_"] if is_record else []
    fields += [key for key, member in members.items() if "property" in type(member).__name__]
    if issubclass(thing, Enum):
        yield ", ".join(f"`{member}`" for member in thing)
    elif fields:
        yield "Attributes: " + ", ".join(f"`{field}`" for field in fields) + "."
    for key in members:
        if inspect.isfunction(method := getattr(thing, key, None)) or inspect.ismethod(method):
            yield f"#### {name}.{key}"
            yield call_of(key, method)
            yield from described(method)


def command_entries(command, words):
    if hasattr(command, "commands"):
        for name, inner in command.commands.items():
            yield from command_entries(inner, [*words, name])
        return
    yield f"### {' '.join(words)}"
    yield inspect.cleandoc(command.help)
    lines = ["| Argument | Default | Meaning |", "|---|---|---|"]
    for each in command.params:
        is_option = each.param_type_name == "option"
        name = ", ".join([*each.opts, *each.secondary_opts]) if is_option else each.metavar or each.name.upper()
        default = "required" if each.required else "" if each.default is None or each.default is False else each.default
        cells = (f"`{name}`", str(default), each.help or "")
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    yield "\n".join(lines)


def page():
    python = (part for name in sorted(elsewise.__all__, key=str.casefold) for part in python_entry(name))
    commands = command_entries(typer.main.get_command(app), ["elsewise"])
    return "\n\n".join([OPENING, "## Python", *python, "## The command line", *commands]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
