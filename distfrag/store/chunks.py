"""Checksummed chunks, of which a missing or damaged one is never read as data.

zarr reads an absent chunk as its fill value, and runs every codec on one thread. So `Strict`
makes zarr's own reads check, and `Tiles` moves whole chunks of numbers on the caller's thread.
"""

import itertools
import json
import math
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import google_crc32c
import numpy as np
import zarr
from numpy.typing import ArrayLike, NDArray
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype, cpu
from zarr.core.sync import sync
from zarr.storage import WrapperStore

from distfrag.errors import RunError
from distfrag.store.places import Store, location

#: A chunk's place in its array's grid of chunks.
Tile = tuple[int, ...]


class DamageError(RunError):
    """A store and a key in it whose value is missing or fails its checksum."""

    def __str__(self) -> str:
        file = f"{location(self.args[0])}/{self.args[1]}"
        return f"{file} is missing or damaged. Repeat that run's command to repair it."


def checksum(data: NDArray[np.uint8] | bytes) -> bytes:
    """Give the four bytes that zarr's `crc32c` codec appends to a chunk."""
    return int(google_crc32c.value(data)).to_bytes(4, "little")


def verified(store: Store, key: str, chunk: Buffer | None) -> NDArray[np.uint8]:
    """Give a chunk's content, if it is there and passes its checksum."""
    data = np.empty(0, np.uint8) if chunk is None else chunk.as_numpy_array()
    if len(data) <= 4 or checksum(data[:-4]) != data[-4:].tobytes():
        raise DamageError(store, key)
    return data[:-4]


def gathered(keys: AsyncIterator[str]) -> list[str]:
    """Wait for one of a store's listings."""

    async def listing() -> list[str]:
        return [key async for key in keys]

    return sync(listing())


def read_metadata(store: Store, path: str) -> dict[str, Any]:
    """Read the description of a group or array."""
    stored = store.get_sync(f"{path}/zarr.json")
    try:
        return dict(json.loads(stored.to_bytes() if stored else b""))
    except ValueError:
        raise DamageError(store, f"{path}/zarr.json") from None


class Strict(WrapperStore[Store]):
    """A store that raises where zarr would invent fill values."""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        """Fetch a value, and check it if it is a chunk."""
        value = await super().get(key, prototype, byte_range)
        if "/c/" in key:
            verified(self._store, key, value)
        return value


