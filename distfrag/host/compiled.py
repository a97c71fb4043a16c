"""How this package's loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba

from distfrag.host.kernel_cache import KernelCache

# Kernels are serial and release the GIL, so the scheduler supplies the threads. They work in
# arrays that the caller allocates, which lets numba's reference counting (`_nrt`) stay out of
# the inner loops.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop that Python calls, and keep its machine code on disk if there is a place."""
    dispatcher = numba.jit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the install nor the user's cache folder is writable
        dispatcher._cache = KernelCache(function)  # type: ignore[attr-defined, unused-ignore]
    return cast(Function, dispatcher)


def step[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop that only kernels call. It stays a function, with the registers to itself."""
    return cast(Function, numba.jit(**_OPTIONS, no_cpython_wrapper=True)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a few lines into each loop that calls them."""
    return cast(
        Function, numba.jit(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)(function)
    )
