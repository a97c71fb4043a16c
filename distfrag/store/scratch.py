"""Temporary arrays in a run's folder, which workers can see but which are no part of the run."""

import json
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from zarr.core.buffer import cpu

from distfrag.errors import InputError, RunError
from distfrag.store.chunks import Tile, Tiles
from distfrag.store.places import delete
from distfrag.store.run_store import RunStore


class _FlatTiles(Tiles):
    """Bands in one folder, since a folder for each is slow to make and delete."""

    def key(self, tile: Tile) -> str:
        return f"{self._path}/{tile[0]}"


@contextmanager
def scratch(store: RunStore) -> Iterator[Callable[[tuple[int, ...], int], Tiles]]:
    """Give a function that makes an array of bytes from its shape and the rows in each band.

    The arrays are deleted when the block ends or, if the driver is killed, by the next driver.
    """
    folder = f".scratch.{store.attempt}.partial"

    def allocate(shape: tuple[int, ...], rows: int) -> Tiles:
        path, chunk = f"{folder}/{uuid.uuid4().hex}", (max(1, min(rows, shape[0])), *shape[1:])
        grid = {"configuration": {"chunk_shape": chunk}}
        metadata = {"shape": shape, "chunk_grid": grid, "data_type": "uint8", "fill_value": 0}
        content = cpu.Buffer.from_bytes(json.dumps(metadata).encode())
        store.files.set_sync(f"{path}/zarr.json", content)
        return _FlatTiles(store.files, path)

    try:
        yield allocate
    finally:
        with suppress(InputError, RunError, OSError):
            delete(store.files, folder)
