"""A cluster of the job's own, whose workers are jobs in a batch system."""

import inspect
import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from dask import config
from distributed import Client, Security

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
        # Workers read their keys from a folder that only this user can open.
        parent = Path(options.get("shared_temp_directory", "~")).expanduser()
        keys = stack.enter_context(tempfile.TemporaryDirectory(prefix=".distfrag-", dir=parent))
        configured = config.get("distributed.comm.tls.ca-file", None)
        options |= {
            "security": Security(require_encryption=True) if configured else True,
            "shared_temp_directory": keys,
        }
    options["scheduler_options"] = {
        "dashboard_address": _PRIVATE,
        **({"host": wanted.host} if wanted.host else {}),
        **options.get("scheduler_options", {}),
    }
    options["worker_extra_args"] = [
        *("--dashboard-address", _PRIVATE),
        *options.get("worker_extra_args", ()),
    ]
    try:
        cluster = kind(
            cores=wanted.cores,
            processes=wanted.processes,
            log_directory=str(wanted.log_directory),
            **options,
        )
        stack.enter_context(cluster)
        cluster.sync(_submit, cluster, wanted.jobs)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"The workers in [cluster] cannot be submitted: {error}") from None
    return cluster


async def _submit(cluster: Any, jobs: int) -> None:
    """Submit and wait for the batch system's answer: `scale` alone would only log a refusal."""
    cluster.scale(jobs=jobs)
    await cluster
