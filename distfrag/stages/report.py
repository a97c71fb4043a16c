"""Write `report.html`."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from distfrag.evaluation.confusion import confusion_matrix
from distfrag.images.sources.entries import DUPLICATE
from distfrag.report.album import Album
from distfrag.report.content import Findings, Rates
from distfrag.report.page import render
from distfrag.report.pairs import Pairs
from distfrag.stages.context import Context
from distfrag.stages.metrics import summarise
from distfrag.store.pictures import read_pictures
from distfrag.store.reader import read_detections, read_labels, saved_model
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
    album = Album(partial(read_pictures, store), labels, store.read("images/path"), split, original)
    metrics = summarise(store, read_record(store.arrays) or Record())
    store.save(REPORT, render(found, _pairs(store, found), album, metrics, context.scheduler.map))


def _rates(store: RunStore, labels: NDArray[np.int64], rows: NDArray[np.int64]) -> Rates:
    """Give the share of training images that show a fragment: in its class, and outside it."""
    fired, trained = read_detections(store, rows)
    owners = labels[store.read("fragments/source")[rows]]
    inside = owners[:, np.newaxis] == labels[trained]
    return fired.mean(axis=1, where=inside), fired.mean(axis=1, where=~inside)


def _pairs(store: RunStore, found: Findings) -> Pairs:
    """Count the mistakes between the classes of each mapped pair."""
    names = np.array(store.read("differences/label").tolist(), str).reshape(-1, 2)
    classes = np.searchsorted(found.model.classes, names)

    def between(images: NDArray[np.int32], scores: NDArray[np.floating]) -> NDArray[np.int32]:
        taken = confusion_matrix(scores, found.labels[images])
        return np.asarray((taken + taken.T)[*classes.T])

    return Pairs(
        classes,
        between(store.read("validation/image"), store.read("validation/score")),
        between(store.read("evaluation/image"), store.read("evaluation/score")[0]),
        store.tiles("differences/map").take,
    )
