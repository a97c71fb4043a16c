"""What a stage is given, and the parts of the store that several stages read."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates
from distfrag.images.entries import TRAIN
from distfrag.images.loading import Images
from distfrag.runtime.scheduler import Scheduler
from distfrag.settings import Settings
from distfrag.store.run_store import RunStore


@dataclass(frozen=True)
class Context:
    """One attempt at a run."""

    store: RunStore
    settings: Settings
    scheduler: Scheduler
    load_images: Callable[[], Images]
    tile: tuple[int, int] | None  # candidates and images in a chunk of the matrix


@dataclass(frozen=True)
class Training:
    """The training images, in the order of the matrix's columns."""

    index: NDArray[np.int32]  # into `images`, ascending
    pixels: NDArray[np.uint8]
    labels: NDArray[np.int64]  # into `classes`, ascending
    classes: NDArray[np.str_]

    def column(self, images: NDArray[np.integer]) -> NDArray[np.int32]:
        """Turn indices into `images` into columns of the matrix."""
        return np.searchsorted(self.index, images).astype(np.int32)


@lru_cache(maxsize=1)
def read_training(store: RunStore) -> Training:
    """Read the training images, once for all of a process's tasks."""
    store.check()
    index = np.flatnonzero(store.read("images/split") == TRAIN).astype(np.int32)
    classes, labels = np.unique(store.read("images/label")[index].tolist(), return_inverse=True)
    return Training(index, store.tiles("images/pixels").take(index), labels, classes)


def read_candidates(store: RunStore, rows: NDArray[np.integer] | slice) -> Candidates:
    """Read candidates, with their sources as columns of the matrix."""
    columns = {
        field.name: store.tiles(f"candidates/{field.name}").take(rows)
        for field in fields(Candidates)
    }
    return replace(Candidates(**columns), source=read_training(store).column(columns["source"]))
