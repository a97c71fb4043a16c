"""Start a job's workers, and run tasks on source files wherever those can be read."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from distfrag.host import machine
from distfrag.host.blas import at_most
from distfrag.images.decoding import Batch, load_kernels
from distfrag.images.files.limits import PIXELS_AT_ONCE
from distfrag.images.sources.headers import Files
from distfrag.job import Job
from distfrag.pipeline.plan import Plan
from distfrag.runtime.create import LOCAL, chosen, on_threads, start
from distfrag.runtime.types import Needs, Progress, Scheduler
from distfrag.settings import BATCH_SYSTEM, PROCESSES, THREADS, Settings
from distfrag.stages.warm_up import warm_up
from distfrag.store.reader import forget

#: Fewer headers are read sooner than workers start, and a mistake among them is told at once.
_MANY_FILES = 1000
#: To read and hash a file of fewer bytes is mostly Python, which more threads only slow down.
_SMALL_FILE = 2**16

#: A file's size and time of change, or None if it cannot be read.
_Stamp = tuple[int, int] | None


class Workers(ExitStack):
    """A job's workers. They start when first needed, and stop when the block ends."""

    def __init__(self, job: Job, progress: Progress) -> None:
        super().__init__()
        self._execution, self._progress = job.execution, progress
        self._kind, self._count = chosen(job.execution), job.execution.workers or machine.cores()
        self._needs = Needs(partial(prepare, job.settings), cool_down=forget)
        self._scheduler: Scheduler | None = None
        self._running = ExitStack()
        self._held_pixels = 0

    def follow(self, plan: Plan) -> None:
        """Take on a plan's number of workers, and its needs of memory."""
        self._needs = replace(
            self._needs, process_bytes=plan.process_memory, task_bytes=plan.task_memory
        )
        if self._kind in LOCAL and plan.workers != self._count:
            self._running.close()
            self._scheduler, self._count = None, plan.workers
        if self._scheduler:
            self._scheduler.executor.expect(self._needs)
        self._held_pixels = plan.shape.held_pixels
        self.enter_context(at_most(plan.threads))

    def start(self) -> Scheduler:
        """Start or join the workers, unless that is done."""
        if self._scheduler is None:
            self.enter_context(self._running).callback(forget)
            self._needs.warm_up()  # here first, so that workers find the kernels compiled
            self._scheduler = self._running.enter_context(
                start(self._execution, self._count, self._needs, self._progress)
            )
        return self._scheduler

    def map_headers(self, function: Callable[[Files], Any], batches: Sequence[Files]) -> list[Any]:
        """Call a function on batches of file names, before the job is planned."""
        files = [[name for name, _ in batch] for batch in batches]
        # A batch system is asked for nothing until the job is known to be sound.
        if self._kind not in (THREADS, BATCH_SYSTEM) and sum(map(len, files)) >= _MANY_FILES:
            return self._near_files("survey", function, batches, files)
        sample = filter(None, (_stamp(some[0]) for some in files))
        small = all(size < _SMALL_FILE for size, _ in sample)
        return self._here("survey", function, batches, 1 if small else machine.cores())

    def map_images(
        self, title: str, function: Callable[[Batch], Any], batches: Sequence[Batch]
    ) -> list[Any]:
        """Call a function on batches of images."""
        if self._kind == THREADS or not batches:
            return self.start().map(title, function, batches)
        # Only the threads of one process can wait for each other's memory.
        too_large = self._kind == PROCESSES and self._count * self._held_pixels > PIXELS_AT_ONCE
        if too_large or batches[0].entries[0].picture is not None:
            return self._here(title, function, batches, machine.cores())
        files = [[entry.file for entry in batch.entries] for batch in batches]
        return self._near_files(title, function, batches, files)

    def _near_files(
        self,
        title: str,
        function: Callable[[Any], Any],
        tasks: Sequence[Any],
        files: Sequence[Sequence[str | Path]],
    ) -> list[Any]:
        """Offer each task to the workers, and do here those whose files they do not see."""
        stamps = ({str(file): _stamp(file) for file in some} for some in files)
        offered = list(zip(tasks, stamps, strict=True))
        results = self.start().map(title, partial(_if_seen, function), offered)
        left = [task for task, result in zip(tasks, results, strict=True) if not result]
        rest = iter(self._here(f"{title} on the driver", function, left, machine.cores()))
        return [result[0] if result else next(rest) for result in results]

    def _here(
        self, title: str, function: Callable[[Any], Any], tasks: Sequence[Any], threads: int
    ) -> list[Any]:
        threads = min(self._count, threads) if self._kind in LOCAL else threads
        with on_threads(threads, self._progress) as scheduler:
            return scheduler.map(title, function, tasks)


def prepare(settings: Settings) -> None:
    """Load all the compiled kernels that a job's tasks use."""
    load_kernels()
    warm_up(settings.windows)


def _if_seen(function: Callable[[Any], Any], offered: tuple[Any, dict[str, _Stamp]]) -> list[Any]:
    """Give a task's one result, or none unless this process sees the files as the driver does."""
    task, stamps = offered
    return [function(task)] if all(_stamp(file) == stamps[file] for file in stamps) else []


def _stamp(file: str | Path) -> _Stamp:
    with suppress(OSError, ValueError):
        if os.access(file, os.R_OK):
            status = os.stat(file)  # noqa: PTH116 (a Path takes longer to make than this call)
            return status.st_size, status.st_mtime_ns
    return None
