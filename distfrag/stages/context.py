"""What a stage is given, and the parts of the store that several stages read."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates
from distfrag.images.loading import Loaded
from distfrag.images.sources.entries import TRAIN
from distfrag.images.working import Framing
from distfrag.model.training import Training
from distfrag.runtime.types import Scheduler
from distfrag.settings import Settings
from distfrag.store.matrix import Matrix
from distfrag.store.run_store import RunStore


@dataclass(frozen=True)
class Context:
    """One attempt at a run."""

    store: RunStore
    settings: Settings
    scheduler: Scheduler
    load_images: Callable[[], Loaded]
    matrix: Matrix
    tile: tuple[int, int] | None  # candidates and images in a chunk of the matrix


def training_index(store: RunStore) -> NDArray[np.int32]:
    """Give the image of each of the matrix's columns."""
    return np.flatnonzero(store.read("images/split") == TRAIN).astype(np.int32)


@lru_cache(maxsize=1)
def read_training(store: RunStore) -> Training:
    """Read the training images, once for all of a process's tasks."""
    store.check()
    index = training_index(store)
    classes, labels = np.unique(store.read("images/label")[index].tolist(), return_inverse=True)
    return Training(
        index=index,
        pixels=store.tiles("images/pixels").take(index),
        labels=labels,
        classes=classes,
        origin=np.searchsorted(index, store.read("images/origin")[index]),
        group=np.array(store.read("images/group")[index].tolist()),
        framing=Framing.from_json(store.attributes("images")["framing"]),
    )


def read_candidates(store: RunStore, rows: NDArray[np.integer] | slice) -> Candidates:
    """Read candidates, with their sources as columns of the matrix."""
    columns = {
        field.name: store.tiles(f"candidates/{field.name}").take(rows)
        for field in fields(Candidates)
    }
    return replace(Candidates(**columns), source=read_training(store).column(columns["source"]))


def read_labels(store: RunStore, classes: NDArray[np.str_]) -> NDArray[np.int64]:
    """Read every image's class, as an index into `classes`."""
    return np.searchsorted(classes, np.array(store.read("images/label").tolist()))


def read_detections(
    store: RunStore, rows: NDArray[np.int64]
) -> tuple[NDArray[np.bool_], NDArray[np.int32]]:
    """Give `fired[fragment, image]` and its images: those for training, less warped copies."""
    index = training_index(store)
    packed = store.tiles("fragments/detections").take(rows)
    fired = np.unpackbits(packed, axis=1, count=len(index), bitorder="little").astype(np.bool_)
    original = store.read("images/origin")[index] == index
    return fired[:, original], index[original]
