"""One way to map a function over tasks, on threads, local processes or a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from distfrag.errors import InputError
from distfrag.settings import ACTIVE_CLIENT, BATCH_SYSTEM, PROCESSES, THREADS, Execution

Task = TypeVar("Task")
Result = TypeVar("Result")
Call = Callable[[], Any]

#: Told what is being done, how many of its steps are finished, and how many there are.
Progress = Callable[[str, int, int], None]

LOCAL = (THREADS, PROCESSES)


@dataclass(frozen=True)
class Needs:
    """What a job asks of each worker process."""

    warm_up: Call  # loads what tasks use, so that the first of them is not slow
    cool_down: Call  # frees what tasks have cached, where the process outlives the job
    process_bytes: int = 0
    task_bytes: int = 0  # more, for each of its threads


class Backend(Protocol):
    """Some workers."""

    def compute(self, calls: Sequence[Call], finished: Call) -> Sequence[Any]:
        """Make every call, say when each one ends, and give the results in order."""

    def require(self, check: Call) -> None:
        """Have workers on other machines make a call, and name those on which it raises."""


@dataclass(frozen=True)
class Scheduler:
    """Runs tasks and reports their progress."""

    backend: Backend
    progress: Progress

    def map(
        self, title: str, function: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> list[Result]:
        """Call `function` on each task. Both may cross a network, so they should be small."""
        if not tasks:
            return []
        finished = iter(range(1, len(tasks) + 1))
        self.progress(title, 0, len(tasks))
        calls = [partial(function, task) for task in tasks]
        return list(
            self.backend.compute(calls, lambda: self.progress(title, next(finished), len(tasks)))
        )


def chosen(execution: Execution) -> str:
    """Name the scheduler: as set, or the cluster that Dask is configured for, or threads."""
    from dask import config

    if execution.scheduler:
        return execution.scheduler
    if config.get("scheduler", None) == "dask.distributed":
        return ACTIVE_CLIENT
    return str(config.get("scheduler-address", None) or THREADS)


@contextmanager
def start(
    execution: Execution, workers: int, needs: Needs, progress: Progress
) -> Iterator[Scheduler]:
    """Start or join a scheduler. `workers` counts only on this machine."""
    with _backend(execution, workers, needs) as backend:
        yield Scheduler(backend, progress)


def _backend(execution: Execution, workers: int, needs: Needs) -> AbstractContextManager[Backend]:
    from distfrag.runtime import local

    if (name := chosen(execution)) in LOCAL:
        if execution.performance_report:
            raise InputError(
                f"Dask's performance report describes a cluster, not {name}. Start "
                "`dask scheduler` and `dask worker`, and give --scheduler their address."
            )
        return local.threads(workers) if name == THREADS else local.processes(workers, needs)
    if name == BATCH_SYSTEM:
        from distfrag.runtime.batch import submitted

        return submitted(execution, needs)
    from distfrag.runtime.cluster import joined

    return joined(name, execution, needs)
