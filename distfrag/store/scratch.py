"""Temporary arrays in a run's folder, which workers can see but which are no part of the run."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from numpy.typing import DTypeLike

from distfrag.errors import InputError, RunError
from distfrag.store.chunks import Tile, Tiles
from distfrag.store.places import delete
from distfrag.store.run_store import RunStore
from distfrag.training.types import Scratch


class _FlatTiles(Tiles):
    """Tiles that share one folder, since a folder for each is slow to make and delete."""

    def key(self, tile: Tile) -> str:
        return ".".join([self._path, *map(str, tile)])


@contextmanager
def scratch(store: RunStore) -> Iterator[Scratch]:
    """Give a function that makes an array from its shape, chunks and type.

    The arrays are deleted when the block ends or, if the driver is killed, by the next driver.
    """
    folder = f".scratch.{uuid.uuid4().hex}.partial"

    def allocate(shape: tuple[int, ...], chunks: tuple[int, ...], dtype: DTypeLike) -> Tiles:
        chunks = tuple(max(1, min(sizes)) for sizes in zip(shape, chunks, strict=True))
        metadata = {
            "shape": shape,
            "chunk_grid": {"configuration": {"chunk_shape": chunks}},
            "data_type": np.dtype(dtype).name,
            "fill_value": 0,
        }
        return _FlatTiles(store.files, f"{folder}/{uuid.uuid4().hex}", metadata)

    try:
        yield allocate
    finally:
        with suppress(InputError, RunError, OSError):
            delete(store.files, folder)
