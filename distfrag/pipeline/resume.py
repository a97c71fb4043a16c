"""Decide what an earlier attempt leaves to keep, and record each stage as it begins and ends."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from distfrag import __version__
from distfrag.errors import InputError
from distfrag.job import Job
from distfrag.pipeline.order import STAGES, Stage, up_to
from distfrag.runtime.types import Scheduler
from distfrag.settings import Settings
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


def changed_settings(record: Record, job: Job, names: Iterable[str]) -> str:
    """Say how a recorded run's inputs differ from a job's, given that they do."""
    now = job.settings.model_dump(mode="json")
    changes = [
        f"{name} was {record.settings.get(name)}, now {now[name]}"
        for name in names
        if record.settings.get(name) != now[name]
    ]
    return f"other settings ({'; '.join(changes)})" if changes else "other images or labels"


def protect(record: Record, fingerprints: Mapping[str, str], job: Job) -> None:
    """Refuse to replace a finished run, unless told to."""
    if record.complete and outdated(record, fingerprints) and not job.execution.overwrite:
        raise InputError(
            f"{job.out} holds a finished run with "
            f"{changed_settings(record, job, Settings.model_fields)}. "
            "Add --overwrite to replace it, or give another --out."
        )


class Ledger:
    """The run's record, kept in step with its store whenever the driver may be killed."""

    def __init__(self, store: RunStore, fingerprints: Mapping[str, str], job: Job) -> None:
        self._store, self.fingerprints = store, fingerprints
        self.record = record = read_record(store.arrays) or Record()
        protect(record, fingerprints, job)
        record.version, record.source = __version__, str(job.source)
        record.settings = job.settings.model_dump(mode="json")
        record.reused = str(job.reuse or record.reused)
        self._forget(outdated(record, fingerprints))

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
        return kept and not store.missing_bands(arrays) and store.unaltered(recorded)

    def begin(self, stage: Stage) -> None:
        """Mark a stage as under way."""
        stages = self.record.stages
        if stage.name in stages and stages[stage.name].version != __version__:
            # This version may not repeat another's result to the bit, and later stages rest on it.
            after = [later.name for later in STAGES[len(up_to(stage.name)) :]]
            self._forget([name for name in after if name in stages])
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
        recorded.seconds, recorded.files = round(seconds, 4), self._store.checksums(recorded)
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

    def _forget(self, names: Sequence[str]) -> None:
        """First disown some stages, then delete them, and only then drop their records."""
        stages = self.record.stages
        for name in names:
            stages[name].seconds, stages[name].fingerprint = None, ""
        self.record.complete &= not names
        self._save()
        for stage in STAGES:
            if stage.name in names:
                self._store.discard(stage.group, [*stage.files, METRICS])
                del stages[stage.name]

    def _save(self) -> None:
        self._store.check()
        write_record(self._store.arrays, self.record)


def _prune(store: RunStore, chunks: list[tuple[str, Tile]]) -> None:
    store.check()
    for path, tile in chunks:
        store.tiles(path).prune(tile)
