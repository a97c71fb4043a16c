"""The parts of a run that several stages and commands read, each as its own type."""

from dataclasses import fields, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates
from distfrag.images.sources.entries import TRAIN
from distfrag.images.views import Memo
from distfrag.images.working import Framing
from distfrag.model.extraction import Fragments
from distfrag.model.recogniser import Recogniser
from distfrag.store.frames import read_finder
from distfrag.store.model_file import decode
from distfrag.store.run_store import RunStore
from distfrag.store.schema import MODEL
from distfrag.training.data import TrainingSet


def training_index(store: RunStore) -> NDArray[np.int32]:
    """Give the training images, as indices among all."""
    return np.flatnonzero(store.read("images/split") == TRAIN).astype(np.int32)


@lru_cache(maxsize=1)
def read_training(store: RunStore) -> TrainingSet:
    """Read what is known of the training images, once for all of a process's tasks."""
    store.check()
    index = training_index(store)
    classes, labels = np.unique(store.read("images/label")[index].tolist(), return_inverse=True)
    return TrainingSet(
        index=index,
        labels=labels.astype(np.int32),
        classes=classes,
        original=store.read("images/origin")[index] == index,
        group=store.read("images/split_group")[index],
        framing=Framing.from_json(store.attributes("images")["framing"]),
    )


def column_index(store: RunStore) -> NDArray[np.int32]:
    """Give the image of each of the matrix's columns. Before format 3, all for training had one."""
    return store.read("candidates/image") if store.format >= 3 else training_index(store)


def read_labels(store: RunStore, classes: NDArray[np.str_]) -> NDArray[np.int64]:
    """Read every image's class, as an index into `classes`."""
    return np.searchsorted(classes, np.array(store.read("images/label").tolist()))


def read_detections(
    store: RunStore, rows: NDArray[np.int64]
) -> tuple[NDArray[np.bool_], NDArray[np.int32]]:
    """Give `fired[fragment, image]` and its images: the matrix's, less warped copies."""
    index = column_index(store)
    packed = store.tiles("fragments/detections").take(rows)
    fired = np.unpackbits(packed, axis=1, count=len(index), bitorder="little").astype(np.bool_)
    original = store.read("images/origin")[index] == index
    return fired[:, original], index[original]


@lru_cache(maxsize=1)
def read_columns(store: RunStore) -> NDArray[np.int32]:
    """Give the position in the training set of each of the matrix's columns."""
    return read_training(store).position(column_index(store))


@lru_cache(maxsize=1)
def read_column_pixels(store: RunStore) -> NDArray[np.uint8]:
    """Read the working images of the matrix's columns."""
    return store.tiles("images/pixels").take(column_index(store))


@lru_cache(maxsize=1)
def turned_images(store: RunStore) -> Memo:
    """Give the place where a process's tasks keep the run's images that they have turned."""
    return {}


@lru_cache(maxsize=1)
def read_candidates(store: RunStore) -> Candidates:
    """Read the candidates, with their sources as columns of the matrix."""
    table = Candidates(**{f.name: store.read(f"candidates/{f.name}") for f in fields(Candidates)})
    return replace(table, source=np.searchsorted(column_index(store), table.source).astype("i4"))


@lru_cache(maxsize=1)
def read_fragments(store: RunStore) -> Fragments:
    """Read the selected fragments, with their sources as columns of the matrix."""
    table = Fragments(**{f.name: store.read(f"fragments/{f.name}") for f in fields(Fragments)})
    return replace(table, source=np.searchsorted(column_index(store), table.source).astype("i4"))


@lru_cache(maxsize=1)
def saved_model(store: RunStore) -> Recogniser:
    """Load the run's model from its file, as a user would."""
    return decode(store.load(MODEL), MODEL)


def forget() -> None:
    """Free what this process has read of the last run."""
    for reader in (
        read_training,
        read_columns,
        read_column_pixels,
        read_candidates,
        read_fragments,
        read_finder,
        saved_model,
        turned_images,
    ):
        reader.cache_clear()
