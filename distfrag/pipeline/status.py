"""How far a run has come, read without disturbing it."""

from dataclasses import dataclass

from distfrag.job import Place
from distfrag.pipeline.fingerprints import dependants
from distfrag.pipeline.order import STAGES
from distfrag.store.folder import existing
from distfrag.store.record import Record
from distfrag.store.schema import RUN_FORMAT


@dataclass(frozen=True)
class StageStatus:
    """One stage's progress. Chunks are counted here; a run checks their content."""

    name: str
    state: str  # "not started", "unfinished", "done", "not kept" or "damaged"
    seconds: float | None = None
    written: int = 0
    chunks: int = 0


def status(folder: Place) -> list[StageStatus]:
    """Describe each stage of the run in a folder."""
    store, record = existing(folder)
    stages = []
    for stage in STAGES:
        if (recorded := record.stages.get(stage.name)) is None:
            lacking = record.distfrag_format < RUN_FORMAT and _passed(record, stage.name)
            if not lacking and stage.name != "frame":
                stages.append(StageStatus(stage.name, "not started"))
            continue
        group = recorded.group
        arrays = store.open_group(group).values() if group and store.has(group) else ()
        chunks = sum(len(list(tiles)) for tiles in arrays)
        written = chunks - sum(len(tiles.missing()) for tiles in arrays)
        if stage.group and not group:
            state = "not kept"
        elif recorded.seconds is None:
            state = "unfinished"
        else:
            state = "done" if written == chunks and store.undamaged(recorded) else "damaged"
        stages.append(StageStatus(stage.name, state, recorded.seconds, written, chunks))
    return stages


def _passed(record: Record, name: str) -> bool:
    """Say whether a run went on without a stage, as it does if its version had no such stage."""
    return any(later in record.stages for later in dependants(name))
