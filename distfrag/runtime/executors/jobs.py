"""dask-jobqueue's jobs, with scripts that survive any path and a record of what becomes of them."""

import math
import re
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from distributed.deploy.spec import ProcessInterface


@dataclass(frozen=True)
class JobLog:
    """What becomes of the jobs, which dask-jobqueue does not follow."""

    ended: Path  # a folder in which each leaves a file as it ends
    refusals: list[str] = field(default_factory=list)


def job_class(base: Any, job_log: JobLog) -> Any:
    """Derive a job that records how it ends. Dask cannot close a cluster if one has raised."""

    class Job(base):
        def __init__(self, *arguments: Any, security: Any = None, **options: Any) -> None:
            # dask-jobqueue joins the worker's command with spaces, and quotes nothing.
            options.setdefault("python", shlex.quote(sys.executable))
            options["worker_extra_args"] = [*options["worker_extra_args"], *_key_options(security)]
            super().__init__(*arguments, **options)

        def job_script(self) -> str:
            header = [self._with_quoted_logs(line) for line in self.job_header.splitlines()]
            if base.config_name == "sge":
                header += self._sge_requests()
            script = super().job_script().replace(self.job_header, "\n".join(header), 1)
            touch = f"touch {shlex.quote(str(job_log.ended / str(self.name)))} 2>/dev/null"
            trap = f"trap {shlex.quote(touch)} EXIT\n"
            return re.sub(r"(?m)^(?=[^#\s])", lambda _: trap, script, count=1)

        def _with_quoted_logs(self, directive: str) -> str:
            start, folder, file = directive.partition(f" {self.log_directory}/")
            if not folder or shlex.quote(self.log_directory) == self.log_directory:
                return directive
            folder = folder[1:].replace('"', r"\"")
            if base.config_name == "slurm":  # where % begins a pattern
                folder = folder.replace("%", "%%")
            return f'{start} "{folder}{file}"'

        def _sge_requests(self) -> list[str]:
            """Ask for cores and memory by the usual names, unless the site's own are given."""
            requests = []
            if self.worker_cores > 1 and not re.search(r"\s-pe\s", self.job_header):
                requests.append(f"#$ -pe smp {self.worker_cores}")
            if not re.search(r"\s-l\s.*(mem|h_data|h_rss)", self.job_header):
                per_slot = math.ceil(self.worker_memory / self.worker_cores / 2**20)
                requests.append(f"#$ -l mem_free={per_slot}M")
            skipped = self.job_directives_skip
            return [line for line in requests if not any(text in line for text in skipped)]

        async def _submit_job(self, script: str) -> Any:
            if not getattr(self, "use_stdin", False):
                return await super()._submit_job(script)
            # LSF's own method throws away stderr, and with it the reason for a refusal.
            return await self._call([f"{self.submit_command} < {shlex.quote(script)}"], shell=True)

        async def start(self) -> None:
            try:
                await super().start()
            except (RuntimeError, ValueError) as refusal:
                said = str(refusal).rpartition("stdout:")[2].replace("stderr:", "", 1)
                job_log.refusals.append(said.strip() or "it gives no reason")
                await ProcessInterface.start(self)

        async def close(self) -> None:
            await super().close()
            await ProcessInterface.close(self)  # or Dask takes it for running

    Job.__name__ = base.__name__  # for its messages
    return Job


def _key_options(security: Any) -> list[str]:
    """Give the options that name a worker's TLS files."""
    files = security.get_tls_config_for_role("worker") if security else {}
    return [
        f"--tls-{name.replace('_', '-')} {shlex.quote(files[name])}"
        for name in ("ca_file", "cert", "key")
        if files.get(name)
    ]
