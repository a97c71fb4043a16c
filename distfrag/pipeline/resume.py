"""Decide what an earlier attempt leaves to keep, and record each stage as it begins and ends."""

from collections.abc import Mapping
from functools import partial

from distfrag import __version__
from distfrag.errors import InputError
from distfrag.pipeline.order import STAGES, Stage
from distfrag.runtime.scheduler import Scheduler
from distfrag.settings import Job
from distfrag.store.chunks import Tile
from distfrag.store.record import Record, StageRecord, read_record, write_record
from distfrag.store.run_store import RunStore
from distfrag.store.schema import METRICS

_CHUNKS_PER_TASK = 16


def outdated(record: Record, fingerprints: Mapping[str, str]) -> list[str]:
    """Name the recorded stages that had other images or settings."""
    return [
        name for name, stage in record.stages.items() if stage.fingerprint != fingerprints.get(name)
    ]


def protect(record: Record, fingerprints: Mapping[str, str], job: Job) -> None:
    """Refuse to replace a finished run, unless told to."""
    if record.complete and outdated(record, fingerprints) and not job.execution.overwrite:
        changes = [
            f"{name} was {record.settings.get(name)}, now {value}"
            for name, value in job.settings.model_dump(mode="json").items()
            if record.settings.get(name) != value
        ]
        what = f"settings ({'; '.join(changes)})" if changes else "images or labels"
        raise InputError(
            f"{job.out} holds a finished run with other {what}. "
            "Add --overwrite to replace it, or give another --out."
        )


class Ledger:
    """The run's record, kept in step with its store whenever the driver may be killed."""

    def __init__(self, store: RunStore, fingerprints: Mapping[str, str], job: Job) -> None:
        self._store, self._fingerprints = store, fingerprints
        self.record = record = read_record(store.arrays) or Record()
        protect(record, fingerprints, job)
        stale = outdated(record, fingerprints)
        # First disown the outdated stages, then delete them, and only then forget them.
        for name in stale:
            record.stages[name].seconds, record.stages[name].fingerprint = None, ""
        record.version, record.attempt, record.source = __version__, store.attempt, str(job.source)
        record.settings = job.settings.model_dump(mode="json")
        record.complete &= not stale
        self._save()
        if stale:
            store.files.delete_sync(METRICS)
        for name in stale:
            store.discard(record.stages.pop(name))

    def intact(self, stage: Stage, scheduler: Scheduler) -> bool:
        """Say whether a stage is finished and whole. Delete any of its chunks that are damaged."""
        store, recorded = self._store, self.record.stages.get(stage.name)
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
        whole = (
            not any(tiles.missing() for tiles in arrays.values())
            and store.checksums(recorded) == recorded.files
        )
        return whole and self.record.finished(stage.name)

    def begin(self, stage: Stage) -> None:
        """Mark a stage as under way."""
        self.record.stages[stage.name] = StageRecord(
            self._fingerprints[stage.name], stage.group, dict.fromkeys(stage.files, "")
        )
        self._save()

    def end(self, stage: Stage, seconds: float) -> None:
        """Mark a stage as finished."""
        recorded = self.record.stages[stage.name]
        recorded.seconds, recorded.files = round(seconds, 4), self._store.checksums(recorded)
        self.record.complete |= stage is STAGES[-1]
        self._save()

    def _save(self) -> None:
        write_record(self._store.arrays, self.record)


def _prune(store: RunStore, chunks: list[tuple[str, Tile]]) -> None:
    store.check()
    for path, tile in chunks:
        store.tiles(path).prune(tile)
