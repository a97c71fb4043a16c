"""How many threads linear algebra may use. Tasks fill the cores, so within them it is one."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
#: The limits in force, after the process's own. They are shared, and end in any order.
_limits: list[int] = []


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    """Lower the limit for a block."""
    with _lock:
        if not _limits:
            _limits.append(
                min((each.num_threads for each in _libraries().lib_controllers), default=1)
            )
        _limits.append(threads)
        _libraries().limit(limits=min(_limits))
    try:
        yield
    finally:
        with _lock:
            del _limits[_limits.index(threads, 1)]
            _libraries().limit(limits=min(_limits))
            if len(_limits) == 1:
                _limits.clear()


def one_thread() -> None:
    """Set a worker's limit for good, as Dask's nanny does for the workers that it starts."""
    _libraries().limit(limits=1)


@cache
def _libraries() -> Any:
    import_module("scipy.linalg")  # it has a BLAS of its own, which counts only once it is loaded
    return ThreadpoolController().select(user_api="blas")
