"""Write `report.html`."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from distfrag.evaluation.detections import tally
from distfrag.images.entries import DUPLICATE
from distfrag.report.content import Findings
from distfrag.report.page import Album, render
from distfrag.stages.context import Context, read_training
from distfrag.stages.fit import saved_model
from distfrag.stages.metrics import summarise
from distfrag.store.record import Record, read_record
from distfrag.store.run_store import RunStore
from distfrag.store.schema import REPORT


def run(context: Context) -> None:
    """Gather the other stages' results into one page."""
    store, model = context.store, saved_model(context.store)
    labels = np.searchsorted(model.classes, store.read("images/label").tolist())
    judged, scores = store.read("evaluation/image"), store.read("evaluation/score")[0]
    pixels = store.tiles("images/pixels").take if len(judged) else None
    if pixels is None:
        judged, scores = store.read("validation/image"), store.read("validation/score")
    found = Findings(
        model,
        labels,
        store.read("fragments/source"),
        partial(_rates, store),
        judged,
        scores,
        pixels,
    )

    split, origin = store.read("images/split"), store.read("images/origin")
    original = (origin == np.arange(len(origin))) | (split == DUPLICATE)
    album = Album(
        store.read("images/detail"), store.read("images/path"), split, original, _maps(store)
    )
    store.save(
        REPORT, render(found, album, summarise(store, read_record(store.arrays) or Record()))
    )


def _rates(
    store: RunStore, rows: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Give the share of training images that show a fragment: in its class, and outside it."""
    training = read_training(store)
    labels = training.labels[training.original]
    owners = training.labels[training.column(store.read("fragments/source")[rows])]
    counts = tally(read_detections(store, rows), labels, owners, np.zeros(len(rows), np.bool_))
    sizes = np.bincount(labels)[owners]
    return counts.hits / sizes, counts.false_alarms / (len(labels) - sizes)


def read_detections(store: RunStore, rows: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Say in which training images, other than warped copies, some fragments are detected."""
    index = store.read("scores/image")
    fired = np.unpackbits(
        store.tiles("fragments/detections").take(rows), axis=1, count=len(index), bitorder="little"
    )
    return fired[:, store.read("images/origin")[index] == index].astype(np.bool_)


def _maps(store: RunStore) -> dict[int, tuple[int, NDArray[np.float32]]]:
    """Give each class's map against the first rival that it was compared with."""
    pairs = np.searchsorted(
        read_training(store).classes, store.read("differences/label").ravel().tolist()
    )
    labels, firsts = np.unique(pairs, return_index=True)
    maps = store.tiles("differences/map")
    return {
        int(label): (int(pairs[at ^ 1]), maps.band(at // 2)[0, at % 2])
        for label, at in zip(labels, firsts.tolist(), strict=True)
    }
