"""Importing large libraries quickly, in a process that is ours."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting() -> Iterator[None]:
    """Keep the garbage collector away from what the block imports.

    torch or scikit-learn makes a million lasting objects. Looking through them again and again, and at the exit,
    would take a third of the time of a short command.
    """
    known = len(sys.modules)
    gc.disable()
    try:
        yield
        if len(sys.modules) > known:
            gc.freeze()
            atexit.register(gc.freeze)
    finally:
        gc.enable()
