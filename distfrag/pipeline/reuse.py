"""`--reuse`: another run's matrix, read where it lies, and copies of what goes with it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from distfrag.errors import InputError
from distfrag.job import Job
from distfrag.pipeline.order import Stage, up_to
from distfrag.pipeline.resume import changed_settings
from distfrag.stages.context import Context
from distfrag.store.folder import existing
from distfrag.store.matrix import Matrix
from distfrag.store.record import Record, read_record
from distfrag.store.schema import ARRAYS


@dataclass(frozen=True)
class Lender:
    """A run that had the same images and settings as far as its matrix. It is only read."""

    matrix: Matrix
    copied: Mapping[str, str]  # the stages to copy, with their fingerprints

    @classmethod
    def find(cls, job: Job, fingerprints: Mapping[str, str], own: Record) -> Self | None:
        """Open the run that a job reuses, if any, and refuse one that does not suit."""
        if job.reuse is None:
            return None
        if os.path.realpath(job.reuse).removesuffix(f"/{ARRAYS}") == os.path.realpath(str(job.out)):
            raise InputError("--reuse names the run itself. Give --out another folder.")
        try:
            store, record = existing(job.reuse)
        except InputError:
            if own.holds("threshold", fingerprints["threshold"]):
                return None  # it has served its purpose
            raise
        held = {
            stage.name: fingerprints[stage.name]
            for stage in up_to("threshold")
            if record.holds(stage.name, fingerprints[stage.name])
        }
        if held.keys() & {"score", "threshold"}:
            return cls(Matrix(store, fingerprints["score"]), held)
        if not record.finished("score"):
            raise InputError(f"{job.reuse} has no matrix yet. Repeat its command to finish it.")
        names = [name for stage in up_to("score") for name in stage.settings]
        raise InputError(
            f"The matrix in {job.reuse} was made with {changed_settings(record, job, names)}, "
            "so this run cannot reuse it."
        )

    def instead_of(self, stage: Stage) -> Stage:
        """Give the stage that copies another's result from the lender, if the lender has it."""

        def copy(context: Context) -> None:
            context.store.copy(str(stage.group), self.matrix.store)
            record = read_record(self.matrix.store.arrays)
            if not (record and record.holds(stage.name, self.copied[stage.name])):
                context.store.discard(stage.group, ())
                raise InputError("The run that --reuse names was replaced while it was read.")

        return replace(stage, run=copy) if stage.name in self.copied.keys() - {"score"} else stage
