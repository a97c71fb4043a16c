"""A cluster of the job's own, whose workers are jobs in a batch system."""

import inspect
import logging
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from dask import config
from distributed import Client, Security
from distributed.deploy.spec import ProcessInterface

from distfrag.errors import InputError, RunError, check_names, needs_extra
from distfrag.runtime.executors.cluster import Workers, at_work
from distfrag.runtime.monitor import WorkerMonitor
from distfrag.runtime.types import Needs
from distfrag.settings import Cluster, Execution

log = logging.getLogger(__name__)

#: Seconds in the queue, unless told otherwise.
_PATIENCE = 3600
#: Dask serves pages about itself to anyone, on every interface unless it is given an address.
_PRIVATE = "127.0.0.1:0"
#: dask-jobqueue's parameters that take objects, or that `tls` and `jobs` stand for.
_NOT_FOR_FILES = {"self", "scheduler", "name", "security", "protocol", "base_class_kwargs"}
#: The settings that do not go to dask-jobqueue.
_OURS = {"kind", "jobs", "tls", "shared_temp_directory"}


@dataclass(frozen=True)
class _Notes:
    """What becomes of the jobs, which dask-jobqueue does not follow."""

    ended: Path  # a folder in which each leaves a file as it ends
    refusals: list[str] = field(default_factory=list)


@contextmanager
def submitted(execution: Execution, needs: Needs) -> Iterator[Workers]:
    """Start a scheduler here and submit its workers. Cancel them afterwards, whatever happens."""
    if (wanted := execution.cluster) is None:
        raise InputError(
            "Describe the workers in the job file, such as:\n"
            '  [cluster]\n  kind = "slurm"\n  jobs = 4\n  cores = 8\n  memory = "16GB"'
        )
    with ExitStack() as stack:
        wanted.log_directory.mkdir(parents=True, exist_ok=True)
        notes = _Notes(stack.enter_context(_hidden_folder(wanted.log_directory)))
        cluster = _start(wanted, notes, stack)

        def replenish() -> None:
            if not monitor.any_joined and len(list(notes.ended.iterdir())) >= wanted.jobs:
                raise RunError(f"Every worker job ended before it could join. {advice}")
            cluster.scale(jobs=wanted.jobs)

        client = stack.enter_context(Client(cluster, set_as_default=False))
        log.info("Submitted %d worker jobs to %s.", wanted.jobs, wanted.kind.upper())
        advice = f"Jobs that have left the queue write to {wanted.log_directory}."
        monitor = WorkerMonitor(client, needs, execution.wait or _PATIENCE, advice, replenish)
        yield stack.enter_context(at_work(monitor, execution.performance_report))


def _start(wanted: Cluster, notes: _Notes, stack: ExitStack) -> Any:
    try:
        import dask_jobqueue
    except ImportError:
        raise needs_extra("Submitting a job", "cluster") from None

    kind = getattr(dask_jobqueue, f"{wanted.kind.upper()}Cluster")
    known = {name for job in kind.job_cls.__mro__[:2] for name in inspect.signature(job).parameters}
    known = (known - _NOT_FOR_FILES) | set(Cluster.model_fields)
    check_names(wanted.model_extra or (), sorted(known), "[cluster] setting")
    if not shutil.which(command := kind.job_cls.submit_command):
        raise InputError(
            f"This machine has no `{command}`. Submit from the cluster's login node, "
            "or set `kind` in [cluster] to its batch system."
        )

    options = wanted.model_dump(mode="json", exclude=_OURS, exclude_none=True)
    options["scheduler_options"].setdefault("dashboard_address", _PRIVATE)
    options["worker_extra_args"][:0] = ["--dashboard-address", _PRIVATE]
    if wanted.tls:
        options["security"] = stack.enter_context(
            _keys(wanted.shared_temp_directory or Path.home())
        )
    try:
        cluster = kind(job_cls=_noting(kind.job_cls, notes), **options)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"The workers in [cluster] cannot be submitted: {error}") from None
    stack.enter_context(cluster).sync(_submit, cluster, wanted.jobs)
    if notes.refusals:
        raise InputError(f"`{command}` refuses the workers in [cluster]: {notes.refusals[0]}")
    return cluster


def _noting(job: Any, notes: _Notes) -> Any:
    """Make a kind of job that notes its fate. Dask cannot close a cluster if one has raised."""

    class Noting(job):
        def job_script(self) -> str:
            touch = f"touch {shlex.quote(str(notes.ended / str(self.name)))} 2>/dev/null"
            trap = f"trap {shlex.quote(touch)} EXIT\n"
            return re.sub(r"(?m)^(?=[^#\s])", lambda _: trap, super().job_script(), count=1)

        async def start(self) -> None:
            try:
                await super().start()
            except (RuntimeError, ValueError) as refusal:
                notes.refusals.append(str(refusal).rpartition("stderr:")[2].strip())
                await ProcessInterface.start(self)

        async def close(self) -> None:
            await super().close()
            await ProcessInterface.close(self)  # or Dask takes it for running

    Noting.__name__ = job.__name__  # for its messages
    return Noting


@contextmanager
def _keys(shared: Path) -> Iterator[Security]:
    """Give the keys that Dask is configured with, or new ones where only this user can read."""
    if config.get("distributed.comm.tls.ca-file", None):
        yield Security(require_encryption=True)
        return
    made = Security.temporary()
    with _hidden_folder(shared) as folder:
        files = {name: folder / f"{name}.pem" for name in ("cert", "key")}
        files["cert"].write_text(made.tls_client_cert)
        files["key"].write_text(made.tls_client_key)
        roles = product(("client", "scheduler", "worker"), files)
        paths = {f"tls_{role}_{name}": str(files[name]) for role, name in roles}
        yield Security(require_encryption=True, tls_ca_file=str(files["cert"]), **paths)


@contextmanager
def _hidden_folder(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory("", ".distfrag-", parent, ignore_cleanup_errors=True) as name:
        yield Path(name)


async def _submit(cluster: Any, jobs: int) -> None:
    """Submit, and wait for the batch system's answer."""
    cluster.scale(jobs=jobs)
    await cluster
