"""A cluster of the job's own, whose workers are jobs in a batch system."""

import inspect
import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from dask import config
from distributed import Client, Security
from distributed.deploy.spec import ProcessInterface

from distfrag.errors import InputError, check_names, needs_extra
from distfrag.runtime.cluster import Workers, at_work
from distfrag.runtime.roster import Roster
from distfrag.runtime.scheduler import Needs
from distfrag.settings import Cluster, Execution

log = logging.getLogger(__name__)

#: Seconds in the queue, unless told otherwise.
_PATIENCE = 3600
#: Dask serves pages about itself to anyone, on every interface unless it is given an address.
_PRIVATE = "127.0.0.1:0"
#: dask-jobqueue's parameters that take objects, or that `tls` and `jobs` stand for.
_NOT_FOR_FILES = {"self", "scheduler", "name", "security", "protocol", "base_class_kwargs"}


@contextmanager
def submitted(execution: Execution, needs: Needs) -> Iterator[Workers]:
    """Start a scheduler here and submit its workers. Cancel them afterwards, whatever happens."""
    if (wanted := execution.cluster) is None:
        raise InputError(
            "Describe the workers in the job file, such as:\n"
            '  [cluster]\n  kind = "slurm"\n  jobs = 4\n  cores = 8\n  memory = "16GB"'
        )
    with ExitStack() as stack:
        cluster = _start(wanted, stack)
        client = stack.enter_context(Client(cluster, set_as_default=False))
        log.info("Submitted %d worker jobs to %s.", wanted.jobs, wanted.kind.upper())
        roster = Roster(
            client,
            needs,
            execution.wait or _PATIENCE,
            advice=f"Jobs that have left the queue write to {wanted.log_directory}.",
            replenish=lambda: cluster.scale(jobs=wanted.jobs),
        )
        yield stack.enter_context(at_work(roster, execution.performance_report))


def _start(wanted: Cluster, stack: ExitStack) -> Any:
    try:
        import dask_jobqueue
    except ImportError:
        raise needs_extra("Submitting a job", "cluster") from None

    kind = getattr(dask_jobqueue, f"{wanted.kind.upper()}Cluster")
    options = dict(wanted.model_extra or {})
    known = {name for job in kind.job_cls.__mro__[:2] for name in inspect.signature(job).parameters}
    known = (known - _NOT_FOR_FILES) | {*Cluster.model_fields, "shared_temp_directory"}
    check_names(options, sorted(known | {"scheduler_options"}), "[cluster] setting")
    if not shutil.which(command := kind.job_cls.submit_command):
        raise InputError(
            f"This machine has no `{command}`. Submit from the cluster's login node, "
            "or set `kind` in [cluster] to its batch system."
        )

    if wanted.tls:
        shared = Path(options.pop("shared_temp_directory", "~")).expanduser()
        options["security"] = stack.enter_context(_keys(shared))
    options["scheduler_options"] = {
        "dashboard_address": _PRIVATE,
        **options.get("scheduler_options", {}),
    }
    options["worker_extra_args"] = [
        *("--dashboard-address", _PRIVATE),
        *options.get("worker_extra_args", ()),
    ]
    refusals: list[str] = []
    try:
        cluster = kind(
            job_cls=_noting(kind.job_cls, refusals),
            cores=wanted.cores,
            processes=wanted.processes,
            log_directory=str(wanted.log_directory),
            **options,
        )
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"The workers in [cluster] cannot be submitted: {error}") from None
    stack.enter_context(cluster).sync(_submit, cluster, wanted.jobs)
    if refusals:
        raise InputError(f"`{command}` refuses the workers in [cluster]: {refusals[0]}")
    return cluster


def _noting(job: Any, refusals: list[str]) -> Any:
    """Make a kind of job that notes a refusal. Dask cannot close a cluster if one has raised."""

    class Noting(job):
        async def start(self) -> None:
            try:
                await super().start()
            except (RuntimeError, ValueError) as refusal:
                refusals.append(str(refusal).rpartition("stderr:")[2].strip())
                await ProcessInterface.start(self)

        async def close(self) -> None:
            await super().close()
            await ProcessInterface.close(self)  # or Dask takes it for running

    return Noting


@contextmanager
def _keys(shared: Path) -> Iterator[Security]:
    """Lend the keys that Dask is configured with, or new ones where only this user can read."""
    if config.get("distributed.comm.tls.ca-file", None):
        yield Security(require_encryption=True)
        return
    made = Security.temporary()
    with tempfile.TemporaryDirectory(prefix=".distfrag-", dir=shared) as folder:
        files = {name: Path(folder, f"{name}.pem").absolute() for name in ("cert", "key")}
        files["cert"].write_text(made.tls_client_cert)
        files["key"].write_text(made.tls_client_key)
        roles = product(("client", "scheduler", "worker"), files)
        paths = {f"tls_{role}_{name}": str(files[name]) for role, name in roles}
        yield Security(require_encryption=True, tls_ca_file=str(files["cert"]), **paths)


async def _submit(cluster: Any, jobs: int) -> None:
    """Submit, and wait for the batch system's answer."""
    cluster.scale(jobs=jobs)
    await cluster
