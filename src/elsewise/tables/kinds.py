"""Telling what a library's object is by name, so that no library is imported just to ask."""

from functools import lru_cache
from typing import Any

_LIBRARIES = ("sklearn", "imblearn", "xgboost", "lightgbm")
_BEHAVIOUR = {"predict", "predict_proba", "decision_function", "transform"}


def library_class(thing: Any) -> type | None:
    """Return the library's class that `thing` behaves as. A subclass with its own predictions has none."""
    own: type = type(thing)
    return _library_ancestor(own) if _BEHAVIOUR.isdisjoint(getattr(thing, "__dict__", ())) else None


@lru_cache(256)
def _library_ancestor(own: type) -> type | None:
    for ancestor in own.__mro__:
        if ancestor.__module__.partition(".")[0] in _LIBRARIES:
            # A mixin or a base class says nothing of behaviour.
            return ancestor if ancestor.__name__ == "FrozenEstimator" or _BEHAVIOUR & set(dir(ancestor)) else None
        if _BEHAVIOUR & set(vars(ancestor)):
            return None
    return None


def kind(thing: Any) -> str:
    """Return the name of `library_class`, or "" for the user's own."""
    return getattr(library_class(thing), "__name__", "")


def home(thing: Any) -> str:
    """Return the module of `library_class`, or "" for the user's own."""
    return getattr(library_class(thing), "__module__", "")


def descends(thing: Any, library: str, name: str) -> bool:
    return any(up.__name__ == name and up.__module__.startswith(f"{library}.") for up in type(thing).__mro__)


def named(thing: Any) -> str:
    """Return what a message calls a step or a model."""
    function = getattr(thing, "func", None) if kind(thing) == "FunctionTransformer" else None
    return type(thing).__name__ + (f"({function.__name__})" if function and hasattr(function, "__name__") else "")


class Opaque(Exception):
    """We cannot see through the model. The message is a sentence that says why."""
