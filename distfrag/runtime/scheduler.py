"""One way to map a function over tasks, on threads, local processes or a running cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from distfrag.settings import Execution

Task = TypeVar("Task")
Result = TypeVar("Result")

#: Told what is being done, how many of its steps are finished, and how many there are.
Progress = Callable[[str, int, int], None]
#: Makes every call, says when each one ends, and gives the results in order.
Backend = Callable[[Sequence[Callable[[], Any]], Callable[[], None]], Sequence[Any]]

LOCAL = ("threads", "processes")
#: The scheduler setting that means this program's own `distributed.Client`.
ACTIVE_CLIENT = "client"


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
        return list(self.backend(calls, lambda: self.progress(title, next(finished), len(tasks))))

    def track(self, title: str, items: Sequence[Task]) -> Iterator[Task]:
        """Report progress through work that the driver does itself."""
        for done, item in enumerate(items):
            self.progress(title, done, len(items))
            yield item
        self.progress(title, len(items), len(items))


def default_scheduler() -> str:
    """Name this program's Dask client if it has one, and otherwise threads."""
    from dask import config

    return ACTIVE_CLIENT if config.get("scheduler", None) == "dask.distributed" else "threads"


@contextmanager
def start(
    execution: Execution, workers: int, warm_up: Callable[[], None], progress: Progress
) -> Iterator[Scheduler]:
    """Start or join a scheduler. `warm_up` runs in each worker process before any task."""
    if execution.scheduler in LOCAL:
        from distfrag.runtime import local

        opened = (
            local.threads(workers)
            if execution.scheduler == "threads"
            else local.processes(workers, warm_up)
        )
    else:
        from distfrag.runtime.cluster import cluster

        opened = cluster(execution.scheduler, execution.wait, warm_up)
    with opened as backend:
        yield Scheduler(backend, progress)