class Tiles:
    """One stored array, as a grid of chunks. Each is written whole, once and atomically."""

    def __init__(self, store: Store, path: str, metadata: Mapping[str, Any]) -> None:
        self._store, self._path = store, path
        try:
            self._fill, kind = metadata["fill_value"], metadata["data_type"]
            self.dtype = np.dtype("T" if kind == "string" else kind)
            self.shape: tuple[int, ...] = tuple(metadata["shape"])
            self.chunks: tuple[int, ...] = tuple(
                metadata["chunk_grid"]["configuration"]["chunk_shape"]
            )
            sizes = zip(self.shape, self.chunks, strict=True)
            self.grid = tuple(-(-size // chunk) for size, chunk in sizes)
        except KeyError, TypeError, ValueError, ZeroDivisionError:
            raise DamageError(store, f"{path}/zarr.json") from None

    def __iter__(self) -> Iterator[Tile]:
        return itertools.product(*map(range, self.grid))

    def region(self, tile: Tile) -> tuple[slice, ...]:
        """Give the part of the array that a tile covers."""
        return tuple(
            slice(index * chunk, min((index + 1) * chunk, size))
            for index, chunk, size in zip(tile, self.chunks, self.shape, strict=True)
        )

    def missing(self) -> list[Tile]:
        """List the tiles that have not been written."""
        present = set(gathered(self._store.list_prefix(f"{self._path}/c/")))
        return [tile for tile in self if self.key(tile) not in present]

    def prune(self, tile: Tile) -> None:
        """Delete a tile if it is damaged, so that it counts as missing."""
        try:
            self._payload(tile)
        except DamageError:
            self._store.delete_sync(self.key(tile))

    @contextmanager
    def filling(self, tile: Tile) -> Iterator[NDArray[Any]]:
        """Lend a tile's region to be filled in place, and store it if the block ends well."""
        data = np.empty(math.prod(self.chunks) * self.dtype.itemsize + 4, np.uint8)
        chunk = data[:-4].view(self.dtype).reshape(self.chunks)
        region = chunk[self._extent(tile)]
        if region.shape != self.chunks:
            chunk[...] = self._fill
        yield region
        data[-4:] = np.frombuffer(checksum(data[:-4]), np.uint8)
        self._check_writer()
        self._store.set_sync(self.key(tile), cpu.Buffer(data))

    def write(self, values: ArrayLike, *tile: int) -> None:
        """Store the tile at a place in the grid. Omitted indices are 0."""
        with self.filling(self._padded(tile)) as region:
            region[...] = values

    def read(self, *tile: int) -> NDArray[Any]:
        """Read the tile at a place in the grid. Omitted indices are 0."""
        tile = self._padded(tile)
        return self._payload(tile).view(self.dtype).reshape(self.chunks)[self._extent(tile)]

    def whole(self) -> NDArray[Any]:
        """Read the whole array."""
        if self.dtype.kind != "T" and all(self.shape):
            return np.require(self.take(slice(None)), requirements="W")
        strict = Strict(self._store.with_read_only(True))
        return np.asarray(zarr.open_array(strict, path=self._path, mode="r", zarr_format=3)[...])

    def take(
        self, rows: NDArray[np.integer] | slice, columns: NDArray[np.integer] | None = None
    ) -> NDArray[Any]:
        """Read rows of the first axis, a tile at a time. Any `columns` ascend along the last."""
        size = self.chunks[0]
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self.shape[0])
            in_one_tile = math.prod(self.grid[1:]) == 1 and start // size == (stop - 1) // size
            if in_one_tile and columns is None:
                return self.read(start // size)[start % size :][: stop - start]
            rows = np.arange(start, stop)
        rest = self.shape[1:] if columns is None else (*self.shape[1:-1], len(columns))
        values, order = np.empty((len(rows), *rest), self.dtype), np.argsort(rows, kind="stable")
        edges = np.searchsorted(rows[order], np.arange(self.grid[0] + 1) * size)
        for band in np.flatnonzero(np.diff(edges)).tolist():
            wanted = order[edges[band] : edges[band + 1]]
            to, own = _sliced(wanted), _sliced(rows[wanted] - band * size)
            for tile in itertools.product([band], *map(range, self.grid[1:])):
                _, *region = self.region(tile)
                if columns is None:
                    values[to, *region] = self.read(*tile)[own]
                    continue
                across = region.pop()
                inside = slice(*np.searchsorted(columns, [across.start, across.stop]))
                if len(some := columns[inside] - across.start):
                    values[to, *region, inside] = self.read(*tile)[own].take(some, axis=-1)
        return values

    def _check_writer(self) -> None:
        """Raise if this process may no longer write."""

    def _padded(self, tile: Tile) -> Tile:
        return (*tile, *[0] * (len(self.shape) - len(tile)))

    def _payload(self, tile: Tile) -> NDArray[np.uint8]:
        return verified(self._store, self.key(tile), self._store.get_sync(self.key(tile)))

    def _extent(self, tile: Tile) -> tuple[slice, ...]:
        return tuple(slice(part.stop - part.start) for part in self.region(tile))

    def key(self, tile: Tile) -> str:
        """Name a tile's chunk in the store."""
        return "/".join([self._path, "c", *map(str, tile)])


def _sliced(rows: NDArray[np.integer]) -> NDArray[np.integer] | slice:
    """Give consecutive rows as a slice, which NumPy indexes by without a copy."""
    return slice(rows[0], rows[-1] + 1) if np.all(np.diff(rows) == 1) else rows
