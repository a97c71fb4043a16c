"""Recognise the test images through the saved model, as a user would, and measure the result."""

import math
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.evaluation.accuracy import accuracy, calibration_error
from distfrag.evaluation.borders import BorderCheck, border_features, border_samples, check_borders
from distfrag.evaluation.roc import FALSE_ALARM_RATES, Curves, class_curves
from distfrag.images.sources.entries import TEST
from distfrag.images.sources.rows import SIDES
from distfrag.model.recognition import unknown_label
from distfrag.model.stream import BATCH
from distfrag.stages.context import Context
from distfrag.stages.suspects import find_suspects
from distfrag.store.frames import read_frames
from distfrag.store.reader import read_labels, read_training, saved_model
from distfrag.store.run_store import RunStore
from distfrag.store.schema import PREDICTIONS, SUSPECTS
from distfrag.store.tables import csv_file

#: A task describes the borders of so many images.
_BORDERS = 512


def run(context: Context) -> None:
    """Write the `evaluation` group, with the measures as its attributes, and the two tables."""
    store, model = context.store, saved_model(context.store)
    all_labels = read_labels(store, model.classes)
    index = np.flatnonzero(store.read("images/split") == TEST)
    labels, families = all_labels[index], list(model.votes.families)
    batches = [index[start : start + BATCH] for start in range(0, len(index), BATCH)]
    parts = context.scheduler.map("evaluate", partial(_recognise, store), batches)
    scores = np.concatenate([np.empty((len(families), 0, len(model.classes))), *parts], axis=1)
    curves = [class_curves(family, labels) for family in scores]
    probabilities = model.calibration.probabilities(scores[0])

    suspects, missed = find_suspects(context), _without_subject(store, model.classes)
    measures: dict[str, Any] = {
        "families": {},
        "borders": asdict(_borders(context, all_labels, index)),
        "suspects": asdict(suspects),
    }
    if len(index):
        measures["calibration_error"] = calibration_error(probabilities, labels)
        for family, name in enumerate(families):
            measures["families"][name] = _measures(
                scores[family], labels, curves[family], model.classes, missed
            )
    store.create("evaluation", measures)
    store.write(
        "evaluation",
        {
            "family": np.array(families),
            "label": model.classes,
            "image": index,
            "false_alarm_rate": FALSE_ALARM_RATES,
            "score": scores,
            "hit_rate": np.stack([family.hit_rate for family in curves]),
            "area": np.stack([family.area for family in curves]),
        },
    )
    table = {
        "path": store.read("images/path")[index],
        "label": model.classes[labels],
        "predicted": model.classes[scores[0].argmax(axis=1)],
        "probability": probabilities.max(axis=1).round(4),
    }
    table |= _box_columns(store, index)
    blank = [""] * len(missed["path"])
    table = {k: np.array([*table[k].tolist(), *missed.get(k, blank)], object) for k in table}
    store.save(PREDICTIONS, csv_file(table))
    store.save(SUSPECTS, csv_file(suspects.table(store) | _box_columns(store, suspects.image)))


def _box_columns(store: RunStore, images: Any) -> dict[str, NDArray[np.int32]]:
    """Give some images' boxes, if the source has boxes: a path may then stand for several."""
    path, origin = store.read("images/path"), store.read("images/origin")
    paths = path[origin == np.arange(len(origin))].tolist()
    if store.attributes("images")["framing"]["boxed"] or len(set(paths)) < len(paths):
        return dict(zip(SIDES, store.read("images/box")[images].T, strict=True))
    return {}


def _without_subject(store: RunStore, classes: NDArray[np.str_]) -> dict[str, list[str]]:
    """Give the predictions for the test photos in which the finder saw nothing. All are wrong."""
    paths = labels = []
    if (frames := read_frames(store)) is not None:
        missed = frames.missed
        paths, labels = missed.path.tolist(), missed.label.tolist()
    predicted = [unknown_label(classes)] * len(paths)
    return {"path": paths, "label": labels, "predicted": predicted}


def _borders(context: Context, labels: NDArray[np.int64], test: NDArray[np.int64]) -> BorderCheck:
    """Check the borders of the test images, or else of each training image against the others."""
    training, run = read_training(context.store), partial(context.scheduler.map, "borders")
    originals = training.index[training.original].astype(np.int64)
    known, asked = border_samples(labels, originals, test if len(test) else originals)
    rows = np.union1d(known, asked)
    describe = partial(_border_features, context.store, training.framing.channels)
    features = np.concatenate(run(describe, np.array_split(rows, math.ceil(len(rows) / _BORDERS))))
    known, asked = rows.searchsorted(known), rows.searchsorted(asked)
    return check_borders(features, labels[rows], known, asked, run)


def _border_features(
    store: RunStore, channels: tuple[str, ...], images: NDArray[np.int64]
) -> NDArray[np.float32]:
    return border_features(store.tiles("images/pixels").take(images), channels)


def _measures(
    scores: NDArray[np.float64],
    labels: NDArray[np.int64],
    curves: Curves,
    classes: NDArray[np.str_],
    missed: dict[str, list[str]],
) -> dict[str, Any]:
    counts = accuracy(scores, labels)
    np.add.at(counts.images, np.searchsorted(classes, np.array(missed["label"], str)), 1)
    areas = [None if math.isnan(area) else area for area in curves.area.tolist()]
    return {
        "accuracy": counts.overall,
        "balanced_accuracy": counts.balanced,
        "mean_roc_area": None if np.isnan(curves.area).all() else float(np.nanmean(curves.area)),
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


def _recognise(store: RunStore, images: NDArray[np.int64]) -> NDArray[np.float32]:
    store.check()
    return saved_model(store).family_scores(store.tiles("images/pixels").take(images))
