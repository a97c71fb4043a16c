"""One way to map a function over tasks, on threads, local processes or a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

type Call = Callable[[], Any]

#: Told what is being done, how many of its steps are finished, and how many there are.
type Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Needs:
    """What a job asks of each worker process."""

    warm_up: Call  # loads what tasks use, so that the first of them is not slow
    cool_down: Call  # frees what tasks have cached, where the process outlives the job
    process_bytes: int = 0
    task_bytes: int = 0  # more, for each of its threads


class Executor(Protocol):
    """Some workers."""

    def compute(self, calls: Sequence[Call], finished: Call) -> Sequence[Any]:
        """Make every call, say when each one ends, and give the results in order."""

    def require(self, check: Call) -> None:
        """Have workers on other machines make a call, and name those on which it raises."""

    def expect(self, needs: Needs) -> None:
        """Replace the job's needs, and warn of workers on other machines that fall short."""


@dataclass(frozen=True)
class Scheduler:
    """Runs tasks and reports their progress."""

    executor: Executor
    progress: Progress

    def map[Task, Result](
        self, title: str, function: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> list[Result]:
        """Call `function` on each task. Both may cross a network, so they should be small."""
        if not tasks:
            return []
        finished = iter(range(1, len(tasks) + 1))
        self.progress(title, 0, len(tasks))
        calls = [partial(function, task) for task in tasks]
        return list(
            self.executor.compute(calls, lambda: self.progress(title, next(finished), len(tasks)))
        )
