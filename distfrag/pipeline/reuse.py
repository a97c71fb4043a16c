"""`--reuse`: another run's matrix, read where it lies, and copies of what goes with it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from distfrag.errors import InputError
from distfrag.job import Job
from distfrag.pipeline.order import Stage, up_to
from distfrag.pipeline.protection import difference
from distfrag.stages.context import Context
from distfrag.store.folder import existing
from distfrag.store.record import Record, read_record
from distfrag.store.run_store import RunStore
from distfrag.store.schema import ARRAYS

_COPIED = ("ingest", "frame", "candidates", "threshold")


@dataclass(frozen=True)
class ReusedRun:
    """The run that `--reuse` names. It is only read."""

    job: Job
    store: RunStore
    record: Record

    @classmethod
    def open(cls, job: Job, fingerprints: Mapping[str, str], own: Record) -> Self | None:
        """Open the run that a job reuses, unless there is none or the job no longer needs it."""
        if job.reuse is None:
            return None
        if os.path.realpath(job.reuse).removesuffix(f"/{ARRAYS}") == os.path.realpath(str(job.out)):
            raise InputError("--reuse names the run itself. Give --out another folder.")
        try:
            return cls(job, *existing(job.reuse))
        except InputError:
            if own.holds("threshold", fingerprints["threshold"]):
                return None
            raise

    def require(self, fingerprints: Mapping[str, str]) -> None:
        """Refuse the run unless it had the same training images and settings up to its matrix."""
        job, record = self.job, self.record
        if any(record.holds(name, fingerprints[name]) for name in ("score", "threshold")):
            return
        if not record.finished("score"):
            raise InputError(f"{job.reuse} has no matrix yet. Repeat its command to finish it.")
        names = [name for stage in up_to("score") for name in stage.settings]
        raise InputError(
            f"The matrix in {job.reuse} was made with {difference(record, job, names)}, "
            "so this run cannot reuse it."
        )

    def instead_of(self, stage: Stage, fingerprint: str) -> Stage:
        """Give a stage that copies the result of `stage` from this run, if it has that."""

        def copy(context: Context) -> None:
            context.store.copy(str(stage.group), self.store)
            for name in stage.files:
                context.store.save(name, self.store.load(name))
            record = read_record(self.store.arrays)
            if not (record and record.holds(stage.name, fingerprint)):
                context.store.discard(stage.group, ())
                raise InputError("The run that --reuse names was replaced while it was read.")

        copied = stage.name in _COPIED and self.record.holds(stage.name, fingerprint)
        return replace(stage, run=copy) if copied else stage
