"""Watch a cluster's workers, and check that each can run the job."""

import logging
import sysconfig
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pkgutil import resolve_name
from typing import Any

from distributed import Client
from distributed.comm.core import CommClosedError
from rich.filesize import decimal

from distfrag.errors import InputError, RunError, listed
from distfrag.host.blas import one_thread
from distfrag.runtime.types import Call, Needs

log = logging.getLogger(__name__)

#: What must match, as calls that a worker can make without distfrag and without pickled code.
_VERSIONS: Mapping[str, Call] = {
    "Python": sysconfig.get_python_version,
    **{
        package: partial(resolve_name, f"{package}:__version__")
        for package in ("distfrag", "distributed", "numba", "numpy", "zarr")
    },
}
#: Dask pauses a worker that uses more than this share of its memory limit.
_USABLE_MEMORY = 0.8
#: Seconds between polls while there is no worker.
_POLL = 0.2


def unreachable(outcome: object) -> bool:
    """Recognise a connection that closed or timed out. Dask gives those errors no number."""
    return isinstance(outcome, OSError) and outcome.errno is None


@dataclass
class WorkerMonitor:
    """Checks each worker once, when it is first seen."""

    client: Client
    needs: Needs
    timeout: float  # seconds
    advice: str  # what to do if no worker comes
    replenish: Call  # asks again for workers that were lost
    checks: list[Call] = field(default_factory=lambda: [one_thread])
    checked: set[str] = field(default_factory=set)
    any_joined: bool = False  # whether any worker has ever joined

    def await_threads(self) -> int:
        """Count the workers' threads, waiting if there are none: Dask would wait for ever."""
        deadline = time.monotonic() + self.timeout
        threads = self.poll()
        if not threads:
            log.warning("Waiting up to %g s for a worker. %s", self.timeout, self.advice)
        while not threads:
            if time.monotonic() > deadline:
                raise RunError(
                    f"The cluster has had no worker for {self.timeout:g} s, or only such as are "
                    f"out of memory. {self.advice} To wait longer, add --set wait=SECONDS."
                )
            time.sleep(_POLL)
            threads = self.poll()
        return threads

    def require(self, check: Call) -> None:
        """Add a call that must not raise on any worker, present or future."""
        self.checks.append(check)
        self._refuse(self._failures(check, list(self.checked)))

    def expect(self, needs: Needs) -> None:
        """Replace the job's needs, and warn of checked workers that have too little memory."""
        self.needs = needs
        workers = self._workers()
        self._warn_of_memory({address: workers[address] for address in self.checked & {*workers}})

    def poll(self) -> int:
        """Check any new workers, and count the threads that can work."""
        self.replenish()
        workers = self._workers()
        if new := sorted(workers.keys() - self.checked):
            self._refuse(self._mismatches(new))
            for check in self.checks:
                self._refuse(self._failures(check, new))
            self._warn_of_memory({address: workers[address] for address in new})
        self.checked = set(workers)
        self.any_joined |= bool(workers)
        return sum(
            worker["nthreads"]
            for worker in workers.values()
            if worker["status"] != "paused" or worker["metrics"]["task_counts"].get("executing")
        )

    def ask(self, workers: Sequence[str], call: Call) -> dict[str, Any]:
        """Give each worker's answer or exception. One that has just left has neither."""
        answers = self.client.run(call, workers=list(workers), on_error="return")
        return {address: answer for address, answer in answers.items() if not unreachable(answer)}

    def _workers(self) -> dict[str, Any]:
        if self.client.status != "running":
            raise CommClosedError("the scheduler does not answer")
        scheduler: Any = self.client.scheduler
        return dict(self.client.sync(scheduler.identity, n_workers=-1)["workers"])

    def _mismatches(self, workers: Sequence[str]) -> Iterator[tuple[str, str]]:
        for package, version in _VERSIONS.items():
            ours = version()
            for address, theirs in self.ask(workers, version).items():
                if isinstance(theirs, Exception):
                    yield address, f"cannot load {package} ({theirs})"
                elif theirs != ours:
                    yield address, f"has {package} {theirs}, and the driver {ours}"

    def _failures(self, check: Call, workers: Sequence[str]) -> Iterator[tuple[str, str]]:
        for address, answer in self.ask(workers, check).items():
            if isinstance(answer, Exception):
                yield address, str(answer)

    def _refuse(self, faults: Iterator[tuple[str, str]]) -> None:
        by_worker = defaultdict(list)
        for address, fault in faults:
            by_worker[address].append(fault)
        if by_worker:
            raise InputError(
                listed(
                    "Each worker needs the driver's versions, and the run at the same place. Mend "
                    "or stop these, and run the same command again:",
                    [f"{address}: {'; '.join(own)}" for address, own in sorted(by_worker.items())],
                )
            )

    def _warn_of_memory(self, workers: Mapping[str, Any]) -> None:
        short = []
        for address, worker in workers.items():
            used = self.needs.process_bytes + worker["nthreads"] * self.needs.task_bytes
            needed = round(used / _USABLE_MEMORY)
            limit = worker["memory_limit"]
            if 0 < limit < needed:
                short.append(f"{address}: needs {decimal(needed)}, and has {decimal(limit)}")
        if short:
            log.warning(listed("These workers may run out of memory:", short, 5))
