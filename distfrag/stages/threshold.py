"""Step T2: each candidate's best window size and threshold, a band of the matrix a task."""

import math
from dataclasses import fields
from functools import partial

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.thresholds import FAMILIES, Detectors, best_detectors
from distfrag.stages.context import Context, read_training
from distfrag.store.matrix import Matrix
from distfrag.store.run_store import RunStore

_PATHS = {field.name: f"thresholds/{field.name}" for field in fields(Detectors)}


def run(context: Context) -> None:
    """Fill the bands of the `thresholds` group that are missing."""
    store = context.store
    if not store.has("thresholds"):
        ncc = context.matrix.store.tiles("scores/ncc")
        store.create("thresholds")
        for name, path in _PATHS.items():
            packed = [math.ceil(ncc.shape[2] / 8)] if name == "detections" else []
            rest = len(FAMILIES), *packed
            store.allocate(path, (ncc.shape[0], *rest), (ncc.chunks[0], *rest))
    store.write("thresholds", {"family": np.array(FAMILIES)})
    # Last written, first read: of a matrix larger than memory, that part is still in file caches.
    bands = store.missing_bands(_PATHS.values())[::-1]
    context.scheduler.map("threshold", partial(_threshold, store, context.matrix), bands)


def read_detectors(store: RunStore, rows: NDArray[np.integer], family: int) -> Detectors:
    """Read some candidates' detectors."""
    return Detectors(
        **{name: store.tiles(path).take(rows) for name, path in _PATHS.items()}
    ).family(family)


def _threshold(store: RunStore, matrix: Matrix, band: int) -> None:
    training, (rows, _) = read_training(store), store.tiles(_PATHS["margin"]).region((band, 0))
    sources = store.tiles("candidates/source").take(rows)
    detectors = best_detectors(matrix.take(rows), training.column(sources), training.labels)
    store.check()
    for name, values in detectors.columns().items():
        store.tiles(_PATHS[name]).write_band(band, values)
