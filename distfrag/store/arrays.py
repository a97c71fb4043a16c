"""Stored arrays as tasks use them: small handles that read and write whole tiles."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from zarr.core.buffer import cpu

from distfrag.errors import InputError, RunError
from distfrag.store.chunks import Tile, Tiles
from distfrag.store.places import delete
from distfrag.store.run_store import RunStore
from distfrag.training.types import Rows, Scratch


@dataclass(frozen=True)
class Array:
    """An array that only its own attempt's tasks can write to."""

    tiles: Tiles
    fence: RunStore | None = None  # None for scratch arrays, whose folder is the attempt's own

    @classmethod
    def of(cls, store: RunStore, path: str) -> "Array":
        """Open one of a run's arrays."""
        return cls(store.tiles(path), store)

    @property
    def shape(self) -> tuple[int, ...]:
        """The array's sizes."""
        return self.tiles.shape

    @property
    def chunks(self) -> tuple[int, ...]:
        """A tile's sizes."""
        return self.tiles.chunks

    def read(self, *tile: int) -> NDArray[Any]:
        """Read the tile at a place in the grid. Omitted indices are 0."""
        return self.tiles._read(self._padded(tile))

    def write(self, values: ArrayLike, *tile: int) -> None:
        """Store the tile at a place in the grid. Omitted indices are 0."""
        with self.tiles.filling(self._padded(tile)) as region:
            region[...] = values
            if self.fence:
                self.fence.check()

    def take(self, rows: Rows) -> NDArray[Any]:
        """Read some rows of the first axis."""
        return self.tiles.take(rows)

    def _padded(self, tile: Tile) -> Tile:
        return (*tile, *[0] * (len(self.shape) - len(tile)))


@contextmanager
def scratch(store: RunStore) -> Iterator[Scratch]:
    """Give a way to make temporary arrays in a run's folder, where workers can see them.

    They are deleted when the block ends or, if the driver is killed, by the next driver.
    """
    folder = f".scratch.{uuid.uuid4().hex}.partial"

    def allocate(shape: tuple[int, ...], chunks: tuple[int, ...], dtype: DTypeLike) -> Array:
        path, grid = f"{folder}/{uuid.uuid4().hex}", {"configuration": {"chunk_shape": chunks}}
        metadata = {"shape": shape, "chunk_grid": grid, "data_type": np.dtype(dtype).name}
        content = json.dumps(metadata | {"fill_value": 0}).encode()
        store.files.set_sync(f"{path}/zarr.json", cpu.Buffer.from_bytes(content))
        return Array(Tiles(store.files, path))

    try:
        yield allocate
    finally:
        with suppress(InputError, RunError, OSError):
            delete(store.files, folder)
