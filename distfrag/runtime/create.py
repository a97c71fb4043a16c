"""Choose a job's scheduler, and start or join it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

lazy from dask import config

from distfrag.errors import InputError
from distfrag.host.blas import at_most
from distfrag.runtime.types import Executor, Needs, Progress, Scheduler
from distfrag.settings import ACTIVE_CLIENT, BATCH_SYSTEM, PROCESSES, THREADS, Execution
lazy from distfrag.runtime.executors import local
lazy from distfrag.runtime.executors.batch import submitted
lazy from distfrag.runtime.executors.cluster import joined

LOCAL = (THREADS, PROCESSES)


def chosen(execution: Execution) -> str:
    """Name the scheduler: as set, or the cluster that Dask is configured for, or threads."""
    if execution.scheduler:
        return execution.scheduler
    if config.get("scheduler", None) == "dask.distributed":
        return ACTIVE_CLIENT
    return str(config.get("scheduler-address", None) or THREADS)


@contextmanager
def start(
    execution: Execution, workers: int, needs: Needs, progress: Progress
) -> Iterator[Scheduler]:
    """Start or join a scheduler, for as long as the block lasts.

    Parameters
    ----------
    execution
        Says which.
    workers
        Threads or processes. It counts only on this machine.
    needs
        What each worker process must load and hold.
    progress
        Is told as tasks end.

    Yields
    ------
    Scheduler
        With at least one worker ready.
    """
    with _executor(execution, workers, needs) as executor:
        yield Scheduler(executor, progress)


@contextmanager
def on_threads(workers: int, progress: Progress) -> Iterator[Scheduler]:
    """Start threads in this process, whatever Dask is configured for."""
    with at_most(workers), local.threads(workers) as executor:
        yield Scheduler(executor, progress)


def _executor(execution: Execution, workers: int, needs: Needs) -> AbstractContextManager[Executor]:
    name = chosen(execution)
    if name in LOCAL:
        if execution.performance_report:
            raise InputError(
                f"Dask's performance report describes a cluster, not {name}. Start "
                "`dask scheduler` and `dask worker`, and give --scheduler their address."
            )
        return local.threads(workers) if name == THREADS else local.processes(workers, needs)
    if name == BATCH_SYSTEM:
        return submitted(execution, needs)
    return joined(name, execution, needs)
