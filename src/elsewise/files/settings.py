"""Settings in TOML."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from elsewise.core.errors import InputError, explained


def read_settings(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise InputError(f"There is no file {path}. Check its path.")
    with explained(f"{path} cannot be read", "Give a TOML file, saved in UTF-8."):
        text = path.read_text("utf-8-sig")
    with explained(f"{path} is not valid TOML", 'Mend that line. Text, and a name with spaces, need "plain quotes".'):
        return tomllib.loads(text)


def toml_key(name: object) -> str:
    return str(name) if re.fullmatch(r"[A-Za-z0-9_-]+", str(name)) else toml_value(str(name))


def toml_value(value: Any) -> str:
    """Return a value on one line, so that it is safe in a comment too."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, int | float):
        return str(value).lower()
    # TOML's strings are JSON's, except that DEL must be escaped as well.
    return json.dumps(str(value), ensure_ascii=False).replace("\x7f", "\\u007f")
