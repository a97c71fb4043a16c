"""The run's folder on disk: whose it is, and who is using it."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from zarr.storage import LocalStore

from distfrag.errors import InputError, listed
from distfrag.store.record import Record, read_record
from distfrag.store.run_store import RunStore
from distfrag.store.schema import ARRAYS, METRICS, MODEL, PREDICTIONS, REPORT

_LOCK = ".distfrag.lock"
_OURS = (ARRAYS, MODEL, PREDICTIONS, METRICS, REPORT)
#: zarr writes to such a name and then renames it, so a killed writer leaves one behind.
_HALF_WRITTEN = re.compile(r".*\.[0-9a-f]{32}\.partial")
#: What desktops and file servers drop into any folder.
_LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|\.nfs.*|lost\+found")


def inspect(folder: Path) -> Record:
    """Give the record of the run in an output folder, or a blank one. Refuse any other content."""
    if not folder.exists():
        return Record()
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a new or empty folder.")
    record = _record(folder)
    others = [
        path.name
        for path in sorted(folder.iterdir())
        if not (path.name in _OURS and (record or _barely_begun(path)))
        and not (
            path.name == _LOCK or _HALF_WRITTEN.fullmatch(path.name) or _LITTER.fullmatch(path.name)
        )
    ]
    if others:
        raise InputError(
            listed(
                f"{folder} holds files that are no part of a run. "
                "Move them, or give --out a new or empty folder:",
                others,
                5,
            )
        )
    return record or Record()


def require_empty(folder: Path) -> None:
    """Refuse to write among files that are there already."""
    require_outside_runs(folder)
    if folder.exists() and not (
        folder.is_dir() and all(_LITTER.fullmatch(p.name) for p in folder.iterdir())
    ):
        raise InputError(f"{folder} is not empty. Give --out a new or empty folder.")


def require_outside_runs(path: Path) -> None:
    """Refuse to put anything in a run's folder, which could then not be resumed."""
    for folder in path.absolute().parents:
        if (folder / ARRAYS).is_dir() and _record(folder):
            raise InputError(f"{path} is inside the run {folder}. Give --out a place outside it.")


def existing(folder: str | Path) -> tuple[RunStore, Record]:
    """Open a run for reading, by its folder or its `run.zarr`."""
    folder = Path(folder).expanduser().absolute()
    folder = folder.parent if folder.name == ARRAYS and not (folder / ARRAYS).exists() else folder
    if (record := _record(folder)) is None:
        raise InputError(f"{folder} holds no distfrag run.")
    return _handle(folder, read_only=True), record


@contextmanager
def claim(folder: Path, *, wait: bool = False) -> Iterator[RunStore]:
    """Take an inspected folder for one driver. The lock ends with the process, however it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=wait)
    except Timeout:
        raise InputError(
            f"Another distfrag is working in {folder}. Wait for it, or stop it."
        ) from None
    with lock:
        for path in folder.rglob("*.partial"):
            if _HALF_WRITTEN.fullmatch(path.name):
                path.unlink(missing_ok=True)
        yield _handle(folder, read_only=False)


def free_bytes(folder: Path) -> int:
    """Give the room for a run, counting what an earlier attempt there would keep or give back."""
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    used = 0
    for parent, _, names in os.walk(folder / ARRAYS):
        with suppress(FileNotFoundError):  # another driver is at work there
            used += sum(Path(parent, name).stat().st_size for name in names)
    return shutil.disk_usage(nearest).free + used


def _handle(folder: Path, *, read_only: bool) -> RunStore:
    return RunStore(
        uuid.uuid4().hex,
        *(LocalStore(path, read_only=read_only) for path in (folder / ARRAYS, folder)),
    )


def _record(folder: Path) -> Record | None:
    return (
        read_record(LocalStore(folder / ARRAYS, read_only=True))
        if (folder / ARRAYS).is_dir()
        else None
    )


def _barely_begun(path: Path) -> bool:
    """Recognise the store of a driver that was killed before its first record."""
    return (
        path.name == ARRAYS
        and path.is_dir()
        and all(_HALF_WRITTEN.fullmatch(p.name) for p in path.iterdir())
    )
