"""Decide what an earlier attempt leaves to keep, and record each stage as it begins and ends."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from distfrag.errors import InputError
from distfrag.job import Job, inside
from distfrag.pipeline.fingerprints import dependants
from distfrag.pipeline.order import BY_NAME, STAGES, Stage
from distfrag.pipeline.protection import outdated, outputs, protect
from distfrag.runtime.types import Scheduler
from distfrag.store.chunks import Tile, checksum
from distfrag.store.folder import record_of
from distfrag.store.record import StageRecord, write_record
from distfrag.store.run_store import RunStore
from distfrag.store.schema import METRICS, MODEL, RUN_FORMAT
from distfrag.version import __version__

log = logging.getLogger(__name__)

_CHUNKS_PER_TASK = 16


class Ledger:
    """The run's record, kept in step with its store whenever the driver may be killed."""

    def __init__(self, store: RunStore, job: Job) -> None:
        self._store, self._job = store, job
        self.record = record_of(store)
        self.fingerprints: Mapping[str, str] = {}

    def adopt(self, fingerprints: Mapping[str, str], training_images: str) -> None:
        """Make the run this job's, and delete the stages that had other images or settings."""
        record, job, stale = self.record, self._job, outdated(self.record, fingerprints)
        protect(record, fingerprints, job)
        if stale:
            self._protect_edits([])
        if stale and record.distfrag_format < RUN_FORMAT:
            log.warning("This version cannot continue a run of %s; starting anew.", record.version)
        self.fingerprints, record.training_images = fingerprints, training_images
        record.version, record.source = __version__, str(job.source)
        record.settings = job.settings.model_dump(mode="json")
        record.reused = str(job.reuse or record.reused)
        self._forget(stale)

    def intact(self, stage: Stage, scheduler: Scheduler) -> bool:
        """Say whether a stage is finished and whole. Delete any of its chunks that are damaged."""
        store, recorded = self._store, self.record.stages.get(stage.name)
        if recorded and store.misdescribed(recorded):
            store.discard(recorded.group, ())
        if recorded is None or (stage.group and not store.has(stage.group)):
            return False
        arrays = store.open_group(stage.group) if stage.group else {}
        chunks = [
            (path, tile)
            for path, tiles in arrays.items()
            for tile in sorted(set(tiles) - set(tiles.missing()))
        ]
        batches = [
            chunks[start : start + _CHUNKS_PER_TASK]
            for start in range(0, len(chunks), _CHUNKS_PER_TASK)
        ]
        scheduler.map(f"check {stage.name}", partial(_prune, store), batches)
        kept = self.record.finished(stage.name) and recorded.group == stage.group
        # Later stages read the model, so only other files may stay as the user has left them.
        edited = store.edited(recorded.files)
        if edited and (self._job.execution.overwrite or MODEL in edited):
            return False
        return kept and not store.missing_bands(arrays) and store.undamaged(recorded)

    def begin(self, stage: Stage) -> None:
        """Mark a stage as under way."""
        stages = self.record.stages
        self._protect_edits([stage.name] if stage.name in stages else [])
        if stage.name in stages and stages[stage.name].version != __version__:
            # This version may not repeat another's result to the bit, and later stages rest on it.
            after = [name for name in dependants(stage.name) if name in stages]
            if (files := outputs(self.record, after)) and not self._job.execution.overwrite:
                raise InputError(
                    f"The {stage.name} stage must be redone, but distfrag "
                    f"{stages[stage.name].version} made it, so {', '.join(files)} would be "
                    "replaced. Add --overwrite to allow that, or give another --out."
                )
            self._forget(after)
        stages[stage.name] = StageRecord(
            self.fingerprints[stage.name],
            stage.group,
            dict.fromkeys(stage.files, ""),
            version=__version__,
        )
        self._save()

    def end(self, stage: Stage, seconds: float) -> None:
        """Mark a stage as finished."""
        recorded = self.record.stages[stage.name]
        recorded.seconds, recorded.files = round(seconds, 4), self._store.checksums(stage.files)
        recorded.described = self._store.described(recorded.group)
        self.record.complete |= stage.name == STAGES[-1].name
        self._save()

    def give_up(self, stage: Stage) -> None:
        """Count a stage as finished, but keep nothing of it here."""
        recorded = self.record.stages.get(stage.name)
        seconds = (recorded and recorded.seconds) or 0.0
        fingerprint = self.fingerprints[stage.name]
        self.record.stages[stage.name] = StageRecord(fingerprint, None, {}, seconds, __version__)
        self._save()
        self._store.discard(stage.group, stage.files)

    def close(self, metrics: bytes) -> None:
        """Save the metrics, and name the outputs that stay as the user has edited them."""
        edited = self._edited(self.record.stages)
        if METRICS not in edited or self._job.execution.overwrite:
            self.record.metrics = ""  # so that a kill does not leave ours looking edited
            self._save()
            self._store.save(METRICS, metrics)
            self.record.metrics = checksum(metrics).hex()
            self._save()
        for name in self._edited(self.record.stages) if edited else ():
            log.warning("%s has been edited, and is kept. --overwrite writes it anew.", name)

    def _edited(self, names: Iterable[str]) -> list[str]:
        """Name the edited files among some stages' own, and the metrics, which all stages share."""
        files = {METRICS: self.record.metrics}
        for name in names:
            files |= self.record.stages[name].files
        return self._store.edited(files)

    def _protect_edits(self, names: Iterable[str]) -> None:
        job = self._job
        if job.out and not job.execution.overwrite and (edited := self._edited(names)):
            raise InputError(
                f"{inside(job.out, edited[0])} has been edited since the run wrote it, and must "
                "now be written anew. Move it out of the run's folder, or add --overwrite."
            )

    def _forget(self, names: Sequence[str]) -> None:
        """First disown some stages, then delete them, and only then drop their records."""
        stages = self.record.stages
        for name in names:
            stages[name].seconds, stages[name].fingerprint = None, ""
            stages[name].files = dict.fromkeys(stages[name].files, "")
        self.record.complete &= not names
        self._save()
        for name in names:
            group = stages[name].group or (BY_NAME[name].group if name in BY_NAME else None)
            self._store.discard(group, [*stages[name].files, METRICS])
            del stages[name]

    def _save(self) -> None:
        self._store.check()
        stages = self.record.stages
        stages.update({name: stages.pop(name) for name in BY_NAME if name in stages})  # in order
        write_record(self._store.arrays, self.record)


def _prune(store: RunStore, chunks: list[tuple[str, Tile]]) -> None:
    store.check()
    for path, tile in chunks:
        store.tiles(path).prune(tile)
