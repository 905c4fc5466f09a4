"""The libraries of the extras, imported when they are first needed."""

import importlib
from typing import Any

from elsewise.core.errors import InputError


def required(module: str, extra: str = "mri") -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        name = module.partition(".")[0]
        raise InputError(f'This needs {name}. Install it with pip install "elsewise[{extra}]".') from None
