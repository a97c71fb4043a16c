"""How many threads linear algebra may use. Tasks fill the cores, so within them it is one."""

from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController


def at_most(threads: int) -> AbstractContextManager[object]:
    """Lower the limit for a block."""
    now = min((library.num_threads for library in _libraries().lib_controllers), default=threads)
    limit: AbstractContextManager[object] = _libraries().limit(limits=min(threads, now))
    return limit


def one_thread() -> None:
    """Set a worker's limit for good, as Dask's nanny does for the workers that it starts."""
    _libraries().limit(limits=1)


@cache
def _libraries() -> Any:
    import_module("scipy.linalg")  # it has a BLAS of its own, which counts only once it is loaded
    return ThreadpoolController().select(user_api="blas")
