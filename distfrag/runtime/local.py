"""Dask's local scheduler over a pool of threads or processes. Neither opens a network port."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing.synchronize import Barrier
from typing import Any

from dask.local import get_async
from threadpoolctl import ThreadpoolController, threadpool_limits

from distfrag.errors import RunError
from distfrag.runtime.scheduler import Backend


@contextmanager
def threads(workers: int) -> Iterator[Backend]:
    """Run on threads. Leaving waits for tasks under way, so none writes after the driver."""
    with ThreadPoolExecutor(workers) as pool:
        libraries = ThreadpoolController()

        def compute(
            calls: Sequence[Callable[[], Any]], finished: Callable[[], None]
        ) -> Sequence[Any]:
            with libraries.limit(limits=1):  # the tasks fill the cores, so BLAS must not
                return _compute(pool, workers, calls, finished)

        yield compute


@contextmanager
def processes(workers: int, warm_up: Callable[[], None]) -> Iterator[Backend]:
    """Run on processes that end with the driver, however it ends."""
    context = multiprocessing.get_context("spawn")
    try:
        with ProcessPoolExecutor(
            workers, context, _enlist, (warm_up, context.Barrier(workers))
        ) as pool:
            for started in [pool.submit(os.getpid) for _ in range(workers)]:
                started.result()
            yield partial(_compute, pool, workers)
    except BrokenExecutor:
        raise RunError(
            "A worker process died. Finished work is kept: run the same command again, with fewer "
            "--workers if memory ran out. A script that uses processes must start its work under "
            '`if __name__ == "__main__":`.'
        ) from None


def _compute(
    pool: Executor, workers: int, calls: Sequence[Callable[[], Any]], finished: Callable[[], None]
) -> Sequence[Any]:
    graph = {("task", index): (call,) for index, call in enumerate(calls)}
    callbacks = [(None, None, None, lambda *_: finished(), None)]  # after each task
    # A second task waits for each worker, so that none idles while the driver takes a result.
    results: Sequence[Any] = get_async(
        pool.submit, 2 * workers, graph, list(graph), callbacks=callbacks, chunksize=1
    )
    return results


def _enlist(warm_up: Callable[[], None], ready: Barrier) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver answers Ctrl-C for all
    threading.Thread(target=_follow_driver, daemon=True).start()
    warm_up()
    threadpool_limits(1)
    ready.wait()


def _follow_driver() -> None:
    if driver := multiprocessing.parent_process():
        driver.join()
        os._exit(1)
