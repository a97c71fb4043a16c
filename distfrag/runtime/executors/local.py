"""Dask's local scheduler over a pool of threads or processes. Neither opens a network port."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.synchronize import Barrier
from typing import Any

from dask.local import get_async

from distfrag.errors import RunError
from distfrag.host import memory
from distfrag.host.blas import at_most, one_thread
from distfrag.runtime.types import Call, Needs

#: Windows cannot wait for more processes at once, so Python refuses a larger pool there.
_MOST_ON_WINDOWS = 61


@dataclass(frozen=True)
class Pool:
    """Workers on the driver's own machine."""

    executor: Executor
    workers: int

    def compute(self, calls: Sequence[Call], finished: Call) -> Sequence[Any]:
        """Make every call, say when each one ends, and give the results in order."""
        graph = {("task", index): (call,) for index, call in enumerate(calls)}
        callbacks = [(None, None, None, lambda *_: finished(), None)]  # after each task
        # A second task waits for each worker, so that none idles while the driver takes a result.
        queued = 2 * self.workers
        submit = self.executor.submit
        with at_most(1):
            return list(
                get_async(submit, queued, graph, [*graph], callbacks=callbacks, chunksize=1)
            )

    def require(self, check: Call) -> None:
        """Do nothing: these workers have all that the driver has."""

    def expect(self, needs: Needs) -> None:
        """Do nothing: these workers were counted to fit this machine."""


@contextmanager
def threads(workers: int) -> Iterator[Pool]:
    """Run on threads."""
    with _pool(ThreadPoolExecutor(workers, initializer=one_thread), workers) as pool:
        yield pool


@contextmanager
def processes(workers: int, needs: Needs) -> Iterator[Pool]:
    """Run on processes that end with the driver, however it ends."""
    if sys.platform == "win32":
        workers = min(workers, _MOST_ON_WINDOWS)
    context = multiprocessing.get_context("spawn")
    executor = ProcessPoolExecutor(
        workers, context, _initialise, (needs.warm_up, context.Barrier(workers))
    )
    try:
        with _pool(executor, workers) as pool:
            for started in [executor.submit(os.getpid) for _ in range(workers)]:
                started.result()
            yield pool
    except BrokenExecutor:
        raise RunError(
            "A worker process died. Finished work is kept: run the same command again, with fewer "
            "--workers if memory ran out. A script that uses processes must start its work under "
            '`if __name__ == "__main__":`.'
        ) from None


@contextmanager
def _pool(executor: Executor, workers: int) -> Iterator[Pool]:
    """Leave only when the tasks under way have ended, so that none outlasts the driver."""
    try:
        yield Pool(executor, workers)
    finally:
        executor.shutdown(cancel_futures=True)


def _initialise(warm_up: Call, ready: Barrier) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver answers Ctrl-C for all
    threading.Thread(target=_follow_driver, daemon=True).start()
    memory.tune()
    warm_up()
    one_thread()
    ready.wait()


def _follow_driver() -> None:
    if driver := multiprocessing.parent_process():
        driver.join()
        os._exit(1)
