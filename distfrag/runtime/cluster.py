"""A running Dask cluster, reached by its scheduler's address or scheduler file."""

import json
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client, Future, KilledWorker
from distributed.comm.core import CommClosedError

from distfrag.errors import InputError, RunError
from distfrag.runtime.scheduler import ACTIVE_CLIENT, Backend

log = logging.getLogger(__name__)

#: Enough tasks in flight for each worker thread that none idles between round trips.
_TASKS_PER_THREAD = 3
#: Seconds between looks at who is in the cluster.
_LOOK_EVERY = 1


@contextmanager
def cluster(place: str, patience: float, warm_up: Callable[[], None]) -> Iterator[Backend]:
    """Join a cluster, and leave it running afterwards."""
    try:
        with _connected(place, patience) as client:
            _count_threads(client, patience)
            try:
                client.run(warm_up)
            except ImportError as error:
                raise InputError(f"Install distfrag on the cluster's workers: {error}") from None
            yield partial(_compute, client, patience)
    except (CancelledError, CommClosedError, KilledWorker) as error:
        raise RunError(
            f"The cluster at {place} failed ({error}). "
            "Finished work is kept: run the same command again."
        ) from None


def _connected(place: str, patience: float) -> AbstractContextManager[Client]:
    try:
        if place == ACTIVE_CLIENT:
            return nullcontext(Client.current())
        return Client(_address(place), timeout=min(patience, 10), set_as_default=False)
    except InputError:
        raise
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"No Dask scheduler answers at {place}: {error}") from None


def _address(place: str) -> str:
    if Path(place).is_file():
        try:
            return str(json.loads(Path(place).read_bytes())["address"])
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{place} is not a file that `dask scheduler --scheduler-file` wrote."
            ) from None
    if ":" not in place:
        raise InputError(
            f"The scheduler {place!r} is not 'threads', 'processes', an address such as "
            "tcp://host:8786, or a scheduler file that exists."
        )
    return place


def _count_threads(client: Client, patience: float) -> int:
    """Count the workers' threads, waiting if there are none: Dask itself would wait for ever."""
    deadline = time.monotonic() + patience
    if not (threads := sum(client.nthreads().values())):
        log.warning("Waiting up to %g s for a worker to join the cluster.", patience)
    while not threads:
        if time.monotonic() > deadline:
            raise RunError(
                f"The cluster has had no worker for {patience:g} s. Start one with `dask worker`, "
                "or allow longer with --set wait=SECONDS."
            )
        time.sleep(0.1)
        threads = sum(client.nthreads().values())
    return int(threads)


def _compute(
    client: Client,
    patience: float,
    calls: Sequence[Callable[[], Any]],
    finished: Callable[[], None],
) -> Sequence[Any]:
    results: list[Any] = [None] * len(calls)
    waiting = enumerate(calls)
    flying: dict[Future[Any], int] = {}
    landed: SimpleQueue[Future[Any]] = SimpleQueue()
    next_look = 0.0
    while True:
        if time.monotonic() >= next_look:
            room = _TASKS_PER_THREAD * _count_threads(client, patience)
            next_look = time.monotonic() + _LOOK_EVERY
        for index, call in islice(waiting, max(room - len(flying), 0)):
            future = client.submit(call, pure=False)
            flying[future] = index
            future.add_done_callback(landed.put)
        if not flying:
            return results
        with suppress(Empty):
            done = [landed.get(timeout=_LOOK_EVERY)]
            done += [landed.get() for _ in range(landed.qsize())]
            for future, result in zip(done, client.gather(done), strict=True):
                results[flying.pop(future)] = result
                finished()
