"""The ways into the kernels. They are compiled on first use, and kept on disk."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event

from elsewise.core.progress import Progress
from elsewise.recourse.exact.kernels import branching, hulls
from elsewise.recourse.exact.kernels.layout import Rows, Work


def _entries(digest: str) -> tuple[Any, Any]:
    # numba renews its cache when this file or a closure's contents change, but not when a kernel's file does.
    @numba.njit(cache=True, nogil=True, _nrt=False, error_model="numpy")
    def advance(work: Work, rows: Rows, effort: int) -> None:
        if len(digest):
            branching.advance(work, rows, effort)

    @numba.njit(cache=True, nogil=True)
    def build_hulls(columns: np.ndarray, knots: np.ndarray, curves: np.ndarray, corners: np.ndarray) -> int:
        return hulls.build_hulls(columns, knots, curves, corners) if len(digest) else 0

    return advance, build_hulls


@contextmanager
def announced() -> Iterator[None]:
    """Explain the pause, if the block has to compile the search."""

    class Announcer(event.Listener):
        def on_start(self, started: event.Event) -> None:
            if started.data["dispatcher"] is advance:
                Progress().say("Compiling the exact solver. This takes about half a minute, and only once.")

        def on_end(self, _ended: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield


_SOURCES = sorted(Path(branching.__file__).parent.glob("*.py"))
advance, build_hulls = _entries(hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest())
