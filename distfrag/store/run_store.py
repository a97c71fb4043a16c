"""A run's arrays and files, as the driver and the workers use them."""

import io
import json
import math
import uuid
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, cast

import zarr
from numpy.typing import NDArray
from zarr.codecs import Crc32cCodec
from zarr.core.buffer import Buffer, cpu
from zarr.core.sync import sync
from zarr.storage import MemoryStore

from distfrag.errors import RunError
from distfrag.store.chunks import DamageError, Tiles, checksum, read_metadata, verified
from distfrag.store.places import Store, location, write_durably
from distfrag.store.record import StageRecord
from distfrag.store.schema import GROUPS, MODEL, RUN_FORMAT
from distfrag.version import __version__

#: The size of a chunk, for arrays that are written in one go.
CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class RunStore:
    """A small handle that tasks carry. Handles are equal if they belong to one attempt."""

    attempt: str
    arrays: Store = field(compare=False)
    files: Store = field(compare=False)
    format: int = RUN_FORMAT

    @property
    def fencing_token(self) -> str:
        """The file that stands while this attempt's driver is there. The next one sweeps it up."""
        return f".driver.{self.attempt}.partial"

    def write_fencing_token(self) -> None:
        """Mark the folder as this attempt's."""
        self.files.set_sync(self.fencing_token, cpu.Buffer.from_bytes(__version__.encode()))

    def check(self) -> None:
        """Make sure that this process sees the run, and that its driver still has it."""
        try:
            version = self.files.with_read_only(True).get_sync(self.fencing_token)
        except FileNotFoundError:
            version = None
        if version is None:
            raise RunError(f"the run is not at {location(self.files)}, or has another driver now")
        if version.to_bytes().decode() != __version__:
            raise RunError(f"distfrag is {__version__} here, unlike the driver's")

    def probe(self) -> None:
        """Make sure that this process can write to the run, too."""
        self.check()
        name = f".worker.{uuid.uuid4().hex}.partial"
        self.files.set_sync(name, cpu.Buffer.from_bytes(b"."))
        self.files.delete_sync(name)

    def create(self, group: str, attributes: Mapping[str, Any] | None = None) -> None:
        """Start a group afresh."""
        self.check()
        zarr.create_group(
            self.arrays, path=group, overwrite=True, attributes=dict(attributes or {})
        )

    def copy(self, group: str, other: RunStore) -> None:
        """Take over another run's group, checking each chunk."""
        self.create(group, other.attributes(group))
        for path, tiles in other.open_group(group).items():
            for key in [f"{path}/zarr.json", *map(tiles.key, tiles)]:
                value = other.arrays.get_sync(key)
                if value is None or "/c/" in key:
                    verified(other.arrays, key, value)
                self.arrays.set_sync(key, cast(Buffer, value))

    def allocate(
        self,
        path: str,
        shape: tuple[int, ...],
        chunks: tuple[int, ...],
        notes: Mapping[str, Any] | None = None,
    ) -> zarr.Array[Any]:
        """Describe an array of the schema, for tasks to fill."""
        group, name = path.split("/")
        variable = GROUPS[group][name]
        _tiles.cache_clear()
        return zarr.create_array(
            self.arrays,
            name=path,
            shape=shape,
            chunks=tuple(max(size, 1) for size in chunks),
            dtype=variable.dtype,
            overwrite=True,
            fill_value=variable.fill,
            compressors=[Crc32cCodec()],
            dimension_names=variable.dimensions.split(),
            attributes={"long_name": variable.meaning, **variable.attributes, **(notes or {})},
            config={"write_empty_chunks": True},
        )

    def write(self, group: str, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Store whole arrays in a group."""
        for name, values in arrays.items():
            rows = math.ceil(len(values) / max(1, math.ceil(values.nbytes / CHUNK_BYTES)))
            self.allocate(f"{group}/{name}", values.shape, (rows, *values.shape[1:]))[...] = values

    def tiles(self, path: str) -> Tiles:
        """Open an array."""
        return _tiles(self, path)

    def missing_bands(self, paths: Iterable[str]) -> list[int]:
        """List the places along the first axis where any of these arrays lacks a tile."""
        return sorted({tile[0] for path in paths for tile in self.tiles(path).missing()})

    def read(self, path: str) -> NDArray[Any]:
        """Read a whole array, as stored."""
        return self.tiles(path).whole()

    def attributes(self, group: str) -> dict[str, Any]:
        """Read a group's attributes."""
        return dict(read_metadata(self.arrays, group)["attributes"])

    def open_group(self, group: str) -> dict[str, Tiles]:
        """Open all of a group's arrays, by path."""
        self.attributes(group)
        paths = (f"{group}/{name}" for name, v in GROUPS[group].items() if v.since <= self.format)
        return {path: self.tiles(path) for path in paths}

    def has(self, group: str) -> bool:
        """Say whether a group and all of its arrays are described."""
        with suppress(DamageError):
            return bool(self.open_group(group))
        return False

    def save(self, name: str, content: bytes) -> None:
        """Write one of the run's files, atomically and durably."""
        self.check()
        write_durably(self.files, name, content)

    def load(self, name: str) -> bytes:
        """Read one of the run's files. One that is absent is empty."""
        stored = self.files.get_sync(name)
        return stored.to_bytes() if stored else b""

    def checksums(self, names: Iterable[str]) -> dict[str, str]:
        """Hash some of the run's files as they are now."""
        stored = ((name, self.files.get_sync(name)) for name in names)
        return {name: checksum(own.as_numpy_array() if own else b"").hex() for name, own in stored}

    def edited(self, checksums: Mapping[str, str]) -> list[str]:
        """Name the files that differ from their checksums, but may be someone's work."""
        return [name for name in self._changed(checksums) if _is_usable(name, self.load(name))]

    def _changed(self, checksums: Mapping[str, str]) -> list[str]:
        now = self.checksums(name for name in checksums if checksums[name])
        return [name for name in now if now[name] != checksums[name]]

    def described(self, group: str | None) -> str:
        """Hash the metadata of a group and its arrays."""
        paths = [group, *(f"{group}/{name}" for name in GROUPS[group])] if group else []
        stored = (self.arrays.get_sync(f"{path}/zarr.json") for path in paths)
        return checksum(b"".join(each.to_bytes() for each in stored if each)).hex()

    def misdescribed(self, stage: StageRecord) -> bool:
        """Say whether a stage's metadata have changed since it ended."""
        return stage.described not in ("", self.described(stage.group))

    def undamaged(self, stage: StageRecord) -> bool:
        """Say whether a stage's metadata are as it left them, and its files so or edited."""
        lacking = self.misdescribed(stage) or (stage.group and not self.has(stage.group))
        changed = self._changed(stage.files)
        return not lacking and all(_is_usable(name, self.load(name)) for name in changed)

    def discard(self, group: str | None, files: Iterable[str]) -> None:
        """Delete what a stage wrote."""
        for name in files:
            self.files.delete_sync(name)
        if group:
            sync(self.arrays.delete_dir(group))
        _tiles.cache_clear()

    def consolidate(self) -> None:
        """Gather the metadata at the root, where xarray looks first."""
        root = json.loads(cast(Buffer, self.arrays.get_sync("zarr.json")).to_bytes())
        nodes: dict[str, Any] = {}
        for group in filter(self.has, GROUPS):
            nodes |= {path: read_metadata(self.arrays, path) for path in self.open_group(group)}
            nodes[group] = read_metadata(self.arrays, group)
        root["consolidated_metadata"] = {
            "kind": "inline",
            "must_understand": False,
            "metadata": nodes,
        }
        write_durably(self.arrays, "zarr.json", json.dumps(root).encode())


@contextmanager
def in_memory() -> Iterator[RunStore]:
    """Give a store that only this process's threads can see."""
    store = RunStore(uuid.uuid4().hex, MemoryStore(), MemoryStore())
    store.write_fencing_token()
    try:
        yield store
    finally:
        sync(store.arrays.clear())  # caches may hold the handle for longer


def _is_usable(name: str, content: bytes) -> bool:
    """Tell a file from what a fault leaves: nothing, zeros, or a model that fails its checksums."""
    if name != MODEL:
        return bool(content.strip(b"\0"))
    with suppress(Exception), zipfile.ZipFile(io.BytesIO(content)) as archive:  # of many kinds
        return archive.testzip() is None
    return False


class _FencedTiles(Tiles):
    """One of a run's arrays, to which only its current driver's tasks can write."""

    def __init__(self, run: RunStore, path: str) -> None:
        super().__init__(run.arrays, path, read_metadata(run.arrays, path))
        self._run = run

    def _check_writer(self) -> None:
        self._run.check()


_tiles = lru_cache(maxsize=64)(_FencedTiles)
