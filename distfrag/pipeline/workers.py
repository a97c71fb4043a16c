"""Start a job's workers, and run tasks on source files wherever those can be read."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from distfrag.host.blas import at_most
from distfrag.images.batches import on_threads
from distfrag.images.decoding import Batch
from distfrag.images.files.limits import PIXELS_AT_ONCE
from distfrag.images.sources.entries import Entry
from distfrag.pipeline.plan import Plan
from distfrag.runtime.create import start
from distfrag.runtime.types import Needs, Progress, Scheduler
from distfrag.settings import PROCESSES, THREADS
from distfrag.stages.warm_up import cool_down, warm_up

#: Each file's size and time of change, or None if it is not there.
_Stamps = list[tuple[int, int] | None]


@contextmanager
def started(plan: Plan, progress: Progress) -> Iterator[Scheduler]:
    """Start or join the workers of a plan."""
    prepare = partial(warm_up, plan.shape.settings.windows)
    prepare()  # here first, so that workers find the kernels compiled
    needs = Needs(prepare, cool_down, plan.process_memory, plan.task_memory)
    try:
        with at_most(plan.threads), start(plan.execution, plan.workers, needs, progress) as workers:
            yield workers
    finally:
        cool_down()


def map_files(
    plan: Plan,
    scheduler: Scheduler,
    title: str,
    function: Callable[[Batch], Any],
    batches: Sequence[Batch],
) -> list[Any]:
    """Call a function on batches of images: on workers that see their files, or else here."""
    if plan.execution.scheduler == THREADS:
        return scheduler.map(title, function, batches)
    # Only the threads of one process can wait for each other's memory.
    apart = plan.execution.scheduler == PROCESSES
    too_large = apart and plan.workers * plan.shape.held_pixels > PIXELS_AT_ONCE
    results: list[list[Any]] = [[] for _ in batches]
    if not too_large and batches and batches[0].entries[0].picture is None:
        stamped = [(batch, _stamps(batch.entries)) for batch in batches]
        results = scheduler.map(title, partial(_if_seen, function), stamped)
    left = [batch for batch, result in zip(batches, results, strict=True) if not result]
    here = on_threads(plan.threads, partial(scheduler.progress, f"{title} (on the driver)"))
    rest = iter(list(here(function, left)))
    return [result[0] if result else next(rest) for result in results]


def _if_seen(function: Callable[[Batch], Any], task: tuple[Batch, _Stamps]) -> list[Any]:
    """Give the one result, or none unless this process can read the files that the driver sees."""
    batch, stamps = task
    return [function(batch)] if _stamps(batch.entries) == stamps else []


def _stamps(entries: Sequence[Entry]) -> _Stamps:
    return [_stamp(entry) for entry in entries]


def _stamp(entry: Entry) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        if os.access(entry.file, os.R_OK):
            status = entry.file.stat()
            return status.st_size, status.st_mtime_ns
    return None
