"""A cluster of the job's own, whose workers are jobs in a batch system."""

import inspect
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from dask import config
from dask.utils import parse_timedelta
from distributed import Client, Security

from distfrag.errors import InputError, RunError, check_names, needs_extra
from distfrag.runtime.executors.cluster import Workers, at_work
from distfrag.runtime.executors.jobs import JobLog, job_class
from distfrag.runtime.executors.tls import IsolatingSecurity
from distfrag.runtime.monitor import WorkerMonitor
from distfrag.runtime.types import Needs
from distfrag.settings import Cluster, Execution

log = logging.getLogger(__name__)

#: Seconds in the queue, unless told otherwise.
_TIMEOUT = 3600
#: Dask serves pages about itself to anyone, on every interface unless it is given an address.
_PRIVATE = "127.0.0.1:0"
#: dask-jobqueue's parameters that take objects, or that `tls` and `jobs` stand for.
_NOT_FOR_FILES = {"self", "scheduler", "name", "security", "protocol", "base_class_kwargs"}
#: The settings that do not go to dask-jobqueue.
_OURS = {"kind", "jobs", "tls"}


@contextmanager
def submitted(execution: Execution, needs: Needs) -> Iterator[Workers]:
    """Start a scheduler here and submit its workers. Cancel them afterwards, whatever happens."""
    wanted = execution.cluster
    if wanted is None:
        raise InputError(
            "Describe the workers in the job file, such as:\n"
            '  [cluster]\n  kind = "slurm"\n  jobs = 4\n  cores = 8\n  memory = "16GB"'
        )
    kind = _cluster_class(wanted)
    options = jobqueue_options(wanted)
    with ExitStack() as stack:
        logs = Path(options["log_directory"])
        logs.mkdir(parents=True, exist_ok=True)
        job_log = JobLog(stack.enter_context(_hidden_folder(logs)))
        if wanted.tls:
            options["security"] = stack.enter_context(_keys(options["shared_temp_directory"]))
        try:
            cluster = kind(job_cls=job_class(kind.job_cls, job_log), **options)
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"The workers in [cluster] cannot be submitted: {error}") from None
        stack.enter_context(cluster).sync(_submit, cluster, wanted.jobs)
        refuses = f"`{kind.job_cls.submit_command}` refuses"
        if job_log.refusals:
            raise InputError(f"{refuses} the workers in [cluster]: {job_log.refusals[0]}")
        lost = _LostJobs(cluster)

        def replenish() -> None:
            if not monitor.any_joined and len(list(job_log.ended.iterdir())) >= wanted.jobs:
                raise RunError(f"Every worker job ended before it could join. {advice}")
            while job_log.refusals:
                log.warning("%s to replace a worker job: %s", refuses, job_log.refusals.pop())
            cluster.sync(lost.cancel)
            cluster.scale(jobs=wanted.jobs)

        client = stack.enter_context(Client(cluster, set_as_default=False))
        log.info("Submitted %d worker jobs to %s.", wanted.jobs, wanted.kind.upper())
        advice = f"Jobs that have left the queue write to {logs}."
        monitor = WorkerMonitor(client, needs, execution.wait or _TIMEOUT, advice, replenish)
        yield stack.enter_context(at_work(monitor, execution.performance_report))


def jobqueue_options(wanted: Cluster) -> dict[str, Any]:
    """Lay the job's settings over the site's `jobqueue.yaml`, and both over our defaults.

    dask-jobqueue reads the site's value of an option only if it is not given one.
    """
    options = wanted.model_dump(mode="json", exclude=_OURS, exclude_none=True)
    section = options.get("config_name", wanted.kind)

    def site(name: str) -> Any:
        return config.get(f"jobqueue.{section}.{name}", None)

    for name in ("processes", "python", "log_directory", "shared_temp_directory"):
        if name not in wanted.model_fields_set and (value := site(name)):
            options[name] = _expanded(value) if name.endswith("directory") else value
    options.setdefault("shared_temp_directory", str(Path.home()))
    options["worker_extra_args"] = [
        "--dashboard-address",
        _PRIVATE,
        *(site("worker_extra_args") or ()),
        *options["worker_extra_args"],
    ]
    options["scheduler_options"] = {
        "dashboard_address": _PRIVATE,
        **(site("scheduler_options") or {}),
        **options["scheduler_options"],
    }
    return options


def _expanded(path: str) -> str:
    return str(Path(os.path.expandvars(path)).expanduser().absolute())


def _cluster_class(wanted: Cluster) -> Any:
    """Find dask-jobqueue's class, and check that it knows the settings and can submit here."""
    try:
        import dask_jobqueue
    except ImportError:
        raise needs_extra("Submitting a job", "cluster") from None

    kind = getattr(dask_jobqueue, f"{wanted.kind.upper()}Cluster")
    known = {name for job in kind.job_cls.__mro__[:2] for name in inspect.signature(job).parameters}
    known = (known - _NOT_FOR_FILES) | set(Cluster.model_fields)
    check_names(wanted.model_extra or (), sorted(known), "[cluster] setting")
    command = kind.job_cls.submit_command
    if not shutil.which(command):
        raise InputError(
            f"This machine has no `{command}`. Submit from the cluster's login node, "
            "or set `kind` in [cluster] to its batch system."
        )
    return kind


@dataclass
class _LostJobs:
    """Finds the jobs of several processes whose workers have all left.

    Dask does so only for jobs of one: it looks for the worker `X-0-1` among jobs named `X-0`.
    """

    cluster: Any
    present: set[str] = field(default_factory=set)
    absent_since: dict[str, float] = field(default_factory=dict)

    async def cancel(self) -> None:
        """Give up those that have stayed away for longer than a worker takes to restart."""
        now = time.monotonic()
        workers = self.cluster.scheduler_info["workers"].values()
        jobs = {str(worker["name"]).rpartition("-")[0] for worker in workers}
        since = self.absent_since | dict.fromkeys(self.present, now)
        self.present = jobs & self.cluster.worker_spec.keys()
        timeout = parse_timedelta(config.get("distributed.deploy.lost-worker-timeout"))
        lost = {job for job in since.keys() - jobs if now - since[job] > timeout}
        self.absent_since = {job: since[job] for job in since.keys() - jobs - lost}
        if lost:
            await self.cluster.scale_down(lost)


@contextmanager
def _keys(shared: str) -> Iterator[Security]:
    """Give the keys that Dask is configured with, or new ones where only this user can read."""
    if config.get("distributed.comm.tls.ca-file", None):
        yield IsolatingSecurity(require_encryption=True)
        return
    if not Path(shared).is_dir():
        raise InputError(
            f"There is no folder {shared} for the workers' keys. "
            "Set shared_temp_directory in [cluster] to one that the workers see."
        )
    made = Security.temporary()
    with _hidden_folder(Path(shared)) as folder:
        files = {name: folder / f"{name}.pem" for name in ("cert", "key")}
        files["cert"].write_text(made.tls_client_cert)
        files["key"].write_text(made.tls_client_key)
        roles = product(("client", "scheduler", "worker"), files)
        paths = {f"tls_{role}_{name}": str(files[name]) for role, name in roles}
        yield IsolatingSecurity(require_encryption=True, tls_ca_file=str(files["cert"]), **paths)


@contextmanager
def _hidden_folder(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory("", ".distfrag-", parent, ignore_cleanup_errors=True) as name:
        yield Path(name)


async def _submit(cluster: Any, jobs: int) -> None:
    """Submit, and wait for the batch system's answer."""
    cluster.scale(jobs=jobs)
    await cluster
