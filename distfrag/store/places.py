"""All that differs between a folder on disk and one in S3."""

import errno
import math
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType

lazy from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout
lazy from zarr.core.buffer import cpu
lazy from zarr.core.sync import sync
lazy from zarr.storage import LocalStore, MemoryStore

from distfrag.errors import needs_extra
from distfrag.job import Place
lazy from distfrag.store.bucket import Bucket

type Store = "LocalStore | MemoryStore | Bucket"

LOCK = ".distfrag.lock"
#: How file systems say that they have no `flock`.
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)
#: There a driver keeps touching a file, and loses it after so many seconds without.
_FILE_LEASE = 10.0
#: zarr writes to such a name and then renames it, so a killed writer leaves one behind.
HALF_WRITTEN = re.compile(r".*\.[0-9a-f]{32}\.partial")


def store_at(folder: Place, *, read_only: bool = True) -> Store:
    """Open a folder, which need not exist, as keys and values."""
    if isinstance(folder, Path):
        return LocalStore(folder, read_only=read_only)
    store: Store = _s3("bucket").Bucket(folder, read_only)
    return store


def location(store: Store) -> str:
    """Name a store's folder as the user would."""
    return str(store).removeprefix("file://")


def read_file(file: Place) -> bytes | None:
    """Read a file, if there is one."""
    if isinstance(file, Path):
        return file.read_bytes() if file.is_file() else None
    bucket, _, key = file.removeprefix("s3://").partition("/")
    stored = store_at(f"s3://{bucket}").get_sync(key) if key else None
    return stored.to_bytes() if stored else None


def write_durably(store: Store, name: str, content: bytes) -> None:
    """Replace a file at the top of a store, so that a power cut leaves the old or the new one."""
    if not isinstance(store, LocalStore):
        store.set_sync(name, cpu.Buffer.from_bytes(content))
        return
    store.root.mkdir(exist_ok=True)
    partial = store.root / f".{name}.{uuid.uuid4().hex}.partial"
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(store.root / name)
    finally:
        partial.unlink(missing_ok=True)
    with suppress(OSError):  # Windows and some file servers cannot sync a folder
        folder = os.open(store.root, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def delete(store: Store, name: str) -> None:
    """Delete a file or a folder, if it is there."""
    store.delete_sync(name)
    if not isinstance(store, LocalStore):
        sync(store.delete_dir(name))


def lock(folder: Place) -> AbstractContextManager[None]:
    """Keep other drivers out of a folder, or raise `BlockingIOError` if one is there."""
    if isinstance(folder, Path):
        return _file_lock(folder)
    held: AbstractContextManager[None] = _s3("lease").lease(folder, LOCK)
    return held


@contextmanager
def _file_lock(folder: Path) -> Iterator[None]:
    """Take a lock that ends with the process, however it ends, and clear up after the last one."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = _acquired(folder)
    except Timeout:
        raise BlockingIOError from None
    try:
        for path in folder.rglob("*.partial"):
            if HALF_WRITTEN.fullmatch(path.name) and not path.is_dir():
                path.unlink(missing_ok=True)
        yield
    finally:
        held.release()
        with suppress(OSError):  # a job that is refused leaves no folder behind
            if made and {path.name for path in folder.iterdir()} <= {LOCK}:
                (folder / LOCK).unlink(missing_ok=True)
                for path in made:
                    path.rmdir()


def _acquired(folder: Path) -> BaseFileLock:
    """Take `flock`, or else a lease. filelock's own fallback would outlive a killed driver."""
    held: BaseFileLock = FileLock(folder / LOCK, fallback_to_soft=False)
    try:
        held.acquire(blocking=False)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        held = SoftFileLease(folder / f"{LOCK}.lease", lease_duration=_FILE_LEASE)
        held.acquire(timeout=1.5 * _FILE_LEASE)
    return held


def room_for(folder: Place) -> float:
    """Give the bytes that a folder can hold, counting those that it holds now."""
    if not isinstance(folder, Path):
        return math.inf
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    used = 0
    for parent, _, names in os.walk(folder):
        with suppress(FileNotFoundError):  # another driver is at work there
            used += sum(Path(parent, name).stat().st_size for name in names)
    return shutil.disk_usage(nearest).free + used


def _s3(module: str) -> ModuleType:
    try:
        return import_module(f"distfrag.store.{module}")
    except ImportError:
        raise needs_extra("S3", "s3") from None
