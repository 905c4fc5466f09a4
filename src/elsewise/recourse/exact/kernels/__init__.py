"""The compiled search. It splits boxes of allowed values, and closes each box that cannot hold a cheaper plan."""

from collections.abc import Callable
from typing import Any

import numba

# Kernels allocate nothing, so they do without numba's reference counts, which would take half of their time.
kernel: Callable[[Callable[..., Any]], Any] = numba.njit(
    _nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)
# numba optimises a kernel's callees again with it, so the outermost ones are merged to save time in compiling.
inlined: Callable[[Callable[..., Any]], Any] = numba.njit(inline="always")
