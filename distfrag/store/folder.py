"""The run's folder: whose it is, and who is using it."""

import json
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

from zarr.core.buffer import Buffer

from distfrag.errors import InputError, RunError, listed
from distfrag.job import Place, inside, place
from distfrag.store.chunks import gathered
from distfrag.store.places import HALF_WRITTEN, LOCK, Store, delete, lock, store_at
from distfrag.store.record import Record, StageRecord, read_record
from distfrag.store.run_store import RunStore
from distfrag.store.schema import (
    ARRAYS,
    BOXES,
    GROUPS,
    METRICS,
    MODEL,
    PREDICTIONS,
    REPORT,
    SUSPECTS,
)

_RESULTS = (MODEL, PREDICTIONS, SUSPECTS, BOXES, REPORT)
_OURS = (ARRAYS, METRICS, *_RESULTS)
#: What desktops and file servers drop into any folder.
_LITTER = re.compile(r"|\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|\.nfs.*|lost\+found")
#: Seconds between tries for a folder that another driver has.
_QUEUE_EVERY = 0.1


def inspect(folder: Place) -> Record:
    """Give the record of the run in an output folder, or a blank one. Refuse any other content."""
    if _is_file(folder):
        raise InputError(f"{folder} is a file. Give --out a new or empty folder.")
    record = _record(folder) or _stand_in(_handle(folder, read_only=True))
    # A driver that is killed before its first record leaves an empty store.
    begun = (
        not record and not _is_file(inside(folder, ARRAYS)) and not _names(inside(folder, ARRAYS))
    )
    ours = _OURS if record else [ARRAYS] * begun
    if others := [name for name in _names(folder) if name not in ours]:
        raise InputError(
            listed(
                f"{folder} holds files that are no part of a run. "
                "Move them, or give --out a new or empty folder:",
                others,
                5,
            )
        )
    return record or Record()


def record_of(store: RunStore) -> Record:
    """Give the record of a claimed run, or a blank one."""
    return read_record(store.arrays) or _stand_in(store) or Record()


def _stand_in(store: RunStore) -> Record | None:
    """Describe a store that has only a run's groups, but whose record is cut short or gone.

    Nothing is known of what made them, so they count as one stage each that no job matches.
    """
    names = set(_listing(store.arrays))
    if not names or not names <= {"zarr.json", *GROUPS}:
        return None
    if "zarr.json" in names:
        root = cast(Buffer, store.arrays.get_sync("zarr.json")).to_bytes()
        with suppress(ValueError):
            if json.loads(root) and b"distfrag_format" not in root:
                return None  # another program's
    elif not store.has("images"):
        return None
    files = store.checksums(name for name in _listing(store.files) if name in _RESULTS)
    stages = {group: StageRecord("", group, {}) for group in names & GROUPS.keys()}
    return Record(stages=stages | {"files": StageRecord("", None, files)})


def require_empty(folder: Path) -> None:
    """Refuse to write among files that are there already."""
    require_outside_runs(folder)
    if _is_file(folder) or _names(folder):
        raise InputError(f"{folder} is not empty. Give --out a new or empty folder.")


def require_outside_runs(path: Path) -> None:
    """Refuse to put anything in a run's folder, which could then not be resumed."""
    if "s3:" in path.parts:
        raise InputError("Only a run can be written to S3. Give a place on this machine.")
    for folder in path.resolve().parents:
        if _record(folder):
            raise InputError(f"{path} is inside the run {folder}. Choose a place outside it.")


def existing(name: Place) -> tuple[RunStore, Record]:
    """Open a run for reading, by its folder or its `run.zarr`."""
    folder = place(name)
    for where in (folder, place(str(folder).removesuffix(ARRAYS))):
        if record := _record(where):
            return replace(_handle(where, read_only=True), format=record.distfrag_format), record
    if not _is_file(folder) and _stand_in(_handle(folder, read_only=True)):
        raise InputError(
            f"{inside(folder, ARRAYS)}/zarr.json is missing or damaged. Repeat that run's command."
        )
    raise InputError(f"{folder} holds no distfrag run. Give the folder that has {ARRAYS}.")


@contextmanager
def claim(folder: Place, *, wait: bool = False) -> Iterator[RunStore]:
    """Take an inspected folder for one driver, and write the fencing token that its tasks check."""
    with ExitStack() as held:
        while True:
            with suppress(BlockingIOError):
                held.enter_context(lock(folder))
                break
            if not wait:
                raise InputError(
                    f"Another distfrag is working in {folder}. Wait for it, or stop it."
                )
            time.sleep(_QUEUE_EVERY)
        store = _handle(folder, read_only=False)
        for name in filter(HALF_WRITTEN.fullmatch, gathered(store.files.list_dir(""))):
            delete(store.files, name)
        store.write_fencing_token()
        try:
            yield store
        finally:
            with suppress(InputError, RunError, OSError):  # the next driver deletes it
                store.files.delete_sync(store.fencing_token)


def _handle(folder: Place, *, read_only: bool) -> RunStore:
    arrays, files = (store_at(at, read_only=read_only) for at in (inside(folder, ARRAYS), folder))
    return RunStore(uuid.uuid4().hex, arrays, files)


def _record(folder: Place) -> Record | None:
    return read_record(store_at(inside(folder, ARRAYS)))


def _is_file(where: Place) -> bool:
    return isinstance(where, Path) and where.exists() and not where.is_dir()


def _names(folder: Place) -> list[str]:
    return _listing(store_at(folder))


def _listing(store: Store) -> list[str]:
    """List a folder, without litter and what a killed driver leaves."""
    return sorted(
        name
        for name in gathered(store.list_dir(""))
        if not (name.startswith(LOCK) or HALF_WRITTEN.fullmatch(name) or _LITTER.fullmatch(name))
    )
