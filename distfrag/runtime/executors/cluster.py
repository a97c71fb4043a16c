"""Tasks on a Dask cluster, a bounded number at a time."""

import asyncio
import json
import logging
import os
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client, Future, KilledWorker, performance_report
from distributed.versions import VersionMismatchWarning

from distfrag.errors import InputError, RunError, needs_extra
from distfrag.runtime.monitor import WorkerMonitor, unreachable
from distfrag.runtime.types import Call, Needs
from distfrag.settings import ACTIVE_CLIENT, Execution

log = logging.getLogger(__name__)

#: Enough tasks in flight for each worker thread that none idles between round trips.
_TASKS_PER_THREAD = 3
#: Seconds between polls of the cluster's workers.
_POLL_EVERY = 1
#: Seconds to wait for a worker, unless told otherwise.
_TIMEOUT = 60


@dataclass(frozen=True)
class Workers:
    """A cluster's workers, which may come and go."""

    monitor: WorkerMonitor

    def compute(self, calls: Sequence[Call], finished: Call) -> Sequence[Any]:
        """Make every call, say when each one ends, and give the results in order."""
        client = self.monitor.client
        results: list[Any] = [None] * len(calls)
        waiting = enumerate(calls)
        running: dict[Future[Any], int] = {}
        completed: SimpleQueue[Future[Any]] = SimpleQueue()
        next_poll = 0.0
        try:
            while True:
                if time.monotonic() >= next_poll:
                    room = _TASKS_PER_THREAD * self.monitor.await_threads()
                    next_poll = time.monotonic() + _POLL_EVERY
                for index, call in islice(waiting, max(room - len(running), 0)):
                    future = client.submit(call, pure=False)
                    running[future] = index
                    future.add_done_callback(completed.put)
                if not running:
                    return results
                with suppress(Empty):
                    done = [completed.get(timeout=_POLL_EVERY)]
                    done += [completed.get() for _ in range(completed.qsize())]
                    for future, result in zip(done, self._fetch(done), strict=True):
                        results[running.pop(future)] = result
                        finished()
        finally:
            for future in running:
                future.release()

    def require(self, check: Call) -> None:
        """Have every worker make a call, now or when it joins."""
        self.monitor.require(check)

    def expect(self, needs: Needs) -> None:
        """Replace the job's needs, and warn of workers that have too little memory."""
        self.monitor.expect(needs)

    def _fetch(self, done: list[Future[Any]]) -> Sequence[Any]:
        """Fetch results. One that dies with its worker is awaited, so keep polling meanwhile."""
        client: Any = self.monitor.client
        if any(future.status == "error" for future in done):
            self.monitor.poll()  # which names a new worker, if that is the cause
        gathering = client.gather(done, asynchronous=True)
        fetching = asyncio.run_coroutine_threadsafe(gathering, client.loop.asyncio_loop)
        while not wait([fetching], _POLL_EVERY).done:
            self.monitor.await_threads()
        return list(fetching.result())


@contextmanager
def joined(place: str, execution: Execution, needs: Needs) -> Iterator[Workers]:
    """Join a running cluster, and leave it running afterwards."""
    timeout = execution.wait or _TIMEOUT
    with _connected(place, min(timeout, 10)) as client:
        monitor = WorkerMonitor(client, needs, timeout, "`dask worker` starts one.", lambda: None)
        with at_work(monitor, execution.performance_report) as workers:
            yield workers


@contextmanager
def at_work(monitor: WorkerMonitor, report: Path | None) -> Iterator[Workers]:
    """Wait for the first workers, check them, and put a failure of the cluster into words."""
    address = monitor.client.scheduler.address  # type: ignore[union-attr]
    try:
        threads = monitor.await_threads()
        log.info("The cluster at %s has %d worker threads so far.", address, threads)
        monitor.ask(list(monitor.checked), monitor.needs.warm_up)
        with _reported(monitor.client, report) if report else nullcontext():
            yield Workers(monitor)
        monitor.ask(list(monitor.checked), monitor.needs.cool_down)
    except KilledWorker as error:
        raise RunError(
            f"Each worker that took up one task died, the last being {error.last_worker.address}. "
            "Finished work is kept: run the same command again, with more memory if it ran out."
        ) from None
    except Exception as error:
        lost = isinstance(error, CancelledError) or unreachable(error)
        if not lost and monitor.client.status == "running":
            raise
        raise RunError(
            f"The connection to the scheduler at {address} is lost. "
            "Finished work is kept: run the same command again."
        ) from None


@contextmanager
def _reported(client: Client, file: Path) -> Iterator[None]:
    if file.exists() and not (file.is_file() and b"Dask Performance Report" in file.read_bytes()):
        raise InputError(f"{file} exists, and is no performance report. Name another file.")
    try:
        client.run_on_scheduler(resolve_name, "bokeh:__version__")
    except ImportError:
        raise needs_extra("Where the scheduler runs, its performance report", "cluster") from None
    file.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(file if file.exists() else file.parent, os.W_OK):
        raise InputError(f"The performance report cannot be written to {file}.")
    with client.as_current(), performance_report(str(file)):
        yield


def _connected(place: str, timeout: float) -> AbstractContextManager[Client]:
    """Connect with Dask's own settings, such as those for TLS."""
    try:
        if place == ACTIVE_CLIENT:
            return nullcontext(Client.current())
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            return Client(_address(place), timeout=timeout, set_as_default=False)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Cannot use a Dask scheduler at {place}: {error}") from None


def _address(place: str) -> str:
    if Path(place).is_file():
        try:
            return str(json.loads(Path(place).read_bytes())["address"])
        except ValueError, KeyError, TypeError:
            raise InputError(
                f"{place} is not a file that `dask scheduler --scheduler-file` wrote."
            ) from None
    if ":" not in place:
        raise InputError(
            f"The scheduler {place!r} is not 'threads', 'processes', an address such as "
            "tcp://host:8786, or a scheduler file that exists."
        )
    return place
