"""Write `report.html`."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from distfrag.images.sources.entries import DUPLICATE
from distfrag.report.content import Findings, Rates
from distfrag.report.page import Album, render
from distfrag.stages.context import Context
from distfrag.stages.metrics import summarise
from distfrag.store.reader import read_detections, read_labels, read_training, saved_model
from distfrag.store.record import Record, read_record
from distfrag.store.run_store import RunStore
from distfrag.store.schema import REPORT


def run(context: Context) -> None:
    """Gather the other stages' results into one page."""
    store, model = context.store, saved_model(context.store)
    labels = read_labels(store, model.classes)
    judged, scores = store.read("evaluation/image"), store.read("evaluation/score")[0]
    pixels = store.tiles("images/pixels").take if len(judged) else None
    if pixels is None:
        judged, scores = store.read("validation/image"), store.read("validation/score")
    found = Findings(
        model,
        labels,
        store.read("fragments/source"),
        partial(_rates, store, labels),
        judged,
        scores,
        pixels,
    )

    split, origin = store.read("images/split"), store.read("images/origin")
    original = (origin == np.arange(len(origin))) | (split == DUPLICATE)
    album = Album(
        store.tiles("images/detail").take, store.read("images/path"), split, original, _maps(store)
    )
    metrics = summarise(store, read_record(store.arrays) or Record())
    store.save(REPORT, render(found, album, metrics, context.scheduler.map))


def _rates(store: RunStore, labels: NDArray[np.int64], rows: NDArray[np.int64]) -> Rates:
    """Give the share of training images that show a fragment: in its class, and outside it."""
    fired, trained = read_detections(store, rows)
    owners = labels[store.read("fragments/source")[rows]]
    inside = owners[:, np.newaxis] == labels[trained]
    return fired.mean(axis=1, where=inside), fired.mean(axis=1, where=~inside)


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
