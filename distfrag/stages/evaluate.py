"""Recognise the test images through the saved model, as a user would, and measure the result."""

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.evaluation.accuracy import accuracy
from distfrag.evaluation.roc import FALSE_ALARM_RATES, Curves, class_curves
from distfrag.fragments.thresholds import DISTINCTIVE, FAMILIES
from distfrag.images.entries import TEST
from distfrag.model.recogniser import Recogniser
from distfrag.stages.context import Context, read_training
from distfrag.store.model_file import decode
from distfrag.store.run_store import MODEL, PREDICTIONS, RunStore
from distfrag.store.tables import csv_file

_IMAGES_PER_TASK = 128


def run(context: Context) -> None:
    """Write the `evaluation` group, with the measures as its attributes, and the predictions."""
    store = context.store
    classes = read_training(store).classes
    index = np.flatnonzero(store.read("images/split") == TEST)
    labels = np.searchsorted(classes, store.read("images/label")[index].tolist())
    batches = [
        index[start : start + _IMAGES_PER_TASK] for start in range(0, len(index), _IMAGES_PER_TASK)
    ]
    parts = context.scheduler.map("evaluate", partial(_recognise, store), batches)
    scores = np.concatenate([np.empty((len(FAMILIES), 0, len(classes))), *parts], axis=1)
    curves = [class_curves(family, labels) for family in scores]

    measures = {
        name: _measures(scores[family], labels, curves[family], classes)
        for family, name in enumerate(FAMILIES)
        if len(index)
    }
    store.create("evaluation", {"families": measures})
    store.write(
        "evaluation",
        {
            "family": np.array(FAMILIES),
            "label": classes,
            "image": index,
            "false_alarm_rate": FALSE_ALARM_RATES,
            "score": scores,
            "hit_rate": np.stack([family.hit_rate for family in curves]),
            "area": np.stack([family.area for family in curves]),
        },
    )
    deciding = scores[DISTINCTIVE]
    table = (
        store.read("images/path")[index],
        classes[labels],
        classes[deciding.argmax(axis=1)],
        deciding.max(axis=1).round(4),
    )
    rows = zip(*(column.tolist() for column in table), strict=True)
    store.save(PREDICTIONS, csv_file([("path", "label", "predicted", "score"), *rows]))


def _measures(
    scores: NDArray[np.float64],
    labels: NDArray[np.int64],
    curves: Curves,
    classes: NDArray[np.str_],
) -> dict[str, Any]:
    counts = accuracy(scores, labels)
    areas = [None if math.isnan(area) else area for area in curves.area.tolist()]
    return {
        "accuracy": counts.overall,
        "balanced_accuracy": counts.balanced,
        "mean_roc_area": float(np.nanmean(curves.area))
        if any(area is not None for area in areas)
        else None,
        "per_class": {
            label: {"images": images, "correct": correct, "roc_area": area}
            for label, images, correct, area in zip(
                classes.tolist(),
                counts.images.tolist(),
                counts.correct.tolist(),
                areas,
                strict=True,
            )
        },
    }


@lru_cache(maxsize=1)
def _saved_model(store: RunStore) -> Recogniser:
    return decode(store.load(MODEL), MODEL)


def _recognise(store: RunStore, images: NDArray[np.int64]) -> NDArray[np.float64]:
    store.check()
    return _saved_model(store).family_scores(store.tiles("images/pixels").take(images))
