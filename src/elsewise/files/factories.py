"""Finding what `file.py:name` or `package.module:name` means."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from elsewise.core.errors import InputError, explained


def names_code(spec: str) -> bool:
    place, _, name = spec.rpartition(":")
    return bool(place) and name.isidentifier()


def look_up(spec: str, what: str) -> tuple[ModuleType, Any]:
    """Return the module, and the thing in it that is or builds the `what`."""
    place, _, name = spec.rpartition(":")
    with explained(f"{place} cannot be imported", "Check its name, and that it runs in this environment."):
        module = _import(place)
    if not hasattr(module, name):
        raise InputError(f"{place} has nothing called {name!r}. Name a function or class that builds the {what}.")
    return module, getattr(module, name)


def built_by(factory: Any, spec: str, what: str) -> Any:
    with explained(f"Calling {spec} failed", f"It must take no arguments and return the {what}."):
        return factory()


def _import(place: str) -> ModuleType:
    if not place.endswith(".py"):
        sys.path.append(str(Path.cwd()))
        return importlib.import_module(place)
    path = Path(place).expanduser().resolve(strict=True)
    sys.path.insert(0, str(path.parent))  # As when it is run, so that it finds its neighbours.
    spec = importlib.util.spec_from_file_location(f"elsewise_factory_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
